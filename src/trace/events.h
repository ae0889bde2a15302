/* Everything that the tracer observes, in the layout that the trace file stores.
 *
 * Fields are little-endian and structs have no padding. Ids count from 1 in the order of their
 * definitions, and 0 means "none". A field marked "string" is the id of a string event. Times are
 * nanoseconds since the process event. docs/trace-format.md says which changes are compatible. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* These numbers are stored: never reuse or reorder them. */
enum event_type {
    EVENT_PROCESS = 1,
    EVENT_STRING,
    EVENT_COMMAND_WORD,
    EVENT_MODULE,
    EVENT_STACK,
    EVENT_FRAME,
    EVENT_KERNEL,
    EVENT_CONTEXT,
    EVENT_STREAM,
    EVENT_SITE,
    EVENT_WORK,
    EVENT_REFUSAL,
    EVENT_PROGRESS,
    EVENT_SYNC,
    EVENT_FAULT,
    EVENT_PRINTF_BUFFER,
    EVENT_PRINTF_DRAIN,
    EVENT_PRINTED,
    EVENT_ASSERT,
    EVENT_NO_DRIVER,
    EVENT_NOT_TRACED,
    EVENT_EXIT_WAIT,
    EVENT_END,
    EVENT_LABEL,
    EVENT_WAITER,
    EVENT_STALL,
    EVENT_SHOWN,
    EVENT_GRAPH,
    EVENT_GRAPH_NODE,
    EVENT_NODE_RUNNING,
    EVENT_CAPTURE_ESCAPE,
    EVENT_REMARK,
    EVENT_DEPENDENCY,
    EVENT_ARGUMENT,
    EVENT_API_ERROR,
    EVENT_ERROR_READ,
    EVENT_FORKED_USE,
    EVENT_CHECKPOINT, /* these five are only in format 1 */
    EVENT_PRINTF_POSITION,
    EVENT_FINDING,
    EVENT_FINDING_LAUNCH,
    EVENT_FINDING_TEXT,
    EVENT_FAULT_SIGN,
    EVENT_BLIND_SPOT,
    EVENT_TICKET,
    EVENT_STRING_PIECE,
    EVENT_STREAM_END,
    EVENT_SUSPECTS,
    EVENT_SUSPECT,
    EVENT_DROPPED,
    EVENT_TALLY,
    EVENT_UNFINISHED,
    EVENT_QUEUE,
    EVENT_PRINTF_TOTALS,
    EVENT_HUNG,
    EVENT_ACCESS,
    EVENT_INSTRUCTION,
    EVENT_DEVICE_FRAME,
    EVENT_ASSERT_HOLDER,
    EVENT_INNER_POINTER,
    EVENT_RANGES,
    EVENT_OCCASION,
    EVENT_HOST_ACCESS,
    EVENT_LONG_PRINTF,
    EVENT_EMPTY_KERNEL,
    EVENT_CHECKS,
    EVENT_GUARD,
    EVENT_OVERRUN,
    EVENT_UNWRITTEN,
    EVENT_RACE,
    EVENT_TYPE_END,
    EVENT_FIRST_SKIPPABLE = 128, /* a reader that does not know such a type goes on without it */
};

struct event {
    uint8_t type;
    uint8_t gap;    /* in a chunk: its ticket, less the one before */
    uint16_t words; /* the whole event's size, in units of 8 bytes */
};

enum {
    EVENT_WORD = 8,
    EVENT_MAX_SIZE = 4000
};

#define EVENT_HEAD_OF(event_type, bytes)                                                           \
    {                                                                                              \
        .type = (event_type), .words = (uint16_t)((bytes) / EVENT_WORD)                            \
    }
#define EVENT_HEAD(event_type, name) .head = EVENT_HEAD_OF(event_type, sizeof(struct name))
#define EVENT_SIZE_IS(name, size)                                                                  \
    _Static_assert(sizeof(struct name) == (size), "a new size needs a new format version")

static inline uint32_t event_size(const struct event *event)
{
    return (uint32_t)event->words * EVENT_WORD;
}

