#include "tracer/model/code.h"

#include "base/id_table.h"
#include "symbols/cubin_lines.h"
#include "trace/events.h"
#include "tracer/guard/locks.h"

enum {
    MOST_STRING_BYTES = 1 << 20, /* of one module, whose tables lie among them */
    MOST_KEPT_BYTES = 64 << 20
};

struct listed_kernel {
    uint64_t key;
    uint32_t flags, symbol, size;
};

struct module {
    CUcontext context;
    CUmodule handle;                     /* null if it is not known */
    ARRAY(struct listed_kernel) kernels; /* by key */
    struct map places;                   /* entry -> struct code_place */
    struct cubin_bytes strings, lines;   /* null bytes if there are none, or no room */
};

struct module_key {
    CUcontext context;
    uint64_t id;
};

static struct lock lock = LOCK(RANK_OWNER);
static struct map modules GUARDED_BY(lock); /* struct module_key -> struct module */
static size_t kept_bytes GUARDED_BY(lock);

static _Thread_local struct {
    struct module_key latest;
    unsigned count;
} own_loads;

uint64_t code_key(const char *name)
{
    return digest_of(name, strlen(name)).low;
}

static int by_key(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static const struct listed_kernel *kernel_in(const struct module *module, uint64_t key)
{
    return bsearch(&key, module->kernels.items, module->kernels.count,
                   sizeof *module->kernels.items, by_key);
}

static void list_kernel(const struct cubin_kernel *kernel, void *module)
{
    ARRAY_APPEND(&((struct module *)module)->kernels,
                 (struct listed_kernel){code_key(kernel->name), kernel->flags, kernel->symbol,
                                        kernel->size});
}

static struct cubin_bytes copy_of(struct cubin_bytes part)
{
    return part.bytes && part.size
               ? (struct cubin_bytes){memcpy(alloc_resized(NULL, part.size), part.bytes, part.size),
                                      part.size}
               : (struct cubin_bytes){0};
}

static void give_up(struct cubin_bytes *part) NEEDS(lock)
{
    kept_bytes -= part->size;
    free(part->bytes);
    *part = (struct cubin_bytes){0};
}

static void drop(struct module *module) NEEDS(lock)
{
    give_up(&module->strings);
    give_up(&module->lines);
    ARRAY_FREE(&module->kernels);
    map_clear(&module->places);
    map_remove(&modules, module);
}

void code_unloaded(CUcontext context, uint32_t id)
{
    struct module_key key = {context, id};
    lock_take(&lock);
    struct module *module = MAP_FIND(&modules, key);
    if (module)
        drop(module);
    lock_release(&lock);
}

void code_loaded(CUcontext context, uint32_t id, const char *cubin, size_t size)
{
    struct module module = {context};
    struct module_key key = {context, id};
    struct cubin_bytes strings = cubin_read(cubin, size, list_kernel, &module);
    code_unloaded(context, id);
    own_loads.latest = key;
    own_loads.count++;
    if (!module.kernels.count)
        return;
    qsort(module.kernels.items, module.kernels.count, sizeof *module.kernels.items, by_key);
    if (strings.size <= MOST_STRING_BYTES)
        module.strings = copy_of(strings);
    module.lines = cubin_lines_copy(cubin, size);

    lock_take(&lock);
    *MAP_INSERT(&modules, key, struct module) = module;
    kept_bytes += module.strings.size + module.lines.size;
    /* The oldest go first: an autotuner leaves its trials behind. */
    for (struct module *old = map_first(&modules); old && kept_bytes > MOST_KEPT_BYTES;
         old = map_next(old)) {
        give_up(&old->lines);
        give_up(&old->strings);
    }
    lock_release(&lock);
}

void code_context_destroyed(CUcontext context)
{
    lock_take(&lock);
    MAP_FOR_EACH (struct module, module, &modules)
        if (module->context == context)
            drop(module);
    lock_release(&lock);
}

void code_load_begins(void)
{
    own_loads.count = 0;
}

void code_load_ends(CUmodule handle)
{
    lock_take(&lock);
    struct module *module = own_loads.count == 1 ? MAP_FIND(&modules, own_loads.latest) : NULL;
    if (module)
        module->handle = handle;
    lock_release(&lock);
}

uint32_t code_flags(uint64_t key)
{
    uint32_t flags = 0;
    bool has_body = false;
    lock_take(&lock);
    MAP_FOR_EACH (struct module, module, &modules) {
        const struct listed_kernel *kernel = kernel_in(module, key);
        flags |= kernel ? kernel->flags : 0;
        has_body |= kernel && !(kernel->flags & KERNEL_IS_EMPTY);
    }
    lock_release(&lock);
    return has_body ? flags & ~(uint32_t)KERNEL_IS_EMPTY : flags;
}

/* Triton gives one name to many kernels, each in a module of its own. */
static struct module *module_of(uint64_t key, CUcontext context, CUmodule handle) NEEDS(lock)
{
    struct module *found = NULL;
    size_t count = 0;
    MAP_FOR_EACH (struct module, module, &modules) {
        if (!kernel_in(module, key))
            continue;
        if (handle && module->handle == handle)
            return module;
        if ((!handle || !module->handle) && (!context || module->context == context)) {
            found = module;
            count++;
        }
    }
    return count == 1 ? found : NULL;
}

void code_place(struct code_place place, CUcontext context, CUmodule handle)
{
    lock_take(&lock);
    struct module *module = place.entry ? module_of(place.key, context, handle) : NULL;
    if (module)
        *MAP_INSERT(&module->places, place.entry, struct code_place) = place;
    lock_release(&lock);
}

struct code_position code_find(uint64_t instruction)
{
    struct code_position position = {0};
    struct cubin_bytes lines = {0};
    uint32_t symbol = 0, count = 0;
    lock_take(&lock);
    MAP_FOR_EACH (struct module, module, &modules) {
        MAP_FOR_EACH (struct code_place, place, &module->places) {
            const struct listed_kernel *kernel = kernel_in(module, place->key);
            if (instruction - place->entry < kernel->size && !count++) {
                position.place = *place;
                symbol = kernel->symbol;
                lines = copy_of(module->lines);
            }
        }
    }
    lock_release(&lock);
    if (count == 1)
        position.lines = cubin_lines_find(lines, symbol, instruction - position.place.entry);
    free(lines.bytes);
    return count == 1 ? position : (struct code_position){0};
}

static int32_t likeness_of(const struct module *module, const struct assertion *assertion)
{
    const char *parts[] = {assertion->file, assertion->function, assertion->condition};
    int32_t likeness = 1;
    if (!module->strings.bytes)
        return UNKNOWN;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        likeness += *parts[i] && memmem(module->strings.bytes, module->strings.size, parts[i],
                                        strlen(parts[i]) + 1);
    return likeness;
}

void code_match_assertion(const struct assertion *assertion, const uint64_t *keys, size_t count,
                          int32_t *likenesses)
{
    /* As unsigned numbers, UNKNOWN outranks any likeness. */
    struct map best = {0};
    lock_take(&lock);
    MAP_FOR_EACH (struct module, module, &modules) {
        uint32_t likeness = (uint32_t)likeness_of(module, assertion);
        FOR_EACH (kernel, &module->kernels) {
            uint32_t *known = MAP_INSERT(&best, kernel->key, uint32_t);
            if ((kernel->flags & KERNEL_ASSERTS) && likeness > *known)
                *known = likeness;
        }
    }
    lock_release(&lock);
    for (size_t i = 0; i < count; i++) {
        const uint32_t *known = MAP_FIND(&best, keys[i]);
        likenesses[i] = known ? (int32_t)*known : UNKNOWN;
    }
    map_clear(&best);
}
