/* The simulated GPU, and what the parts of its driver share. One lock guards it all. */
#pragma once

#include "internal.h"

#include <stdlib.h>
#include <string.h>

#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count;                                                                              \
    }
#define PUSH(list, item)                                                                           \
    ((list).items = grown((void *)(list).items, (list).count, sizeof(__typeof__(*(list).items))),  \
     (list).items[(list).count++] = (item))
#define EACH(item, list)                                                                           \
    for (__typeof__(*(list).items) *item = (list).items;                                           \
         item && item < (list).items + (list).count; item++)

/* Nothing that a handle points to is ever freed, so a stale handle is harmless here. */
void *kept(size_t size);
void *grown(void *items, size_t count, size_t item_size);

/* Work that has been queued. 0 stands for work that has finished. */
typedef size_t ticket;
typedef LIST(ticket) tickets;
typedef LIST(CUgraphNode) node_list;

struct CUctx_st {
    CUdevice device;
    CUcontext parent; /* of a green context */
    bool is_alive;
    unsigned life; /* counts its resets */
    int references;
    CUstream legacy;
    ticket barrier; /* from cuCtxWaitEvent */
    LIST(CUstream) streams;
};

struct capture {
    CUgraph graph;
    CUstream origin;
    bool is_invalid, is_over, is_foreign;
};

struct CUstream_st {
    CUcontext context;
    bool is_blocking;
    unsigned channel, queued;
    ticket last;
    ticket last_work; /* that is no event */
    CUgraphNodeType last_type;
    struct counter **counters;
    unsigned records_used;
    struct capture *capture;
    node_list tails;
};

struct CUevent_st {
    uint64_t words[32], list[8], entry[16]; /* as the real driver's memory has it */
    CUcontext context;
    unsigned life;
    ticket last;
    struct capture *capture;
    node_list tails;
};

struct CUfunc_st {
    char *name;
    unsigned block;
    char stored_parameters[16];
    CUmodule module; /* null unless it came from a file */
    uint64_t unused[8], entry;
};
_Static_assert(offsetof(struct CUfunc_st, entry) == 104, "as in the real driver");

/* What a stream or a graph node does. Copies, memsets and value writes all store a word. */
struct work {
    CUgraphNodeType type;
    CUfunction function;
    unsigned grid, block;
    CUdeviceptr target, source;
    uint32_t value, count;
    size_t size;    /* if not 0, a copy or memset covers this many bytes */
    unsigned width; /* of a memset's value then */
    bool waits_for_value;
    bool overlaps; /* it starts once the kernel before it has, and finishes after it */
    CUhostFn host_function;
    void *host_data;
    CUevent event;
    CUgraph inner;
};

struct CUgraphNode_st {
    struct work work;
    CUgraph graph;
    node_list dependencies;
    CUgraphNode original;
    void *parameters[2];
    bool is_disabled;
    ticket last;
};

struct CUgraph_st {
    node_list nodes;
};

/* ---- gpu.c ---- */

void gpu_lock(void);
CUresult gpu_unlock(CUresult result);

/* Queues the work behind the others, which it takes over. The stream may be null. */
ticket gpu_queue(const struct work *work, tickets after, CUstream stream);
bool gpu_has_started(ticket work);
bool gpu_has_finished(ticket work);

/* These let go of the lock meanwhile. The first returns the context's error, and prints. */
CUresult gpu_wait(ticket work);
void gpu_wait_for_room(CUstream stream);

/* The error of a fault. The second is 0 until a wait has returned it. */
extern int gpu_fault, gpu_noticed_fault;
extern size_t printf_capacity;

/* Leaves the fault with the current context, and lets the others go on. */
CUresult gpu_confine_fault(void);
CUresult gpu_current_error(void);
CUresult gpu_print_assert_again(void);

/* ---- kernel_module.c ---- */

struct fault {
    uint32_t warp_error; /* 0 for a page fault */
    uint32_t access;
    uint64_t address, instruction;
    bool has_page_fault_too;
};

struct control {
    uint32_t client, object, command, flags;
    uint32_t *parameters;
    uint32_t size, status;
};

#define CONTROL 0xc020462aU
#define READ_STATES 0x83de030cU
#define READ_PAGE 0x83de0328U

enum {
    CONTROL_FILE = -100,
    STATES = 100,
    STATE_WORDS = 12
};

void kernel_module_note(struct fault fault);

/* ---- contents.c ---- */

/* For any address that is valid, or the host's. */
void contents_read(void *bytes, CUdeviceptr address, size_t size);
void contents_write(CUdeviceptr address, const void *bytes, size_t size);
void contents_transfer(const struct work *work);

/* ---- event_memory.c ---- */

void event_memory_choose_layout(void);
void event_memory_begin(CUevent event, CUcontext context);
void event_memory_record(CUevent event, CUstream stream);
void event_memory_forget(CUevent event);
void event_memory_update(void);
void event_memory_freeze(void);
void event_memory_stream_destroyed(CUstream stream);

/* ---- The driver ---- */

extern _Atomic bool has_launched;
bool is_forked(void);
void notify_resource(CUpti_CallbackId id, CUcontext context, void *details);
CUcontext current_context(void);
ticket all_work_of(CUcontext context);
bool address_is_valid(CUdeviceptr address);
bool address_is_on_device(CUdeviceptr address);

/* Null for an address that has no memory behind it here. */
uint32_t *word_at(CUdeviceptr address);

CUstream stream_of(CUstream handle);
ticket enqueue(CUstream stream, const struct work *work, tickets after);
CUresult submit(CUstream handle, struct work work);
CUresult submit_and_wait(struct work work);

/* Fails, and breaks them, if captures forbid the call. Null stands for a call that only a thread in
 * relaxed mode may make. */
CUresult check_captures(CUcontext context);
void end_captures_in(CUcontext context);

CUresult kernel_work(CUfunction function, unsigned grid, unsigned block, void **parameters,
                     struct work *work);
CUgraphNode add_node(CUgraph graph, const struct work *work, const CUgraphNode *after,
                     size_t count);

/* The body of a driver call: the callbacks come outside the lock. */
#define LOCKED(result)                                                                             \
    (is_forked() ? CUDA_ERROR_NOT_INITIALIZED : (gpu_lock(), gpu_unlock((CUresult)(result))))
#define DRIVER(name, result, ...)                                                                  \
    TRACED(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##name, NULL,                       \
           (&(name##_params){__VA_ARGS__}), LOCKED(result))
#define SET(place, value) (*(place) = (value), CUDA_SUCCESS)