/* For signed fields and printf counters that could not be measured. */
enum {
    UNKNOWN = -1
};

struct dim {
    uint32_t x, y, z;
};

static inline bool dims_are_equal(struct dim a, struct dim b)
{
    return a.x == b.x && a.y == b.y && a.z == b.z;
}

/* The application's CUDA call during which something was observed. */
struct origin {
    uint64_t time;
    uint32_t thread;
    uint32_t stack; /* which also names the function called */
};

/* A failure is written each time it happens, and only the first time is sure to be kept. Its
 * repeats add to the count of the finding that the first one raised. */
struct tally {
    uint32_t failure; /* an id, which the first time defines */
    uint32_t reserved;
    uint64_t count; /* so far */
};

/* The next event's gap counts from this ticket. */
struct ticket_event {
    struct event head;
    uint32_t reserved;
    uint64_t ticket;
};
EVENT_SIZE_IS(ticket_event, 16);

/* ---- Definitions ---- */

enum process_flag {
    PROCESS_FEW_MARKERS = 1,   /* off or sparse */
    PROCESS_UNDER_MPS = 2,     /* only in format 1 */
    PROCESS_COUNTS_PRINTF = 4, /* the driver's printing can be watched */
    PROCESS_EVENT_MARKERS = 8, /* a stream may have got further than its last progress event says */
    PROCESS_SEES_RANGES = 16,  /* NVTX's */
};

struct process_event {
    struct event head;
    uint32_t pid;
    uint64_t start; /* nanoseconds since 1970 */
    int32_t rank;
    uint32_t host; /* string */
    uint32_t flags;
    uint32_t directory; /* string */
};
EVENT_SIZE_IS(process_event, 32);

/* A long string begins in pieces, which have no id. */
struct string_event {
    struct event head;
    uint32_t id;
    char text[]; /* ends in at least one zero byte */
};
EVENT_SIZE_IS(string_event, 8);

/* A word of the command line, a label, a device assert's message, a remark, or a blind spot: the
 * reason why some calls cannot be seen. */
struct text_event {
    struct event head;
    uint32_t text; /* string */
    uint64_t time;
};
EVENT_SIZE_IS(text_event, 16);

struct module_event {
    struct event head;
    uint32_t id;
    uint32_t path;     /* string */
    uint32_t build_id; /* string, in hex */
};
EVENT_SIZE_IS(module_event, 16);

/* A code address is a module's id above an address in that module's file. The Python "module"
 * has no file: frame events define its addresses. */
enum {
    ADDRESS_MODULE_SHIFT = 48,
    PYTHON_MODULE = 0xffff
};
#define ADDRESS_OFFSET_MASK ((UINT64_C(1) << ADDRESS_MODULE_SHIFT) - 1)
/* Marks the outermost Python frame of one native call of the interpreter. */
#define ADDRESS_PYTHON_ENTRY (UINT64_C(1) << 47)

enum stack_flag {
    STACK_CUT = 1,            /* outer frames were left out */
    STACK_WAITING_PYTHON = 2, /* the Python frames are those of a thread that waits for this one */
};

enum {
    MOST_STACK_FRAMES = 376,
    LONGEST_STACK_CHAIN = 32 /* of stacks that are each the base of the next */
};

/* A stack is the inner addresses of an earlier one, its own, and then the earlier one's outer ones.
 * Innermost come first: the native ones, then Python's. */
struct stack_event {
    struct event head;
    uint32_t id;
    uint32_t function; /* string: the CUDA function called */
    uint32_t flags;
    uint32_t base;
    uint16_t inner, outer;
    uint64_t addresses[];
};
EVENT_SIZE_IS(stack_event, 24);

/* The source position of an address. With inlining there are several, innermost first. A device
 * frame has no address, and belongs to the instruction event before it. */
struct frame_event {
    struct event head;
    uint32_t line;
    uint64_t address;
    uint32_t function; /* string */
    uint32_t file;     /* string */
};
EVENT_SIZE_IS(frame_event, 24);

