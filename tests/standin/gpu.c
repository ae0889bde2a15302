/* Runs queued work in real time. Work starts once what it depends on has finished, and the work
 * before it in its hardware queue has started. After a fault, nothing moves. */
#include "gpu.h"

#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum {
    CHANNELS = 8,
    QUEUE_DEPTH = 1022,
    STEP_US = 50,
    RECORD = 256,
    COUNTER_MAPPING = 2 << 20
};

enum state {
    WAITING,
    RUNNING,
    AHEAD, /* it has run, but the work that it overlapped has not finished */
    FINISHED
};

struct queued {
    struct work work;
    tickets after;
    ticket own, issued_after, overlapped, finishes_after;
    CUstream stream;
    uint64_t end;
};

int gpu_fault, gpu_noticed_fault;
size_t printf_capacity = 512 << 10;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST(struct queued) pending;
static LIST(uint8_t) states; /* by ticket, from 1 */
static ticket last_in_channel[CHANNELS];
static bool has_thread, has_unprinted_assert;
static CUcontext dead_context;
static int dead_error;
static uint64_t *counters, written, printed;

void *grown(void *items, size_t count, size_t item_size)
{
    return count & (count - 1) ? items : realloc(items, (count ? 2 * count : 1) * item_size);
}

void *kept(size_t size)
{
    static LIST(void *) all;
    return PUSH(all, calloc(1, size));
}

void gpu_lock(void)
{
    pthread_mutex_lock(&lock);
}

CUresult gpu_unlock(CUresult result)
{
    pthread_mutex_unlock(&lock);
    return result;
}

static uint64_t microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

static enum state state_of(ticket work)
{
    return work ? states.items[work - 1] : FINISHED;
}

bool gpu_has_started(ticket work)
{
    return state_of(work) != WAITING;
}

bool gpu_has_finished(ticket work)
{
    return state_of(work) == FINISHED;
}

static bool is_kernel(const struct work *work, const char *word)
{
    return work->type == CU_GRAPH_NODE_TYPE_KERNEL && strstr(work->function->name, word);
}

static bool counts(const struct work *work)
{
    return is_kernel(work, "innocent") || is_kernel(work, "guilty");
}

static uint64_t duration_of(const struct work *work)
{
    return is_kernel(work, "spinner") ? work->grid * UINT64_C(1000)
           : counts(work)             ? work->value
                                      : 0;
}

