/* From a launch's function handle to the kernel's name, traits and parameters. */
#pragma once

#include "base/map.h"
#include "tracer/model/call.h"

enum {
    MOST_PARAMETERS = 64
};

/* What a parameter's type lets the kernel do. It is only worked out for the checks. */
enum pointer_use {
    POINTER_UNKNOWN,
    POINTER_TO_CONST,
    POINTER_TO_VOLATILE,
    POINTER_TO_OTHER
};

struct parameter {
    uint16_t offset, size;
};

/* It has no padding, so it can be a key. */
struct known_kernel {
    uint32_t id;
    uint32_t flags;        /* enum kernel_flag */
    uint32_t communicates; /* it may wait for another process's kernel */
    struct dim cluster;    /* from __cluster_dims__ */
    uint32_t parameter_count, parameter_bytes;
    uint32_t empty_for; /* if it has parameters and no body, the older architecture of its code */
    struct parameter parameters[MOST_PARAMETERS];
    uint8_t uses[MOST_PARAMETERS]; /* enum pointer_use */
};

/* A thread's own. A zeroed one is empty. */
struct kernel_cache {
    struct map by_handle; /* struct kernel_handle -> const struct known_kernel * */
    uint64_t generation;
};

struct kernel_handle {
    void *handle;      /* a CUfunction or a CUkernel that the driver has accepted */
    CUcontext context; /* the current one, if the kernel has just been launched in it; else null */
};

/* `symbol` is CUPTI's name for it, if any. It asks the driver about a new handle. The result lasts,
 * and the cache may be null. */
const struct known_kernel *kernel_for(struct kernel_cache *cache, struct kernel_handle where,
                                      const char *symbol);

/* A null name gives 0. */
uint32_t kernel_named(const char *name);

/* The driver may give an unloaded kernel's handle to another. */
void kernels_forget_handles(void);

/* It changes with each call of that. */
uint64_t kernels_generation(void);

/* The caller frees the name. Null if it is unknown. */
char *kernel_name(void *handle, const char *symbol);

/* Members that cannot be read are UNKNOWN. `launch` may be one that never reached the driver. */
struct kernel_limits kernel_limits(const struct details *launch, bool has_driver_handle);

/* cuLaunchGrid and its kin take the block and the shared memory from earlier calls. */
void kernel_store_shape(const struct details *shape);
void kernel_apply_stored_shape(struct details *launch);

/* Takes the line that the driver printed. */
void kernels_record_assert_holders(const char *message);
