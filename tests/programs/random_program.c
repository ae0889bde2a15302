/* random_program SEED: a program made of random steps, in one thread or two. With an odd seed, one
 * of the steps faults. It prints what a test needs in order to judge the tracer:
 *
 *   culprit NAME   the kernel or call that is to fault
 *   settled N      the launches up to this serial number are known to have finished
 *   faulted        a call has returned the fault
 *
 * and, unless it faults, all that it sees. */
#include "kit.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    MOST_PLACES = 2,
    STREAMS = 11, /* more than there are hardware queues */
    EVENTS = 3,
    GRAPH_KERNELS = 3,
    UNMAP_DELAY_US = 40 * MS
};

struct site {
    struct place place;
    CUstream streams[STREAMS];
    CUevent events[EVENTS];
    CUgreenCtx green;
};

/* A chain of kernels and then a child graph, which is all that updates need to match. */
struct chain {
    CUgraphExec executable;
    CUgraphNode kernels[GRAPH_KERNELS], child;
};

struct actor {
    uint64_t random;
    int steps, guilty_step;
    struct site *site;
    struct chain chains[MOST_PLACES];
    CUstream capturing[MOST_PLACES][2];
    CUevent forks[MOST_PLACES][2];
    size_t nodes_seen;
};

static struct site sites[MOST_PLACES];
static unsigned site_count, stream_count, thread_count;
static bool must_sync;

/* Calls for a whole context break another thread's capture, and stored launches share their state.
 */
static pthread_mutex_t alone = PTHREAD_MUTEX_INITIALIZER;

static unsigned below(struct actor *actor, unsigned limit)
{
    actor->random = actor->random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (unsigned)(actor->random >> 33) % limit;
}

static int some_time(struct actor *actor)
{
    static const int MICROSECONDS[] = {0, 0, 0, 20, 200, 1000, 4000};
    return MICROSECONDS[below(actor, sizeof MICROSECONDS / sizeof *MICROSECONDS)];
}

static CUstream some_stream(struct actor *actor)
{
    return actor->site->streams[below(actor, stream_count)];
}

/* The first is the default stream, the second the thread's own, and the third may be green. */
static CUstream some_plain_stream(struct actor *actor)
{
    unsigned index = below(actor, stream_count);
    return actor->site->streams[index == 2 ? 0 : index];
}

static CUevent some_event(struct actor *actor)
{
    return actor->site->events[below(actor, EVENTS)];
}

static CUevent any_event(struct actor *actor)
{
    struct site *site = &sites[below(actor, site_count)];
    return site->events[below(actor, EVENTS)];
}

/* ---- Steps that may be the guilty one. Each returns its culprit's name. ---- */

static const char *plain_launch(struct actor *actor, bool is_guilty)
{
    CUstream stream = some_plain_stream(actor);
    launch(stream, is_guilty, some_time(actor));
    return "guilty";
}

static const char *launch_on_any_stream(struct actor *actor, bool is_guilty)
{
    CUstream stream = some_stream(actor);
    launch(stream, is_guilty, some_time(actor));
    return "guilty";
}

static const char *launch_with_extras(struct actor *actor, bool is_guilty)
{
    CUlaunchAttribute attribute = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                   .value.programmaticStreamSerializationAllowed = 1};
    if (below(actor, 2))
        attribute = (CUlaunchAttribute){CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT,
                                        .value.launchCompletionEvent = {some_event(actor)}};
    CUstream stream = some_plain_stream(actor);
    launch_with_attribute(stream, is_guilty, some_time(actor), attribute);
    return "guilty";
}

static const char *stored_launch(struct actor *actor, bool is_guilty)
{
    CUstream stream = some_plain_stream(actor);
    pthread_mutex_lock(&alone);
    launch_stored(stream, is_guilty, some_time(actor));
    pthread_mutex_unlock(&alone);
    return "guilty_stored";
}