/* Read from the kernel's machine code, where the driver shows it. */
enum kernel_flag {
    KERNEL_PRINTS = 1,
    KERNEL_MAY_RECURSE = 2,
    KERNEL_TRIGGERS_EARLY = 4, /* lets a dependent launch start before it ends */
    KERNEL_LAUNCHES = 8,       /* launches kernels or graphs itself */
    KERNEL_ALLOCATES = 16,     /* from the device's heap */
    KERNEL_ASSERTS = 32,
    KERNEL_IS_EMPTY = 64,
};

struct kernel_event {
    struct event head;
    uint32_t id;
    uint32_t name; /* string, mangled */
    uint32_t flags;
};
EVENT_SIZE_IS(kernel_event, 16);

enum context_flag {
    CONTEXT_UNDER_MPS = 1,
    CONTEXT_READS_HOST_MEMORY = 2, /* its kernels may use ordinary host memory */
};

/* A limit that could not be read is 0. */
struct context_event {
    struct event head;
    uint32_t id;
    uint32_t device;
    uint32_t name;         /* string */
    uint32_t architecture; /* 90 for sm_90 */
    uint32_t driver_version;
    struct dim max_grid, max_block;
    uint32_t max_threads_per_block, registers_per_block;
    uint32_t shared_per_block, shared_opt_in;
    uint32_t multiprocessors;
    uint32_t flags;
};
EVENT_SIZE_IS(context_event, 72);

enum stream_kind {
    STREAM_DEFAULT = 1,
    STREAM_PER_THREAD,
    STREAM_BLOCKING,
    STREAM_NON_BLOCKING,
    STREAM_UNKNOWN, /* stands for any of the context's streams */
};

struct stream_event {
    struct event head;
    uint32_t id;
    uint32_t context;
    uint32_t kind;
};
EVENT_SIZE_IS(stream_event, 16);

/* The stream has been destroyed, and its work has finished. */
struct stream_end_event {
    struct event head;
    uint32_t stream;
};
EVENT_SIZE_IS(stream_end_event, 8);

enum work_kind {
    WORK_LAUNCH = 1,
    WORK_GRAPH,
    WORK_COPY,
    WORK_MEMSET,
    WORK_OPERATION,     /* anything else that touches memory, such as a prefetch or a value wait */
    WORK_HOST_FUNCTION, /* or a stream callback */
    WORK_WAIT,          /* for something outside the process */
    WORK_UNKNOWN,       /* a call or graph node whose effect is not known */
};

static inline bool work_can_fault(uint32_t kind)
{
    return kind != WORK_HOST_FUNCTION && kind != WORK_WAIT;
}

/* For another context, process or API. */
static inline bool work_may_wait_outside(uint32_t kind)
{
    return kind == WORK_OPERATION || kind == WORK_WAIT;
}

enum site_flag {
    SITE_CAPTURED = 1, /* went into a graph, and did not run */
    SITE_COOPERATIVE = 2,
    SITE_OVERLAPS = 4,  /* a programmatic dependent launch */
    SITE_NODE_CALL = 8, /* a call that adds or changes a graph node, and has no stream */
};

/* What stays the same when one line of code runs again. */
struct site {
    uint32_t kind;
    uint32_t flags;
    uint32_t kernel; /* for WORK_GRAPH, the graph */
    uint32_t stack;
    struct dim block, cluster;
};

struct site_event {
    struct event head;
    uint32_t id;
    struct site site;
};
EVENT_SIZE_IS(site_event, 48);

/* ---- Work on the GPU ---- */

enum copy_direction {
    COPY_ANY,
    COPY_TO_DEVICE,
    COPY_TO_HOST,
    COPY_ON_DEVICE
};

/* What a copy or memset covers. Its size is 0 if that is unknown. */
struct transfer {
    uint32_t direction;
    uint32_t bytes_low, bytes_high;
};

static inline struct transfer transfer_of(uint32_t direction, uint64_t bytes)
{
    return (struct transfer){direction, (uint32_t)bytes, (uint32_t)(bytes >> 32)};
}

