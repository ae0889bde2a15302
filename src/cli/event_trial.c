#include "cli/event_trial.h"

#include "cuda/driver.h"
#include "cuda/undocumented/event_memory.h"

#include <dlfcn.h>

enum {
    LAUNCHES = 4
};

static const char KERNEL[] = ".version 7.0\n.target sm_50\n.address_size 64\n"
                             ".visible .entry launchtrace_idle() { ret; }\n";

static CUresult launch_and_record(void *library, CUfunction kernel, CUevent *event)
{
    __typeof__(cuLaunchKernel) *launch = (__typeof__(launch))dlsym(library, "cuLaunchKernel");
    CUresult error = driver.cuEventCreate(event, CU_EVENT_DISABLE_TIMING);
    error = error ? error : launch(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
    return error ? error : driver.cuEventRecord(*event, NULL);
}

int try_reading_events(void *driver_library, bool *are_readable)
{
    CUcontext context;
    CUmodule module;
    CUfunction kernel;
    CUevent events[LAUNCHES];
    CUresult error = driver.cuDevicePrimaryCtxRetain(&context, 0);
    error = error ? error : driver.cuCtxPushCurrent(context);
    error = error ? error : driver.cuModuleLoadData(&module, KERNEL);
    error = error ? error : driver.cuModuleGetFunction(&kernel, module, "launchtrace_idle");
    for (int i = 0; i < LAUNCHES && !error; i++)
        error = launch_and_record(driver_library, kernel, &events[i]);
    error = error ? error : driver.cuCtxSynchronize();
    if (error)
        return (int)error;
    struct event_proof proof = {0};
    for (int i = 0; i < LAUNCHES - 1; i++)
        event_memory_check(&proof, events[i]);
    *are_readable = event_memory_read(&proof, &(struct later_events){0}, events[LAUNCHES - 1]) ==
                        COMPLETION_DONE &&
                    event_memory_is_believed(&proof);
    return 0;
}