static const char *memory_operation(struct actor *actor, bool is_guilty)
{
    static const char *const CALLS[] = {"cuStreamWriteValue32", "cuMemsetD32Async",
                                        "cuMemcpyDtoDAsync"};
    CUstream stream = some_plain_stream(actor);
    CUdeviceptr target = is_guilty ? new_mapping() : here->memory;
    unsigned form = below(actor, 3);
    if (is_guilty)
        INNOCENT(stream, UNMAP_DELAY_US);
    TRY(form == 0   ? cuStreamWriteValue32(stream, target, 1, 0)
        : form == 1 ? cuMemsetD32Async(target, 1, 16, stream)
                    : cuMemcpyDtoDAsync(target, here->memory + 1024, 64, stream));
    if (is_guilty) {
        TRY(cuMemUnmap(target, MAPPING_SIZE));
        must_sync = true;
    }
    return CALLS[form];
}

static void capture_branches(struct actor *actor, bool is_guilty)
{
    CUstream *streams = actor->capturing[actor->site - sites];
    CUevent *forks = actor->forks[actor->site - sites];
    unsigned guilty_place = is_guilty ? 1 + below(actor, 3) : 0;
    launch(streams[0], guilty_place == 1, some_time(actor));
    TRY(cuEventRecord(forks[0], streams[0]));
    TRY(cuStreamWaitEvent(streams[1], forks[0], 0));
    launch(streams[1], guilty_place == 2, some_time(actor));
    if (below(actor, 3) == 0)
        sleep_on(streams[0], some_time(actor));
    if (below(actor, 3) == 0)
        TRY(cuMemsetD32Async(here->memory, 1, 16, streams[0]));
    INNOCENT(streams[0], some_time(actor));
    TRY(cuEventRecord(forks[1], streams[1]));
    TRY(cuStreamWaitEvent(streams[0], forks[1], 0));
    if (below(actor, 2))
        TRY(cuEventRecordWithFlags(some_event(actor), streams[0], CU_EVENT_RECORD_EXTERNAL));
    launch(streams[0], guilty_place == 3, some_time(actor));
}

static const char *captured_graph(struct actor *actor, bool is_guilty)
{
    CUstream origin = actor->capturing[actor->site - sites][0];
    CUgraph graph = NULL;
    pthread_mutex_lock(&alone);
    TRY(cuStreamBeginCapture(origin, below(actor, 2) && thread_count == 1
                                         ? CU_STREAM_CAPTURE_MODE_GLOBAL
                                         : CU_STREAM_CAPTURE_MODE_RELAXED));
    capture_branches(actor, is_guilty);
    TRY(cuStreamEndCapture(origin, &graph));
    pthread_mutex_unlock(&alone);
    CUgraphExec executable = graph ? instantiate(graph) : NULL;
    if (!executable)
        return "guilty";
    actor->nodes_seen += count_nodes(graph);
    for (unsigned replays = 1 + below(actor, 2); replays; replays--)
        TRY(cuGraphLaunch(executable, some_plain_stream(actor)));
    TRY(cuGraphExecDestroy(executable));
    return "guilty";
}

/* Its kernels are added in either order, and then run first to last. */
static CUgraph build_chain(struct actor *actor, struct chain *chain, unsigned guilty_place)
{
    CUgraph graph = new_graph();
    bool backwards = below(actor, 3) == 0;
    for (unsigned added = 0; added < GRAPH_KERNELS; added++) {
        unsigned i = backwards ? GRAPH_KERNELS - 1 - added : added;
        chain->kernels[i] = add_kernel(graph, NULL, i == guilty_place, some_time(actor));
    }
    for (unsigned i = 1; i < GRAPH_KERNELS; i++)
        TRY(cuGraphAddDependencies(graph, &chain->kernels[i - 1], &chain->kernels[i], NULL, 1));
    chain->child = add_child(graph, chain->kernels[GRAPH_KERNELS - 1], graph_of_one(false));
    return graph;
}