static inline uint64_t transfer_bytes(struct transfer transfer)
{
    return (uint64_t)transfer.bytes_high << 32 | transfer.bytes_low;
}

/* Work that CUDA accepted. */
struct work_event {
    struct event head;
    uint32_t thread;
    uint64_t time;
    uint64_t sequence; /* counts all work, in the order in which the calls returned; 0 if it cannot
                          run */
    uint64_t number;   /* counts launches and graph launches; otherwise 0 */
    uint64_t behind;   /* the stream's last marker that was queued before this call began */
    uint32_t site;
    uint32_t stream;
    union {
        struct dim grid;
        uint32_t replay; /* of a graph, from 1 */
        struct transfer transfer;
    };
    uint32_t shared_bytes;
};
EVENT_SIZE_IS(work_event, 64);

/* The NVTX ranges of a thread's next work: names that each end in a zero byte, outermost first. */
struct ranges_event {
    struct event head;
    uint32_t thread;
    uint32_t count;
    char names[];
};
EVENT_SIZE_IS(ranges_event, 12);

/* When in the program a piece of work was submitted. It comes before an event that makes the work
 * part of a finding. */
struct occasion_event {
    struct event head;
    uint32_t thread;
    uint64_t time;   /* with the thread, it identifies the work */
    uint64_t repeat; /* N for the Nth launch from its stack; 0 for other work */
    int32_t count;   /* of its ranges, or UNKNOWN */
    char names[];
};
_Static_assert(offsetof(struct occasion_event, names) == 28, "a new size needs a new version");

struct kernel_limits {
    int32_t max_threads, registers;
    int32_t static_shared, max_dynamic_shared;
    int32_t blocks_per_multiprocessor; /* at the refused launch's shape */
    int32_t large_clusters_allowed;
    struct dim compiled_cluster;
    int32_t needs_cluster;
};

/* A launch or graph node that CUDA refused. */
struct refusal_event {
    struct event head;
    int32_t error;
    struct work_event launch;
    struct kernel_limits limits;
    uint64_t shared_bytes; /* the runtime takes more than 32 bits */
    uint32_t reason;       /* string: the driver's own words */
    uint32_t binary;       /* the module that holds a kernel without an image */
    uint32_t readable;     /* cudaGetLastError will return this error */
    uint32_t reserved;
    struct tally tally;
};
EVENT_SIZE_IS(refusal_event, 152);

/* Both values are sequence numbers. */
struct progress_event {
    struct event head;
    uint32_t stream;
    uint64_t marker;   /* the last marker that the GPU was seen to reach */
    uint64_t finished; /* all work on the stream up to here is known to have finished */
};
EVENT_SIZE_IS(progress_event, 24);

/* Later work on `stream` cannot start before the GPU reaches `marker` on `other_stream`. */
struct dependency_event {
    struct event head;
    uint32_t stream;
    uint64_t marker;
    uint32_t other_stream;
    uint32_t reserved;
};
EVENT_SIZE_IS(dependency_event, 24);

struct sync_event {
    struct event head;
    int32_t error;
    struct origin origin; /* its time is the start of the wait */
    uint64_t duration;
    uint64_t launches; /* those it waited for that no earlier sync did */
    uint32_t context;
    uint32_t stream; /* 0 for a whole context */
    uint64_t number;
};
EVENT_SIZE_IS(sync_event, 56);

/* A sync event has this longer form where the call was a copy that waited. */
struct copy_sync_event {
    struct sync_event sync;
    struct transfer transfer;
    uint32_t reserved;
};
EVENT_SIZE_IS(copy_sync_event, 72);

static inline struct transfer transfer_in_sync(const struct sync_event *sync)
{
    return event_size(&sync->head) >= sizeof(struct copy_sync_event)
               ? ((const struct copy_sync_event *)sync)->transfer
               : (struct transfer){0};
}

