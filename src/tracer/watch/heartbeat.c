#include "tracer/watch/heartbeat.h"

#include "cuda/driver.h"
#include "tracer/guard/locks.h"
#include "tracer/journal/definitions.h"
#include "tracer/model/doubt.h"

#include <stdatomic.h>

static _Atomic bool is_enabled, has_stopped;
static _Thread_local bool was_heard;

void heartbeat_enable(void)
{
    is_enabled = true;
}

void heartbeat_heard(void)
{
    was_heard = true;
}

void heartbeat_check(void)
{
    if (!is_enabled || has_stopped)
        return;
    int devices;
    was_heard = false;
    lock_take(&subscription_lock);
    CUresult result = driver.cuDeviceGetCount(&devices);
    lock_release(&subscription_lock);
    if (result != CUDA_SUCCESS || was_heard || atomic_exchange(&has_stopped, true))
        return;
    doubt_model();
    record_not_traced("CUPTI has stopped telling of the program's calls",
                      "run without the profiler or other CUPTI tool that the program uses");
}
