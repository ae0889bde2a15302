/* From a launch's function handle to the kernel's name, traits and parameters. */
#pragma once

#include "tracer/model/call.h"

enum {
    MOST_PARAMETERS = 32
};

struct parameter {
    uint16_t offset, size;
};

struct known_kernel {
    uint32_t id;
    uint32_t flags;     /* enum kernel_flag */
    bool communicates;  /* it may wait for another process's kernel */
    struct dim cluster; /* from __cluster_dims__ */
    uint32_t parameter_count;
    struct parameter parameters[MOST_PARAMETERS];
};

/* `handle` is a CUfunction or a CUkernel that the driver has accepted, and `symbol` is CUPTI's
 * name for it, if any. It needs the lock, lets go of it to ask the driver about a new handle, and
 * its result lasts while the lock is held. */
const struct known_kernel *kernel_for(void *handle, const char *symbol);

/* These need the lock. A null name gives 0. */
uint32_t kernel_named(const char *name);
void kernels_forget_handles(void);

/* The rest take no lock, or their own. */

/* The caller frees the name. Null if it is unknown. */
char *kernel_name(void *handle, const char *symbol);

/* Members that cannot be read are UNKNOWN. `launch` may be one that never reached the driver. */
struct kernel_limits kernel_limits(const struct details *launch, bool has_driver_handle);

/* cuLaunchGrid and its kin take the block and the shared memory from earlier calls. */
void kernel_apply_stored_shape(struct details *launch);

void kernels_module_loaded(const char *cubin, size_t size);

extern const struct handlers UNLOAD_CODE, STORE_SHAPE;
