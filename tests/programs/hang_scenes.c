/* Each holds a stream for a little over a second. */
#include "scene.h"

#include <signal.h>
#include <stdlib.h>

enum {
    HOLD_US = 1200 * MS
};

static unsigned *flag;

static void raise_flag_late(void)
{
    usleep(HOLD_US);
    __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
}

static void queue_behind_hold(void)
{
    if (!WORD_IS("alone"))
        INNOCENT(a, 0);
    TRY(cuCtxSynchronize());
}

SCENE(slow_host_function)
{
    sleep_on(a, HOLD_US);
    queue_behind_hold();
}

SCENE(value_wait)
{
    flag = new_cell();
    pthread_t thread = in_thread(raise_flag_late);
    TRY(cuStreamWaitValue32(a, (CUdeviceptr)flag, 1, CU_STREAM_WAIT_VALUE_GEQ));
    queue_behind_hold();
    pthread_join(thread, NULL);
}

SCENE(semaphore_wait)
{
    CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS wait = {.params.fence.value = !WORD_IS("failed")};
    flag = new_cell();
    pthread_t thread = in_thread(raise_flag_late);
    TRY(cuWaitExternalSemaphoresAsync((CUexternalSemaphore[]){(CUexternalSemaphore)flag}, &wait, 1,
                                      a));
    queue_behind_hold();
    pthread_join(thread, NULL);
}

/* The simulated driver takes the handle for the milliseconds that the other process needs. */
static CUevent event_of_other_process(void)
{
    CUipcEventHandle handle = {0};
    CUevent opened = NULL;
    memcpy(&handle, &(unsigned){HOLD_US / MS}, sizeof(unsigned));
    TRY(cuIpcOpenEventHandle(&opened, handle));
    return opened;
}

SCENE(other_process)
{
    TRY(cuStreamWaitEvent(a, event_of_other_process(), 0));
    queue_behind_hold();
}

SCENE(context_waits_for_other_process)
{
    TRY(cuCtxWaitEvent(here->context, event_of_other_process()));
    queue_behind_hold();
}

SCENE(host_function_in_graph)
{
    CUgraph graph;
    TRY(cuStreamBeginCapture(a, CU_STREAM_CAPTURE_MODE_GLOBAL));
    sleep_on(a, HOLD_US);
    INNOCENT(a, 0);
    TRY(cuStreamEndCapture(a, &graph));
    TRY(cuGraphLaunch(instantiate(graph), a));
}

/* One context waits for another, which advances unless it is "stuck". */
SCENE(other_context)
{
    const struct place *first = here;
    struct place second = new_place();
    go_to(&second);
    CUstream waiting = new_stream(WORD_IS("default") ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING);
    INNOCENT(waiting, 0);
    TRY(cuCtxSynchronize());
    go_to(first);
    if (WORD_IS("stuck"))
        launch_stored(a, false, HOLD_US);
    for (int i = 0; !WORD_IS("stuck") && i < 60; i++)
        INNOCENT(a, HOLD_US / 60);
    CUdeviceptr value = (CUdeviceptr)new_cell();
    TRY(cuEventRecord(event, a));
    TRY(cuStreamWriteValue32(a, value, 1, 0));
    go_to(&second);
    if (WORD_IS("idle")) {
        launch_with_attribute(
            waiting, false, 0,
            (CUlaunchAttribute){CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                .value.programmaticStreamSerializationAllowed = 1});
        TRY(cuCtxSynchronize_v2(first->context));
    }
    TRY(WORD_IS("whole")   ? cuCtxWaitEvent(second.context, event)
        : WORD_IS("value") ? cuStreamWaitValue32(waiting, value, 1, CU_STREAM_WAIT_VALUE_GEQ)
                           : cuStreamWaitEvent(WORD_IS("default") ? NULL : waiting, event, 0));
    INNOCENT(waiting, 0);
    TRY(cuCtxSynchronize());
    TRY(cuCtxDestroy(second.context));
}

static void synchronise_at_exit(void)
{
    TRY(cuCtxSynchronize());
}

static void leave(int number)
{
    (void)number;
    exit(0); // NOLINT(bugprone-signal-handler): programs do this
}

/* The program's own exit handler runs after the tracer has given up its wait. */
SCENE(stuck_at_exit)
{
    atexit(synchronise_at_exit);
    INNOCENT(a, 0);
    if (!WORD_IS("late-launch"))
        INNOCENT(a, 1500 * MS);
    if (WORD_IS("from-handler")) {
        signal(SIGUSR1, leave);
        raise(SIGUSR1);
    }
    exit(0);
}

static void launch_at_exit(void)
{
    if (WORD_IS("late-launch"))
        INNOCENT(a, 1500 * MS);
}

/* So it runs after the tracer's first wait at exit. */
__attribute__((constructor)) static void register_early(void)
{
    word = "";
    atexit(launch_at_exit);
}

/* The thread waits inside another call than a sync, where the driver might hold a lock. */
SCENE(stuck_behind)
{
    CUdeviceptr memory;
    TRY(cuMemAlloc(&memory, 64 << 20));
    INNOCENT(NULL, 1500 * MS);
    if (WORD_IS("free"))
        TRY(cuMemFree(memory));
    if (WORD_IS("copy"))
        TRY(cuMemcpyDtoH(new_cell(), memory, sizeof(unsigned)));
    if (WORD_IS("module"))
        primary_place(0);
    for (int i = 0; WORD_IS("full-queue") && i < 1100; i++)
        INNOCENT(NULL, 0);
}