static const char *changed_graph(struct actor *actor, bool is_guilty)
{
    struct chain *chain = &actor->chains[actor->site - sites];
    if (!chain->executable)
        chain->executable = instantiate(build_chain(actor, chain, GRAPH_KERNELS));
    if (!chain->executable || faulted)
        return "guilty";
    struct launch made;
    unsigned index = below(actor, GRAPH_KERNELS), change = below(actor, 3);
    if (change == 0)
        TRY(cuGraphExecKernelNodeSetParams(chain->executable, chain->kernels[index],
                                           describe_launch(&made, is_guilty, some_time(actor))));
    else if (change == 1)
        TRY(cuGraphExecChildGraphNodeSetParams(chain->executable, chain->child,
                                               graph_of_one(is_guilty)));
    else
        TRY(cuGraphExecUpdate(
            chain->executable,
            build_chain(actor, &(struct chain){0}, is_guilty ? index : GRAPH_KERNELS),
            &(CUgraphExecUpdateResultInfo){0}));
    TRY(cuGraphNodeSetEnabled(chain->executable, chain->kernels[below(actor, GRAPH_KERNELS)],
                              below(actor, 2)));
    TRY(cuGraphNodeSetEnabled(chain->executable, chain->kernels[index], 1));
    TRY(cuGraphLaunch(chain->executable, some_plain_stream(actor)));
    return "guilty";
}

static const char *(*const WORK[])(struct actor *, bool) = {
    plain_launch,  plain_launch,     launch_on_any_stream, launch_on_any_stream, launch_with_extras,
    stored_launch, memory_operation, captured_graph,       changed_graph,
};

/* ---- Steps that order work, or wait for it ---- */

static void record_event(struct actor *actor)
{
    CUevent event = some_event(actor);
    TRY(cuEventRecord(event, some_plain_stream(actor)));
}

static void wait_for_event(struct actor *actor)
{
    CUevent event = any_event(actor);
    TRY(cuStreamWaitEvent(some_stream(actor), event, 0));
}

static void hold_stream(struct actor *actor)
{
    CUstream first = some_plain_stream(actor), second = some_plain_stream(actor);
    CUdeviceptr flag = (CUdeviceptr)new_cell();
    sleep_on(first, some_time(actor));
    if (below(actor, 2) && !TRY(cuStreamWriteValue32(first, flag, 1, 0)))
        TRY(cuStreamWaitValue32(second, flag, 1, CU_STREAM_WAIT_VALUE_GEQ));
}

static void order_context(struct actor *actor)
{
    pthread_mutex_lock(&alone);
    if (below(actor, 2))
        TRY(cuCtxRecordEvent(here->context, some_event(actor)));
    else
        TRY(cuCtxWaitEvent(here->context, any_event(actor)));
    pthread_mutex_unlock(&alone);
}

static void sync_green(const struct site *site)
{
    CUcontext green = NULL;
    if (site->green && !TRY(cuCtxFromGreenCtx(&green, site->green)) &&
        !TRY(cuCtxPushCurrent(green))) {
        TRY(cuCtxSynchronize());
        TRY(cuCtxPopCurrent(&green));
    }
}

static void sync_all(void)
{
    unsigned described = launches_described;
    for (unsigned i = 0; i < site_count; i++)
        TRY(cuCtxSynchronize_v2(sites[i].place.context));
    if (!faulted && thread_count == 1)
        printf("settled %u\n", described);
}

static void wait_on_host(struct actor *actor)
{
    unsigned form = below(actor, 7);
    pthread_mutex_lock(&alone);
    if (form < 2)
        TRY((form ? cuStreamSynchronize : cuStreamQuery)(some_stream(actor)));
    else if (form < 4)
        TRY((form == 2 ? cuEventSynchronize : cuEventQuery)(any_event(actor)));
    else if (form == 4)
        TRY(cuMemcpyDtoH(new_cell(), here->memory + 2048, sizeof(unsigned)));
    else if (form == 5)
        sync_green(actor->site);
    else
        sync_all();
    pthread_mutex_unlock(&alone);
}

