#include "tracer/watch/no_driver.h"

#include "cuda/driver.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool driver_was_told_of_us(void)
{
    const char *injected = getenv(INJECTION_VARIABLE);
    return injected && strstr(injected, "/" TRACER_FILE);
}

/* Linux has the first, and WSL the second. */
bool has_device_files(void)
{
    return access("/dev/nvidiactl", F_OK) == 0 || access("/dev/dxg", F_OK) == 0;
}

static uint32_t find_problem(const struct no_driver_event *versions, enum cuda_progress progress,
                             bool was_loaded)
{
    if (versions->driver_version &&
        versions->driver_version / 1000 < versions->program_version / 1000)
        return DRIVER_TOO_OLD;
    /* Without a kernel driver, cuInit may fail before it loads any tool. */
    bool failed_early = progress == CUDA_NEVER_CALLED_US && was_loaded && !has_device_files();
    return progress == CUDA_FAILED_TO_START || failed_early ? DRIVER_HAS_NO_DEVICE : 0;
}

struct driver_verdict examine_driver(const struct exit_facts *facts, enum cuda_progress progress)
{
    struct driver_verdict verdict = {.problem = {EVENT_HEAD(EVENT_NO_DRIVER, no_driver_event),
                                                 .program_version = facts->program_version}};
    bool was_loaded = driver_bind(DRIVER_IF_LOADED);
    int devices;
    if (was_loaded && progress == CUDA_NEVER_CALLED_US && !driver_was_told_of_us())
        verdict.ran_untraced = driver.cuDeviceGetCount(&devices) != CUDA_ERROR_NOT_INITIALIZED;
    if (progress == CUDA_MAY_HAVE_STARTED) {
        CUresult result = driver.cuDeviceGetCount(&devices);
        verdict.failed_to_start = result != CUDA_SUCCESS && result != CUDA_ERROR_DEINITIALIZED;
        progress = verdict.failed_to_start ? CUDA_FAILED_TO_START : CUDA_STARTED;
    }
    if (verdict.ran_untraced || !facts->carries_kernels)
        return verdict;
    if (!was_loaded && !driver_bind(DRIVER_LOAD)) {
        verdict.problem.problem = DRIVER_MISSING;
        return verdict;
    }
    verdict.problem.driver_version = driver_version();
    verdict.problem.problem = find_problem(&verdict.problem, progress, was_loaded);
    return verdict;
}
