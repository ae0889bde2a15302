#include "tracer/model/kernels.h"

#include "base/alloc.h"
#include "base/peek.h"
#include "cuda/driver.h"
#include "cuda/undocumented/fault_record.h"
#include "trace/names.h"
#include "trace/signature.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/definitions.h"
#include "tracer/model/code.h"

#include <stdatomic.h>
#include <string.h>

static struct lock lock = LOCK(RANK_OWNER);
static struct {
    struct map by_handle;     /* struct kernel_handle -> const struct known_kernel * */
    struct map distinct;      /* struct known_kernel -> itself */
    struct map ids;           /* name's string and flags -> kernel */
    ARRAY(uint64_t) keys;     /* of their code, by kernel from 1 */
    struct map stored_shapes; /* CUfunction -> struct stored_shape */
} kernels GUARDED_BY(lock);
static _Atomic uint64_t generation; /* of the handles */

struct stored_shape {
    struct dim block;
    uint64_t shared_bytes;
};

static struct kernel_event define(const char *name)
{
    uint64_t key = code_key(name);
    struct kernel_event event = {EVENT_HEAD(EVENT_KERNEL, kernel_event), .flags = code_flags(key)};
    lock_take(&lock);
    event.name = record_string(name);
    uint32_t *id = MAP_INSERT(&kernels.ids, event, uint32_t);
    event.id = *id ? *id : (uint32_t)map_count(&kernels.ids);
    if (!*id) {
        ARRAY_APPEND(&kernels.keys, key);
        record(&event.head);
    }
    *id = event.id;
    lock_release(&lock);
    return event;
}

uint32_t kernel_named(const char *name)
{
    return name ? define(name).id : 0;
}

void kernels_record_assert_holders(const char *message)
{
    lock_take(&lock);
    uint32_t count = (uint32_t)kernels.keys.count;
    uint64_t *keys = alloc_zeroed((count + 1) * sizeof *keys);
    for (uint32_t i = 0; i < count; i++)
        keys[i] = kernels.keys.items[i];
    lock_release(&lock);

    int32_t *likenesses = alloc_zeroed((count + 1) * sizeof *likenesses);
    struct assertion assertion = assertion_parse(message);
    code_match_assertion(&assertion, keys, count, likenesses);
    likenesses[count] = (int32_t)count;
    for (uint32_t i = 0; i <= count; i++)
        if (likenesses[i])
            record(
                &(struct assert_holder_event){EVENT_HEAD(EVENT_ASSERT_HOLDER, assert_holder_event),
                                              i < count ? i + 1 : 0, likenesses[i]}
                     .head);
    assertion_free(&assertion);
    free(likenesses);
    free(keys);
}

static int32_t attribute(CUfunction function, CUfunction_attribute which)
{
    int value;
    return function && driver.cuFuncGetAttribute(&value, which, function) == CUDA_SUCCESS ? value
                                                                                          : UNKNOWN;
}

/* The driver takes either kind of handle for a launch, but only its own kind elsewhere. */
static bool is_a_function(void *handle)
{
    int threads;
    return driver.cuFuncGetAttribute(&threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, handle) !=
           CUDA_ERROR_INVALID_HANDLE;
}

char *kernel_name(void *handle, const char *symbol)
{
    char *name = peek_name(symbol);
    if (name || !handle)
        return name;
    CUresult result = is_a_function(handle) ? driver.cuFuncGetName(&symbol, handle)
                                            : driver.cuKernelGetName(&symbol, handle);
    return result == CUDA_SUCCESS && symbol ? alloc_string(symbol) : NULL;
}

static uint32_t trait(void *handle, bool function, CUfunction_attribute which)
{
    int value = 0;
    CUdevice device = 0;
    if (function)
        driver.cuFuncGetAttribute(&value, which, handle);
    else if (driver.cuCtxGetDevice(&device) == CUDA_SUCCESS)
        driver.cuKernelGetAttribute(&value, which, handle, device);
    return value > 0 ? (uint32_t)value : 0;
}

static void read_traits(struct known_kernel *kernel, void *handle, bool function)
{
    kernel->cluster =
        (struct dim){trait(handle, function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH),
                     trait(handle, function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT),
                     trait(handle, function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)};
    for (size_t i = 0, offset = 0, size = 0; i < MOST_PARAMETERS; i++) {
        CUresult result = function ? driver.cuFuncGetParamInfo(handle, i, &offset, &size)
                                   : driver.cuKernelGetParamInfo(handle, i, &offset, &size);
        if (result != CUDA_SUCCESS || offset + size > UINT16_MAX)
            return;
        kernel->parameters[kernel->parameter_count++] =
            (struct parameter){(uint16_t)offset, (uint16_t)size};
        if (offset + size > kernel->parameter_bytes)
            kernel->parameter_bytes = (uint32_t)(offset + size);
    }
}

static uint32_t older_architecture_of(void *handle, bool is_function)
{
    uint32_t compiled_for = trait(handle, is_function, CU_FUNC_ATTRIBUTE_PTX_VERSION);
    CUdevice device = 0;
    int major = 0, minor = 0;
    driver.cuCtxGetDevice(&device);
    driver.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    driver.cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
    return (int)compiled_for < 10 * major + minor ? compiled_for : 0;
}

static void read_pointer_uses(struct known_kernel *kernel, const char *name)
{
    char *signature = name_demangled(name);
    for (uint32_t i = 0; i < kernel->parameter_count; i++) {
        char *type = parameter_type(signature, i);
        kernel->uses[i] = type_points_to(type, "volatile") ? POINTER_TO_VOLATILE
                          : type_points_to(type, "const")  ? POINTER_TO_CONST
                          : type_is_pointer(type)          ? POINTER_TO_OTHER
                                                           : POINTER_UNKNOWN;
        free(type);
    }
    free(signature);
}