enum noticed_by {
    NOTICED_BY_CALL = 1,
    NOTICED_BY_RUNNING_COPY, /* a copy with nothing ahead of it, which could have failed by itself
                              */
    NOTICED_BY_EXIT_WAIT,
    NOTICED_BY_TEARDOWN_WAIT, /* the tracer's wait before a reset, which would hide the error */
    NOTICED_BY_LAUNCH_WAIT,   /* sync-each-launch or CUDA_LAUNCH_BLOCKING */
    NOTICED_BY_LAUNCHTRACE_WAIT,
    NOTICED_BY_HANG_CHECK,
};

enum suspicion {
    SUSPECTED_OF_FAULT,
    SUSPECTED_OF_HANG,
    SUSPECTED_OF_PRINTING,
    SUSPICIONS
};

enum suspects_flag {
    SUSPECTS_FOLDED = 1,           /* older repeats of a site are left out */
    SUSPECTS_NUMBERS_MAY_VARY = 2, /* another run could number the launches otherwise */
    SUSPECTS_UNNARROWED = 4,       /* not all events could be read after the fault */
};

/* Begins the list of work that the next fault, stall or printf warning is about. The list repeats
 * the work's events, which the size limit may drop. */
struct suspects_event {
    struct event head;
    uint32_t suspicion;
    uint32_t count;
    uint32_t flags;
};
EVENT_SIZE_IS(suspects_event, 16);

struct suspect_event {
    struct event head;
    uint32_t suspicion;
    uint32_t label; /* string */
    uint32_t reserved;
    struct work_event work;
};
EVENT_SIZE_IS(suspect_event, 80);

/* A context died. Its suspects and their arguments come before. */
struct fault_event {
    struct event head;
    int32_t error;
    struct origin origin;
    uint32_t context;
    uint32_t noticed_by;
    uint64_t stack_limit; /* bytes a thread; 0 if unknown */
};
EVENT_SIZE_IS(fault_event, 40);

/* A context has died, and the process may die too before a fault event is written. The evidence
 * that follows replaces any from before. */
struct fault_sign_event {
    struct event head;
    int32_t error;
    uint64_t time;
    uint32_t context;         /* 0 if unknown */
    uint32_t calls_under_way; /* which are submitting work that the trace does not have yet */
};
EVENT_SIZE_IS(fault_sign_event, 24);

/* A thread that is inside a CUDA call. These come just before a stall event. */
struct waiter_event {
    struct event head;
    uint32_t reserved;
    struct origin origin;
};
EVENT_SIZE_IS(waiter_event, 24);

struct stall_event {
    struct event head;
    uint32_t context;
    uint64_t time;
    uint64_t duration;
    struct tally tally;
};
EVENT_SIZE_IS(stall_event, 40);

/* Follows the launch of a kernel that has parameters and no body, and was compiled for an older
 * GPU. */
struct empty_kernel_event {
    struct event head;
    uint32_t compiled_for; /* 75 for compute_75 */
    struct work_event launch;
    struct tally tally;
};
EVENT_SIZE_IS(empty_kernel_event, 88);

/* ---- Graphs ---- */

enum graph_markers {
    GRAPH_UNMARKED = 1,
    GRAPH_MARKED,
    GRAPH_REFUSED_MARKERS
};

/* An executable graph, as instantiated or updated. Its nodes follow, or with a base, those that
 * differ from the base's. */
struct graph_event {
    struct event head;
    uint32_t id;
    uint32_t number; /* stays the same across updates */
    uint32_t stack;
    uint32_t markers;
    uint32_t base;
};
EVENT_SIZE_IS(graph_event, 24);

struct graph_node_event {
    struct event head;
    uint32_t graph;
    uint32_t site; /* 0 for a node that no longer runs */
    struct dim grid;
    uint32_t shared_bytes;
    uint32_t index; /* in the graph */
};
EVENT_SIZE_IS(graph_node_event, 32);

/* By the markers inside a graph, this node could have been running at the coming fault. */
struct node_running_event {
    struct event head;
    uint32_t node; /* its index */
    uint64_t sequence;
};
EVENT_SIZE_IS(node_running_event, 16);