static void renew_stream(struct actor *actor)
{
    CUstream *stream = &actor->site->streams[stream_count - 1];
    CUstream fresh = thread_count == 1 ? new_stream(below(actor, 2)) : NULL;
    if (fresh) {
        TRY(cuStreamDestroy(*stream));
        *stream = fresh;
    }
}

static void (*const ORDERING[])(struct actor *) = {
    record_event,   record_event, record_event,  wait_for_event, wait_for_event,
    wait_for_event, hold_stream,  order_context, wait_on_host,   renew_stream,
};

/* ---- The program ---- */

static void *act(void *argument)
{
    struct actor *actor = argument;
    for (int step = 0; step < actor->steps && !faulted; step++) {
        actor->site = &sites[below(actor, site_count)];
        go_to(&actor->site->place);
        bool is_guilty = step == actor->guilty_step;
        if (!is_guilty && below(actor, 2)) {
            ORDERING[below(actor, sizeof ORDERING / sizeof *ORDERING)](actor);
            continue;
        }
        const char *culprit = WORK[below(actor, sizeof WORK / sizeof *WORK)](actor, is_guilty);
        if (is_guilty)
            printf("culprit %s\n", culprit);
    }
    return NULL;
}

static void set_up_site(struct site *site, struct actor *actors)
{
    int devices = 1;
    if (site != sites)
        TRY(cuDeviceGetCount(&devices));
    site->place = site == sites                     ? primary_place(0)
                  : below(actors, 2) && devices > 1 ? primary_place(1)
                                                    : new_place();
    TRY(cuMemsetD32Async(site->place.memory, 0, 1024, NULL));
    site->streams[1] = CU_STREAM_PER_THREAD;
    for (unsigned i = 2; i < stream_count; i++)
        site->streams[i] = new_stream(below(actors, 3) != 0);
    if (site == sites && below(actors, 4) == 0) {
        site->green = new_green();
        TRY(cuGreenCtxStreamCreate(&site->streams[2], site->green, CU_STREAM_NON_BLOCKING, 0));
    }
    for (unsigned i = 0; i < EVENTS; i++)
        site->events[i] = new_event();
    for (unsigned i = 0; i < 2 * thread_count; i++) {
        actors[i / 2].capturing[site - sites][i % 2] = new_stream(CU_STREAM_NON_BLOCKING);
        actors[i / 2].forks[site - sites][i % 2] = new_event();
    }
    TRY(cuCtxSynchronize());
}

static void end(struct actor *actors)
{
    unsigned ending = must_sync ? 0 : below(actors, 4);
    if (ending < 2)
        sync_all();
    if (ending < 2 && !faulted)
        printf("sum %u, nodes %zu\n", sum_of_cells(), actors[0].nodes_seen + actors[1].nodes_seen);
    if (ending == 2 && !sites[0].green && site_count == 1)
        TRY(cuDevicePrimaryCtxReset(0));
    if (faulted)
        puts("faulted");
}

int main(int count, char **words)
{
    uint64_t seed = count > 1 ? strtoull(words[1], NULL, 10) : 0;
    struct actor actors[2] = {{seed * UINT64_C(0x9e3779b97f4a7c15)}, {~seed}};
    thread_count = below(actors, 3) ? 1 : 2;
    site_count = below(actors, 4) ? 1 : MOST_PLACES;
    stream_count = below(actors, 4) ? 4 + below(actors, 2) : STREAMS;
    for (unsigned i = 0; i < site_count; i++)
        set_up_site(&sites[i], actors);
    actors[0].steps = actors[1].steps = 5 + (int)below(actors, 50);
    actors[0].guilty_step = seed % 2 ? (int)below(actors, (unsigned)actors[0].steps) : -1;
    actors[1].guilty_step = -1;

    pthread_t second;
    bool has_second = thread_count == 2 && pthread_create(&second, NULL, act, &actors[1]) == 0;
    act(actors);
    if (has_second)
        pthread_join(second, NULL);
    end(actors);
}