static void print_records(uint64_t count)
{
    if (!counters && !standin_has("no-counters"))
        counters =
            mmap(NULL, COUNTER_MAPPING, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    written += count * RECORD;
    if (counters)
        counters[0] = counters[1] = printf_capacity + written;
}

static void raise_fault(int error, struct fault fault)
{
    static uint32_t answer[2 + STATES * STATE_WORDS + 4];
    gpu_fault = error;
    kernel_module_note(fault);
    if (!standin_has("no-record"))
        ioctl(CONTROL_FILE, CONTROL,
              &(struct control){1, 2, READ_STATES, 0, answer, sizeof answer});
}

static void touch(CUdeviceptr address, uint32_t access)
{
    if (!address_is_valid(address))
        raise_fault(CUDA_ERROR_ILLEGAL_ADDRESS, (struct fault){0, access, address});
}

static void store(CUdeviceptr address, uint32_t value, bool adds)
{
    uint32_t *word = word_at(address);
    if (!address_is_valid(address))
        gpu_fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    else if (word)
        __atomic_store_n(word, adds ? *word + value : value, __ATOMIC_RELEASE);
}

static void run_byte_kernel(const struct work *work)
{
    CUdeviceptr address = work->target;
    if (is_kernel(work, "chases"))
        contents_read(&address, work->target, sizeof address);
    address += (CUdeviceptr)(int32_t)work->count;
    touch(address, is_kernel(work, "pokes"));
    if (!gpu_fault && is_kernel(work, "pokes"))
        contents_write(address, "", 1);
}

static void run_kernel(const struct work *work)
{
    if (is_kernel(work, "pokes") || is_kernel(work, "peeks"))
        run_byte_kernel(work);
    for (uint32_t i = 0; is_kernel(work, "fills") && i < work->count; i++)
        contents_write(work->target + i * sizeof(float), &(float){1}, sizeof(float));
    if (is_kernel(work, "faulty"))
        gpu_fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    if (is_kernel(work, "asserts")) {
        gpu_fault = CUDA_ERROR_ASSERT;
        has_unprinted_assert = true;
    }
    if (is_kernel(work, "printer"))
        print_records((uint64_t)work->grid * work->block);
    if (counts(work) || is_kernel(work, "writes") || is_kernel(work, "closure"))
        touch(work->target, 1);
    if (is_kernel(work, "reads"))
        touch(work->target, 0);
    if (is_kernel(work, "adds"))
        touch(work->target, 4);
    uint64_t instruction = work->function->entry + work->count;
    if (is_kernel(work, "misaligns"))
        raise_fault(CUDA_ERROR_MISALIGNED_ADDRESS,
                    (struct fault){0xf, 0, work->target, instruction});
    if (is_kernel(work, "wildly"))
        raise_fault(CUDA_ERROR_ILLEGAL_ADDRESS,
                    (struct fault){0x0103000e, 0, work->target, instruction});
    if (is_kernel(work, "trespasses"))
        raise_fault(CUDA_ERROR_INVALID_ADDRESS_SPACE,
                    (struct fault){0x20010, 0, work->target, instruction, true});
    if (is_kernel(work, "overshares"))
        raise_fault(CUDA_ERROR_ILLEGAL_ADDRESS, (struct fault){0x0c00000e, 0, 0x400, instruction});
    if (counts(work))
        store(work->target, 1, true);
    for (uint32_t i = 0; is_kernel(work, "launchtrace_marker") && i < work->count; i++)
        store(work->target + i * sizeof(uint32_t), work->value, false);
}

static bool goes_astray(const struct work *work)
{
    if (work->size)
        return address_is_on_device(work->target) && !address_is_valid(work->target);
    return work->source && !address_is_valid(work->source);
}

/* Returns whether the work has finished. */
static bool take_effect(const struct work *work)
{
    if (work->type == CU_GRAPH_NODE_TYPE_KERNEL)
        run_kernel(work);
    else if (work->waits_for_value)
        return __atomic_load_n(word_at(work->target), __ATOMIC_ACQUIRE) >= work->value;
    else if (goes_astray(work))
        gpu_fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    else if (work->size)
        contents_transfer(work);
    else if (work->target)
        store(work->target, word_at(work->source) ? *word_at(work->source) : work->value, false);
    return !gpu_fault;
}

static bool may_start(const struct queued *queued)
{
    EACH(earlier, queued->after)
    if (!gpu_has_finished(*earlier))
        return false;
    return !gpu_fault && gpu_has_started(queued->issued_after) &&
           gpu_has_started(queued->overlapped);
}

static void *call_host_function(void *argument)
{
    struct queued *queued = argument;
    queued->work.host_function(queued->work.host_data);
    gpu_lock();
    states.items[queued->own - 1] = FINISHED;
    gpu_unlock(CUDA_SUCCESS);
    free(queued);
    return NULL;
}

static void start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, run, argument) == 0)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void advance(void)
{
    uint64_t now = microseconds();
    size_t left = 0;
    EACH(queued, pending)
    {
        uint8_t *state = &states.items[queued->own - 1];
        if (*state == WAITING && may_start(queued)) {
            *state = RUNNING;
            queued->end = now + duration_of(&queued->work);
            if (queued->work.host_function)
                start_thread(call_host_function,
                             memcpy(malloc(sizeof *queued), queued, sizeof *queued));
        }
        if (*state == RUNNING && !gpu_fault && !queued->work.host_function && now >= queued->end &&
            take_effect(&queued->work))
            *state = AHEAD;
        if (*state == AHEAD && gpu_has_finished(queued->finishes_after))
            *state = FINISHED;
        if (*state != FINISHED) {
            pending.items[left++] = *queued;
            continue;
        }
        free(queued->after.items);
        if (queued->stream)
            queued->stream->queued--;
    }
    pending.count = left;
    event_memory_update();
}