/* Follows a launch that ran at once while its thread was capturing another stream. */
struct capture_escape_event {
    struct event head;
    uint32_t capture_stack;
    struct work_event launch;
    struct tally tally;
};
EVENT_SIZE_IS(capture_escape_event, 88);

/* ---- Device printf ---- */

struct printf_buffer_event {
    struct event head;
    uint32_t context;
    uint64_t capacity;
};
EVENT_SIZE_IS(printf_buffer_event, 16);

/* The bytes ever written to a context's buffer when the driver began and ended printing it. */
struct printf_drain_event {
    struct event head;
    uint32_t context;
    uint64_t time;
    int64_t written_before, written_after;
    uint32_t ambiguous; /* several buffers had output, and the driver may have printed another */
    uint32_t loss_is_inexact;
    uint64_t capacity, written, peak, lost;
    uint64_t needed;    /* the capacity that would have lost nothing */
    struct tally tally; /* zeroed if nothing was lost */
};
EVENT_SIZE_IS(printf_drain_event, 96);

/* What the driver printed in one drain. It follows the drain events, if there are any. */
struct printed_event {
    struct event head;
    uint32_t measured; /* the buffer's counters were found, and passed their checks */
    uint64_t lines;
    uint64_t text_bytes;
};
EVENT_SIZE_IS(printed_event, 24);

enum {
    MOST_PRINTF_VALUES = 32
};

/* The driver printed a format that takes more values than that. Its suspects come before. */
struct long_printf_event {
    struct event head;
    uint32_t values;
    uint64_t time;
    struct tally tally;
};
EVENT_SIZE_IS(long_printf_event, 32);

/* ---- Causes on the host ---- */

enum memory_kind {
    MEMORY_UNKNOWN,
    MEMORY_NULL,
    MEMORY_PAGEABLE, /* ordinary host memory */
    MEMORY_DEVICE,
    MEMORY_MANAGED,
    MEMORY_PINNED,
};

/* What an address pointed at, from the history of allocations. */
struct pointer_facts {
    uint64_t address;
    uint64_t base, size; /* of the allocation or host mapping; for MEMORY_NULL, the size refused */
    uint32_t kind;
    uint32_t device;
    uint32_t allocated_stack; /* for MEMORY_NULL, the allocation that failed */
    uint32_t freed_stack;
};

/* One argument of a suspect, or a word inside one that points to memory. These come only once a
 * context has died. */
struct argument_event {
    struct event head;
    uint32_t index;
    uint64_t sequence;
    union {
        uint32_t size;
        uint32_t offset; /* of an inner pointer, in its argument */
    };
    uint32_t node;              /* its index, if the work is the replay of a graph */
    struct pointer_facts value; /* `address` holds any argument of up to 8 bytes */
};
EVENT_SIZE_IS(argument_event, 64);

enum access_kind {
    ACCESS_UNKNOWN,
    ACCESS_READ,
    ACCESS_WRITE,
    ACCESS_ATOMIC
};

enum memory_space {
    SPACE_UNKNOWN,
    SPACE_GLOBAL, /* only here is there an address */
    SPACE_SHARED,
    SPACE_LOCAL
};

enum {
    FAULT_PAGE = 4096
};

/* What the GPU recorded of the coming fault. */
struct access_event {
    struct event head;
    uint32_t kind;
    uint32_t space;
    uint32_t granularity; /* FAULT_PAGE or 1 */
    uint64_t heap_limit;  /* of the context that noticed; 0 if unknown */
    struct pointer_facts memory;
};
EVENT_SIZE_IS(access_event, 64);

/* The instruction of the coming fault. Its device frames follow. */
struct instruction_event {
    struct event head;
    uint32_t kernel;
    uint32_t offset;       /* in the kernel's code */
    int32_t static_shared; /* the kernel's, in bytes, or UNKNOWN */
};
EVENT_SIZE_IS(instruction_event, 16);

/* After a process's first failed assert, one for each kernel that may have an assert. The last is
 * for kernel 0, and its likeness is the number of kernels that were looked at. */