static void remark_on_launches(const char *name)
{
    static _Atomic bool has_remarked;
    if (atomic_exchange(&has_remarked, true))
        return;
    char *plain = name_without_parameters(name), *shortened = name_shortened(plain);
    char *remark =
        alloc_format("`%s` can launch kernels itself. Launches from the device are not checked, "
                     "so call cudaGetLastError after them in the kernel",
                     shortened);
    record_text(EVENT_REMARK, remark);
    free(remark);
    free(shortened);
    free(plain);
}

/* A dead context answers no question, so this cannot wait for a fault. */
static void place_code(struct kernel_handle where, bool is_function, const char *name, uint32_t id)
{
    CUfunction function = where.handle;
    CUmodule module = NULL;
    if (!is_function && (!where.context || driver.cuKernelGetFunction(&function, where.handle)))
        return;
    driver.cuFuncGetModule(&module, function);
    code_place((struct code_place){code_key(name), function_entry(function), id,
                                   attribute(function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)},
               where.context, module);
}

static const struct known_kernel *learn(struct kernel_handle where, const char *symbol)
{
    struct known_kernel kernel = {0};
    char *name = kernel_name(where.handle, symbol);
    bool is_function = is_a_function(where.handle);
    read_traits(&kernel, where.handle, is_function);
    if (name) {
        struct kernel_event event = define(name);
        kernel.id = event.id;
        kernel.flags = event.flags;
        kernel.communicates = strcasestr(name, "nccl") || strcasestr(name, "nvshmem");
        place_code(where, is_function, name, event.id);
        if ((kernel.flags & KERNEL_IS_EMPTY) && kernel.parameter_count)
            kernel.empty_for = older_architecture_of(where.handle, is_function);
        if (kernel.flags & KERNEL_LAUNCHES)
            remark_on_launches(name);
        if (tracer_options.check)
            read_pointer_uses(&kernel, name);
    }
    lock_take(&lock);
    struct known_kernel *known = MAP_FIND(&kernels.distinct, kernel);
    if (!known)
        *(known = MAP_INSERT(&kernels.distinct, kernel, struct known_kernel)) = kernel;
    *MAP_INSERT(&kernels.by_handle, where, const struct known_kernel *) = known;
    lock_release(&lock);
    free(name);
    return known;
}

static const struct known_kernel *look_up(struct kernel_handle where, const char *symbol)
{
    lock_take(&lock);
    const struct known_kernel **found = MAP_FIND(&kernels.by_handle, where),
                              *known = found ? *found : NULL;
    lock_release(&lock);
    return known ? known : learn(where, symbol);
}

const struct known_kernel *kernel_for(struct kernel_cache *cache, struct kernel_handle where,
                                      const char *symbol)
{
    if (!cache)
        return look_up(where, symbol);
    if (cache->generation != generation) {
        cache->generation = generation;
        map_clear(&cache->by_handle);
    }
    const struct known_kernel **known =
        MAP_INSERT(&cache->by_handle, where, const struct known_kernel *);
    if (!*known)
        *known = look_up(where, symbol);
    return *known;
}

uint64_t kernels_generation(void)
{
    return generation;
}

void kernels_forget_handles(void)
{
    lock_take(&lock);
    map_clear(&kernels.by_handle);
    generation++;
    lock_release(&lock);
}

void kernel_store_shape(const struct details *shape)
{
    lock_take(&lock);
    struct stored_shape *stored =
        MAP_INSERT(&kernels.stored_shapes, shape->handle, struct stored_shape);
    if (shape->block.x)
        stored->block = shape->block;
    else
        stored->shared_bytes = shape->amount;
    lock_release(&lock);
}

void kernel_apply_stored_shape(struct details *launch)
{
    lock_take(&lock);
    const struct stored_shape *shape = MAP_FIND(&kernels.stored_shapes, launch->handle);
    launch->block = shape && shape->block.x ? shape->block : (struct dim){1, 1, 1};
    launch->amount = shape ? shape->shared_bytes : 0;
    lock_release(&lock);
}

static uint32_t size_attribute(CUfunction function, CUfunction_attribute which)
{
    int32_t value = attribute(function, which);
    return value > 0 ? (uint32_t)value : 0;
}

static int32_t resident_blocks(CUfunction function, const struct details *launch)
{
    int blocks;
    uint64_t threads = (uint64_t)launch->block.x * launch->block.y * launch->block.z;
    if (!function || !(launch->flags & SITE_COOPERATIVE) || threads > INT32_MAX ||
        driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function, (int)threads,
                                                           launch->amount))
        return UNKNOWN;
    return blocks;
}

struct kernel_limits kernel_limits(const struct details *launch, bool has_driver_handle)
{
    CUfunction function = has_driver_handle ? launch->handle : NULL;
    if (function && !is_a_function(function) &&
        driver.cuKernelGetFunction(&function, launch->handle))
        function = NULL;
    return (struct kernel_limits){
        .max_threads = attribute(function, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
        .registers = attribute(function, CU_FUNC_ATTRIBUTE_NUM_REGS),
        .static_shared = attribute(function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES),
        .max_dynamic_shared = attribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES),
        .blocks_per_multiprocessor = resident_blocks(function, launch),
        .large_clusters_allowed =
            attribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED),
        .compiled_cluster = {size_attribute(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH),
                             size_attribute(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT),
                             size_attribute(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)},
        .needs_cluster = attribute(function, CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET),
    };
}