__attribute__((format(printf, 2, 3))) static void print(FILE *file, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(file, format, arguments);
    va_end(arguments);
}

/* The driver ends its copy of the format after each conversion in turn. */
static void print_many_values(void)
{
    char format[36 * 3 + 1];
    for (size_t i = 0; i < 36; i++)
        print(stdout, memcpy(format + 3 * i, " %d", sizeof " %d"), (int)i);
}

static void print_assert(void)
{
    if (!has_unprinted_assert)
        return;
    has_unprinted_assert = false;
    gpu_unlock(CUDA_SUCCESS);
    const char *message = getenv("STANDIN_ASSERT");
    print(
        stderr, "%s\n",
        message
            ? message
            : "a.cu:1: void asserts(): block: [0,0,0], thread: [0,0,0] Assertion `i < n` failed.");
    fflush(stderr);
    gpu_lock();
}

static void step(void)
{
    gpu_unlock(CUDA_SUCCESS);
    usleep(STEP_US);
    gpu_lock();
    advance();
    print_assert();
}

static void *run(void *unused)
{
    gpu_lock();
    print_assert();
    while (pending.count && !gpu_fault)
        step();
    has_thread = false;
    gpu_unlock(CUDA_SUCCESS);
    return unused;
}

ticket gpu_queue(const struct work *work, tickets after, CUstream stream)
{
    ticket *channel = stream ? &last_in_channel[stream->channel % CHANNELS] : &(ticket){0};
    struct queued queued = {*work, after, states.count + 1, *channel, .stream = stream};
    if (stream && work->overlaps) {
        queued.issued_after = 0;
        queued.overlapped = stream->last_work;
        queued.finishes_after = stream->last;
    }
    bool runs_now = may_start(&queued) && !duration_of(work) && !work->host_function &&
                    gpu_has_finished(queued.finishes_after);
    if (runs_now && take_effect(work)) {
        free(after.items);
        return 0;
    }
    PUSH(states, runs_now ? RUNNING : WAITING);
    PUSH(pending, queued);
    if (stream)
        stream->queued++;
    if (!has_thread && (!gpu_fault || has_unprinted_assert)) {
        has_thread = true;
        start_thread(run, NULL);
    }
    return *channel = queued.own;
}

void gpu_wait_for_room(CUstream stream)
{
    while (stream->queued >= QUEUE_DEPTH && !gpu_fault)
        step();
}

CUresult gpu_wait(ticket work)
{
    while (!gpu_has_finished(work) && !gpu_fault)
        step();
    uint64_t unprinted = written - printed, most = printf_capacity;
    printed = written;
    gpu_noticed_fault = gpu_fault;
    CUresult error = gpu_current_error();
    gpu_unlock(CUDA_SUCCESS);
    for (uint64_t i = 0; i < unprinted / RECORD && i < most / RECORD; i++) {
        print(stdout, "line %d", (int)i);
        if (standin_has("long-printf"))
            print_many_values();
        print(stdout, "%s", "\n");
    }
    if (unprinted)
        fflush(stdout);
    gpu_lock();
    return error;
}

CUresult gpu_confine_fault(void)
{
    while (!gpu_fault || has_unprinted_assert || has_thread)
        step();
    dead_context = current_context();
    dead_error = gpu_fault;
    gpu_fault = gpu_noticed_fault = 0;
    event_memory_freeze();
    EACH(queued, pending)
    {
        states.items[queued->own - 1] = FINISHED;
    }
    return CUDA_SUCCESS;
}

CUresult gpu_current_error(void)
{
    return (CUresult)(dead_error && current_context() == dead_context ? dead_error : gpu_fault);
}

CUresult gpu_print_assert_again(void)
{
    has_unprinted_assert = true;
    print_assert();
    return CUDA_SUCCESS;
}