struct assert_holder_event {
    struct event head;
    uint32_t kernel;
    int32_t likeness; /* 1, and 1 for each string of the message that its module has; or UNKNOWN */
    uint32_t reserved;
};
EVENT_SIZE_IS(assert_holder_event, 16);

/* Host code got SIGSEGV for touching device memory. */
struct host_access_event {
    struct event head;
    uint32_t kind; /* enum access_kind */
    struct origin origin;
    struct pointer_facts memory;
    uint32_t is_fatal; /* else a handler of the program's comes next */
    uint32_t reserved;
};
EVENT_SIZE_IS(host_access_event, 72);

enum api_family {
    API_COPY = 1,
    API_MEMSET,
    API_FREE,
    API_SHARED_OPT_IN,
    API_ATTRIBUTE,
    API_PRINTF_LIMIT,
    API_LIMIT,
    API_ORDERING, /* recording or waiting for an event, and syncs */
    API_GRAPH,
    API_OTHER, /* never a finding by itself, but its error can be read late */
    API_NODE,  /* reported as a refusal */
};

struct api_error_event {
    struct event head;
    int32_t error;
    struct origin origin;
    uint32_t family;
    uint32_t reason; /* string: the driver's own words */
    uint32_t context;
    uint32_t kernel;
    uint32_t direction;
    uint32_t readable; /* cudaGetLastError will return this error */
    uint64_t amount;   /* bytes, or the value being set */
    struct pointer_facts destination, source;
    struct tally tally;
};
EVENT_SIZE_IS(api_error_event, 152);

/* cudaGetLastError or cudaPeekAtLastError returned an error. */
struct error_read_event {
    struct event head;
    int32_t error;
    struct origin origin;
    uint32_t later_stack; /* the last launch or copy that succeeded after the failed call */
    uint32_t failure;     /* whose error this is; 0 if unknown */
    struct tally tally;
};
EVENT_SIZE_IS(error_read_event, 48);

struct forked_use_event {
    struct event head;
    int32_t error;
    struct origin origin;
    uint32_t parent_pid;
    uint32_t parent_stack; /* where the parent initialised CUDA */
    struct tally tally;
};
EVENT_SIZE_IS(forked_use_event, 48);

/* ---- The check option ---- */

/* In the order of the option's values. */
enum check {
    CHECK_MEMORY = 1,
    CHECK_UNWRITTEN = 2,
    CHECK_STREAMS = 4,
    ALL_CHECKS = 7,
    ALIGNMENT_WAS_LOWERED = 0x100 /* of some buffer, by the first */
};

enum {
    PROMISED_ALIGNMENT = 256
};

struct check_counts {
    uint64_t guarded, padded, unchecked; /* allocations */
    uint64_t left_mapped;                /* frees */
};

/* The checks that are running, and what the memory check has done so far. */
struct checks_event {
    struct event head;
    uint32_t checks;
    struct check_counts counts;
};
EVENT_SIZE_IS(checks_event, 40);

/* The address of the coming fault lies in this buffer, or in the unmapped space that the memory
 * check keeps around it. */
struct guard_event {
    struct event head;
    uint32_t reserved;
    struct pointer_facts buffer;
};
EVENT_SIZE_IS(guard_event, 48);

enum use_flag {
    USE_WRITES = 1,   /* or may: the pointer is not to const */
    USE_IS_INNER = 2, /* the pointer is inside a struct or closure */
};

/* Work that was given a buffer. */
struct buffer_use {
    struct work_event work;
    uint32_t label;    /* string */
    uint32_t node;     /* its index, if the work is the replay of a graph */
    uint32_t argument; /* of a launch, from 0 */
    uint32_t flags;
};

enum overrun_sign {
    OVERRUN_SEEN_AT_FREE = 1, /* in the pattern bytes */
    OVERRUN_SEEN_AT_END,      /* likewise, of the process or the context */
    OVERRUN_OF_TRANSFER,      /* the size of its one use, a copy or memset, shows it */
};

