#include "tracer/checks/allocators.h"

#include "options/exemptions.h"
#include "protocol/pools.h"
#include "tracer/guard/guard.h"
#include "tracer/host/unwinder.h"
#include "tracer/journal/definitions.h"
#include "tracer/stacks/modules.h"

#include <fnmatch.h>
#include <stdatomic.h>

/* These share their own buffers with other processes and with network cards. */
static const char *const COMMUNICATORS[] = {"libnccl*", "libnvshmem*", "libuc[cpt]*"};

static struct pool {
    const char *path_part;
    const char *while_on, *while_off;
    bool is_off;
    _Atomic bool was_seen;
} torch =
    {"/libc10_cuda.",
     "PyTorch's pool is on, so the checks see its blocks and not its tensors; " TORCH_POOL_VARIABLE
     "=" TORCH_POOL_OFF " turns it off",
     "PyTorch's pool is off, so that the checks see each tensor; " TORCH_POOL_VARIABLE
     "=0 keeps it on"},
  jax = {"/xla_cuda_plugin.",
         "JAX's pool is on, so the checks see its blocks and not its arrays; " JAX_POOL_VARIABLE
         "=" JAX_POOL_OFF " turns it off"},
  cupy = {"/cupy", "CuPy's pool hides its arrays from the checks, unless the program calls "
                   "cupy.cuda.set_allocator(None)"},
  *const POOLS[] = {&torch, &jax, &cupy};

static struct exemptions exemptions;
static struct id_table callers GUARDED_BY(modules_lock); /* by stack */

static bool variable_is(const char *name, const char *value)
{
    const char *actual = getenv(name);
    return actual && strcasecmp(actual, value) == 0;
}

void allocators_start(void)
{
    exemptions = exemptions_parse(tracer_options.check_except);
    for (size_t i = 0; i < COUNT_OF(COMMUNICATORS); i++)
        ARRAY_APPEND(&exemptions.list,
                     (struct exemption){.library = alloc_string(COMMUNICATORS[i])});
    torch.is_off = variable_is(TORCH_POOL_VARIABLE, TORCH_POOL_OFF);
    jax.is_off = variable_is(JAX_POOL_VARIABLE, JAX_POOL_OFF);
}

bool size_is_exempt(uint64_t size)
{
    FOR_EACH (exemption, &exemptions.list)
        if (!exemption->library && size >= exemption->smallest && size <= exemption->largest)
            return true;
    return false;
}

static void remark_on(struct pool *pool)
{
    const char *remark = pool->is_off ? pool->while_off : pool->while_on;
    if (remark && !atomic_exchange(&pool->was_seen, true))
        record_text(EVENT_REMARK, remark);
}

void allocators_see_capture(void)
{
    static _Atomic bool has_said;
    if (torch.is_off && torch.was_seen && !atomic_exchange(&has_said, true))
        record_text(EVENT_REMARK,
                    "a graph is captured while PyTorch's pool is off, so its tensors are never "
                    "freed, and the graphs of torch.compile raise an error; " TORCH_POOL_VARIABLE
                    "=0 avoids both");
}

void allocators_see_tensor_refused(void)
{
    static _Atomic bool has_said;
    if (!atomic_exchange(&has_said, true))
        record_text(EVENT_REMARK,
                    "memory ran out while PyTorch's pool is off, so it raises a RuntimeError that "
                    "is not torch.OutOfMemoryError; " TORCH_POOL_VARIABLE "=0 avoids that");
}

/* 0 for a library that says nothing of the caller. */
static enum caller caller_in(const char *path)
{
    FOR_EACH (exemption, &exemptions.list)
        if (exemption->library && *path && fnmatch(exemption->library, file_name_of(path), 0) == 0)
            return CALLER_EXEMPT;
    for (size_t i = 0; i < COUNT_OF(POOLS); i++)
        if (strstr(path, POOLS[i]->path_part))
            remark_on(POOLS[i]);
    return torch.is_off && strstr(path, torch.path_part) ? CALLER_TORCH : 0;
}

static enum caller look_at_stack(struct digest key)
{
    void *addresses[MOST_NATIVE_FRAMES];
    loader_walk_begins();
    int depth = UNWIND(addresses, MOST_NATIVE_FRAMES);
    loader_walk_ends();
    enum caller caller = CALLER_PROGRAM;
    lock_take(&modules_lock);
    for (int i = 0; i < depth && caller != CALLER_EXEMPT; i++) {
        enum caller found = caller_in(modules_name_at((uintptr_t)addresses[i]));
        caller = found ? found : caller;
    }
    *id_table_insert(&callers, key) = caller;
    lock_release(&modules_lock);
    return caller;
}

enum caller caller_of(struct thread *thread)
{
    uint32_t stack = thread_origin(thread).stack;
    struct digest key = digest_of(&stack, sizeof stack);
    lock_take(&modules_lock);
    enum caller known = *id_table_insert(&callers, key);
    lock_release(&modules_lock);
    return known ? known : look_at_stack(key);
}