/* An overrun's uses are the last that could write. Those of unwritten bytes are the copy that
 * brought them, and then the last that could write. A race's are the earlier and the later work. */
struct buffer_event {
    struct event head;
    uint32_t sign; /* of an overrun */
    struct origin origin;
    struct pointer_facts buffer;
    int64_t first, last; /* of the bytes concerned, from the buffer's start */
    uint64_t count;      /* of those bytes; for an overrun, of the uses that are left out */
    struct tally tally;
    struct buffer_use uses[];
};
EVENT_SIZE_IS(buffer_event, 104);
EVENT_SIZE_IS(buffer_use, 80);

static inline size_t uses_in(const struct buffer_event *event)
{
    return (event_size(&event->head) - sizeof *event) / sizeof *event->uses;
}

/* ---- The process and the tracer ---- */

enum driver_problem {
    DRIVER_MISSING = 1,
    DRIVER_TOO_OLD,
    DRIVER_HAS_NO_DEVICE
};

/* Versions are 1000 * major + 10 * minor, or 0 if unknown. */
struct no_driver_event {
    struct event head;
    uint32_t problem;
    uint32_t driver_version;
    uint32_t program_version; /* the major version alone */
    uint32_t visible_devices; /* string: CUDA_VISIBLE_DEVICES, if set */
    uint32_t reserved;
};
EVENT_SIZE_IS(no_driver_event, 24);

struct not_traced_event {
    struct event head;
    uint32_t reason; /* string */
    uint64_t time;
    uint32_t help;        /* string */
    uint32_t provisional; /* a later no-driver event, even one without a problem, withdraws it */
};
EVENT_SIZE_IS(not_traced_event, 24);

enum exit_wait_phase {
    EXIT_WAIT_BEGINS = 1,
    EXIT_WAIT_ENDS,
    EXIT_WAIT_GAVE_UP
};

struct exit_wait_event {
    struct event head;
    uint32_t phase;
    uint64_t time;
    uint64_t pending_printf_bytes;
};
EVENT_SIZE_IS(exit_wait_event, 24);

/* The last event of a process that ran its exit handlers. */
struct end_event {
    struct event head;
    int32_t status;
    uint64_t time;
};
EVENT_SIZE_IS(end_event, 16);

/* A finding was printed to this file, so `run` need not repeat it there in full. */
struct shown_event {
    struct event head;
    uint32_t finding; /* from 0 */
    uint64_t device, inode;
    uint64_t notes; /* how many it had by then */
};
EVENT_SIZE_IS(shown_event, 32);

/* ---- The size limit ---- */

/* A reader gives this in the place of the events that were dropped. The totals include them. */
struct dropped_event {
    struct event head;
    uint32_t reserved;
    uint64_t events, launches, syncs;
};
EVENT_SIZE_IS(dropped_event, 32);

/* The rest say again what still matters of older events, before those can be dropped. */

struct tally_event {
    struct event head;
    uint32_t reserved;
    struct tally tally;
};
EVENT_SIZE_IS(tally_event, 24);

struct unfinished_event {
    struct event head;
    uint32_t label; /* string */
    struct work_event work;
};
EVENT_SIZE_IS(unfinished_event, 72);

/* The stream's last `count` unfinished events are the work that it has not finished, but for any
 * that is left out up to `folded_through`. */
struct queue_event {
    struct event head;
    uint32_t stream;
    uint64_t count;
    uint64_t marker, finished, folded_through;
};
EVENT_SIZE_IS(queue_event, 40);

enum printf_flag {
    PRINTF_UNMEASURED = 1,
    PRINTF_LOSS_INEXACT = 2,
};

struct printf_totals_event {
    struct event head;
    uint32_t flags;
    uint64_t written, peak, lost, lines, text_bytes;
};
EVENT_SIZE_IS(printf_totals_event, 48);

struct hung_event {
    struct event head;
    uint32_t reserved;
    uint64_t through; /* the last work before a stall, if nothing has finished since; else 0 */
};
EVENT_SIZE_IS(hung_event, 16);
