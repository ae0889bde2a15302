/* launch-rejected: which limit the launch broke, with both numbers and a value that fits. */
#include "diagnose/rules/rules.h"

enum {
    WARP_SIZE = 32,
    REGISTER_GRANULE = 8, /* a thread's registers are allocated in multiples of this */
    WARP_GRANULE = 4,     /* and the register file is split among this many schedulers */
    PORTABLE_CLUSTER = 8,
    LARGEST_CLUSTER = 16,
    FIRST_WITH_CLUSTERS = 90,
};

struct launch {
    const struct refusal_event *refusal;
    const struct site *site;
    const struct context_event *gpu;
    const struct kernel_limits *kernel;
    struct dim grid, block, cluster;
};

struct verdict {
    struct text why, help;
};

static uint32_t along(struct dim dim, int axis)
{
    return axis == 0 ? dim.x : axis == 1 ? dim.y : dim.z;
}

static uint64_t volume(struct dim dim)
{
    uint64_t product;
    return __builtin_mul_overflow((uint64_t)dim.x * dim.y, dim.z, &product) ? UINT64_MAX : product;
}

static bool has_zero_side(const char *name, struct dim dim, struct verdict *verdict)
{
    for (int axis = 0; axis < 3; axis++) {
        if (along(dim, axis) == 0) {
            text_format(&verdict->why, "%s.%c is 0, and must be at least 1", name, "xyz"[axis]);
            text_add(&verdict->help, "skip the launch when there is no work, and round divisions "
                                     "up: (n + block - 1) / block");
            return true;
        }
    }
    return false;
}

static bool is_empty(const struct launch *launch, struct verdict *verdict)
{
    return has_zero_side("grid", launch->grid, verdict) ||
           has_zero_side("block", launch->block, verdict);
}

static int side_over_limit(const char *name, struct dim dim, struct dim limit,
                           struct verdict *verdict)
{
    for (int axis = 0; axis < 3; axis++) {
        if (along(limit, axis) && along(dim, axis) > along(limit, axis)) {
            text_format(&verdict->why, "%s.%c is %s, and this GPU allows %s", name, "xyz"[axis],
                        grouped(along(dim, axis)).text, grouped(along(limit, axis)).text);
            text_format(&verdict->help, "keep %s.%c at %s or less", name, "xyz"[axis],
                        grouped(along(limit, axis)).text);
            if (along(dim, axis) > INT32_MAX)
                text_format(&verdict->help, "; as an int the value is %d",
                            (int32_t)along(dim, axis));
            return axis;
        }
    }
    return -1;
}

static bool grid_side_is_too_long(const struct launch *launch, struct verdict *verdict)
{
    int axis = side_over_limit("grid", launch->grid, launch->gpu->max_grid, verdict);
    if (axis > 0 && along(launch->grid, axis) <= launch->gpu->max_grid.x)
        text_format(&verdict->help, ", or move that dimension to grid.x, which allows %s",
                    grouped(launch->gpu->max_grid.x).text);
    return axis >= 0;
}

static bool block_side_is_too_long(const struct launch *launch, struct verdict *verdict)
{
    return side_over_limit("block", launch->block, launch->gpu->max_block, verdict) >= 0;
}

static void suggest_block(const struct launch *launch, uint32_t limit, struct verdict *verdict)
{
    text_format(&verdict->help, "use at most %s threads a block", grouped(limit).text);
    if (volume(launch->block) == launch->block.x && limit && launch->block.x <= INT32_MAX) {
        uint64_t threads = (uint64_t)launch->grid.x * launch->block.x;
        text_format(&verdict->help, ": grid.x = %s with block.x = %s covers the same threads",
                    grouped((threads + limit - 1) / limit).text, grouped(limit).text);
    }
}

static bool block_is_too_large(const struct launch *launch, struct verdict *verdict)
{
    uint32_t limit = launch->gpu->max_threads_per_block;
    if (!limit || volume(launch->block) <= limit)
        return false;
    text_format(&verdict->why, "its block has %s threads, and this GPU allows %s",
                grouped(volume(launch->block)).text, grouped(limit).text);
    bool kernel_is_stricter =
        launch->kernel->max_threads > 0 && (uint32_t)launch->kernel->max_threads < limit;
    suggest_block(launch, kernel_is_stricter ? (uint32_t)launch->kernel->max_threads : limit,
                  verdict);
    return true;
}

static uint64_t round_up(uint64_t value, uint64_t step)
{
    return (value + step - 1) / step * step;
}

static bool exceeds_kernel_threads(const struct launch *launch)
{
    return launch->kernel->max_threads > 0 &&
           volume(launch->block) > (uint64_t)launch->kernel->max_threads;
}

static bool needs_too_many_registers(const struct launch *launch, struct verdict *verdict)
{
    if (!exceeds_kernel_threads(launch) || launch->kernel->registers <= 0 ||
        launch->refusal->error != ERROR_OUT_OF_RESOURCES)
        return false;
    uint64_t threads = volume(launch->block), each = (uint64_t)launch->kernel->registers;
    uint64_t needed =
        round_up(threads, (uint64_t)WARP_SIZE * WARP_GRANULE) * round_up(each, REGISTER_GRANULE);
    if (needed <= launch->gpu->registers_per_block)
        return false;
    text_format(&verdict->why,
                "%s threads at %s registers each need %s registers%s, and a block has %s",
                grouped(threads).text, grouped(each).text, grouped(needed).text,
                needed == threads * each ? "" : " after rounding up",
                grouped(launch->gpu->registers_per_block).text);
    suggest_block(launch, (uint32_t)launch->kernel->max_threads, verdict);
    text_format(&verdict->help, "; or declare the kernel __launch_bounds__(%u)", (unsigned)threads);
    return true;
}

static bool exceeds_launch_bounds(const struct launch *launch, struct verdict *verdict)
{
    if (!exceeds_kernel_threads(launch))
        return false;
    text_format(&verdict->why, "its block has %s threads, and its __launch_bounds__ allow %s",
                grouped(volume(launch->block)).text,
                grouped((uint64_t)launch->kernel->max_threads).text);
    suggest_block(launch, (uint32_t)launch->kernel->max_threads, verdict);
    text_add(&verdict->help, "; or raise the bound");
    return true;
}

static bool needs_more_shared_than_the_gpu_has(const struct launch *launch, struct verdict *verdict)
{
    uint64_t dynamic = launch->refusal->shared_bytes, limit = launch->gpu->shared_opt_in;
    uint64_t fixed =
        launch->kernel->static_shared > 0 ? (uint64_t)launch->kernel->static_shared : 0;
    if (limit <= fixed || dynamic <= limit - fixed)
        return false;
    text_format(&verdict->why, "it needs %s bytes of dynamic shared memory", grouped(dynamic).text);
    if (fixed)
        text_format(&verdict->why, " beside %s static", grouped(fixed).text);
    text_format(&verdict->why, ", and this GPU allows a block %s", grouped(limit).text);
    text_format(
        &verdict->help,
        "ask for at most %s dynamic bytes; above %s in all, opt in with cudaFuncSetAttribute",
        grouped(limit - fixed).text, grouped(launch->gpu->shared_per_block).text);
    return true;
}

static bool needs_shared_opt_in(const struct launch *launch, struct verdict *verdict)
{
    uint64_t dynamic = launch->refusal->shared_bytes;
    const struct kernel_limits *kernel = launch->kernel;
    if (kernel->max_dynamic_shared < 0 || dynamic <= (uint64_t)kernel->max_dynamic_shared)
        return false;
    text_format(&verdict->why, "it needs %s bytes of dynamic shared memory, and its limit is %s",
                grouped(dynamic).text, grouped((uint64_t)kernel->max_dynamic_shared).text);
    if (kernel->static_shared > 0)
        text_format(&verdict->why, " beside its %s static bytes",
                    grouped((uint64_t)kernel->static_shared).text);
    text_format(&verdict->help,
                "opt in before the launch: cudaFuncSetAttribute(kernel, "
                "cudaFuncAttributeMaxDynamicSharedMemorySize, %llu)",
                (unsigned long long)dynamic);
    return true;
}

static bool gpu_has_no_clusters(const struct launch *launch, struct verdict *verdict)
{
    uint32_t architecture = launch->gpu->architecture;
    if (volume(launch->cluster) <= 1 || !architecture || architecture >= FIRST_WITH_CLUSTERS)
        return false;
    text_format(&verdict->why, "clusters need sm_%d, and this GPU is sm_%u", FIRST_WITH_CLUSTERS,
                architecture);
    text_add(&verdict->help, "launch without a cluster dimension");
    return true;
}

static bool cluster_is_not_the_compiled_one(const struct launch *launch, struct verdict *verdict)
{
    struct dim given = launch->cluster, compiled = launch->kernel->compiled_cluster;
    if (!volume(compiled) || dims_are_equal(given, compiled))
        return false;
    text_format(&verdict->why, "its cluster is (%u,%u,%u), and its __cluster_dims__ are (%u,%u,%u)",
                given.x, given.y, given.z, compiled.x, compiled.y, compiled.z);
    text_format(&verdict->help, "launch with the cluster (%u,%u,%u)", compiled.x, compiled.y,
                compiled.z);
    return true;
}

static bool cluster_is_missing(const struct launch *launch, struct verdict *verdict)
{
    if (launch->kernel->needs_cluster <= 0 || volume(launch->cluster))
        return false;
    text_add(&verdict->why, "it must be launched with a cluster dimension, and has none");
    text_add(&verdict->help, "pass cudaLaunchAttributeClusterDimension to cudaLaunchKernelEx");
    return true;
}

static bool cluster_does_not_divide_grid(const struct launch *launch, struct verdict *verdict)
{
    for (int axis = 0; axis < 3; axis++) {
        uint32_t grid = along(launch->grid, axis), cluster = along(launch->cluster, axis);
        if (cluster && grid % cluster) {
            text_format(&verdict->why, "grid.%c is %s, which is not a multiple of cluster.%c, %u",
                        "xyz"[axis], grouped(grid).text, "xyz"[axis], cluster);
            text_format(&verdict->help, "round grid.%c up to %s", "xyz"[axis],
                        grouped(round_up(grid, cluster)).text);
            return true;
        }
    }
    return false;
}

static bool cluster_is_too_large(const struct launch *launch, struct verdict *verdict)
{
    uint64_t blocks = volume(launch->cluster);
    bool opted_in = launch->kernel->large_clusters_allowed > 0;
    int limit = opted_in ? LARGEST_CLUSTER : PORTABLE_CLUSTER;
    if (blocks <= (uint64_t)limit || launch->kernel->large_clusters_allowed == UNKNOWN)
        return false;
    text_format(&verdict->why, "its cluster has %s blocks, and the limit is %d",
                grouped(blocks).text, limit);
    text_format(&verdict->help, "use at most %d blocks a cluster", limit);
    if (blocks <= LARGEST_CLUSTER)
        text_add(&verdict->help, ", or set cudaFuncAttributeNonPortableClusterSizeAllowed");
    return true;
}

static bool grid_cannot_be_resident(const struct launch *launch, struct verdict *verdict)
{
    int32_t each = launch->kernel->blocks_per_multiprocessor;
    uint64_t resident = (uint64_t)each * launch->gpu->multiprocessors;
    if (!(launch->site->flags & SITE_COOPERATIVE) || each <= 0 || !resident ||
        volume(launch->grid) <= resident)
        return false;
    text_format(&verdict->why,
                "a cooperative launch needs all its %s blocks resident at once, and %s fit (%d on "
                "each of %u multiprocessors)",
                grouped(volume(launch->grid)).text, grouped(resident).text, each,
                launch->gpu->multiprocessors);
    text_format(&verdict->help, "launch at most %s blocks, and let each loop over its share",
                grouped(resident).text);
    return true;
}

static bool for_no_known_limit(const struct launch *launch, struct verdict *verdict)
{
    if (!(launch->site->flags & SITE_NODE_CALL))
        text_add(&verdict->why, "CUDA refused the launch");
    return true;
}

static bool (*const CHECKS[])(const struct launch *, struct verdict *) = {
    is_empty,
    grid_side_is_too_long,
    block_is_too_large,
    block_side_is_too_long,
    needs_too_many_registers,
    exceeds_launch_bounds,
    needs_more_shared_than_the_gpu_has,
    needs_shared_opt_in,
    gpu_has_no_clusters,
    cluster_is_missing,
    cluster_is_not_the_compiled_one,
    cluster_does_not_divide_grid,
    cluster_is_too_large,
    grid_cannot_be_resident,
    for_no_known_limit,
};

static void describe(struct diagnosis *diagnosis, struct finding *finding,
                     const struct launch *launch, struct verdict *verdict)
{
    const struct catalog *catalog = &diagnosis->catalog;
    char *subject = subject_of(catalog, &launch->refusal->launch);
    const char *function = catalog_function(catalog, launch->site->stack),
               *why = text_string(&verdict->why);
    if (!(launch->site->flags & SITE_NODE_CALL))
        finding->message = alloc_format("%s never ran: %s", subject, why);
    else if (launch->site->kind == WORK_LAUNCH)
        finding->message = alloc_format("%s refused a graph node for %s%s%s", function, subject,
                                        *why ? ": " : "", why);
    else
        finding->message = alloc_format("%s refused a graph node", function);
    free(subject);
    finding_add_launch(finding, &launch->refusal->launch, diagnosis->label);

    const struct api_error_event *opt_in =
        MAP_FIND(&diagnosis->refused_opt_ins, launch->site->kernel);
    if (opt_in && launch->refusal->shared_bytes)
        finding_note(finding, opt_in->origin.stack, "its opt-in to %s bytes was refused here",
                     grouped(opt_in->amount).text);
    if (verdict->help.length)
        finding->help = text_take(&verdict->help);
    else if (launch->refusal->reason)
        finding_note(finding, 0, "the driver says: %s",
                     catalog_string(catalog, launch->refusal->reason));
}

void rule_launch_rejected(struct diagnosis *diagnosis, const void *event)
{
    const struct refusal_event *refusal = event;
    if (error_is_missing_image(refusal->error))
        return;
    const struct site *site = catalog_site(&diagnosis->catalog, refusal->launch.site);
    struct launch launch = {
        .refusal = refusal,
        .site = site,
        .gpu = catalog_context_of(&diagnosis->catalog, refusal->launch.stream),
        .kernel = &refusal->limits,
        .grid = refusal->launch.grid,
        .block = site->block,
        .cluster = volume(site->cluster) ? site->cluster : refusal->limits.compiled_cluster,
    };
    struct verdict verdict = {0};
    size_t check = site->kind == WORK_LAUNCH ? 0 : COUNT_OF(CHECKS) - 1;
    while (check < COUNT_OF(CHECKS) && !CHECKS[check](&launch, &verdict))
        check++;

    struct finding *finding = raise_finding(diagnosis, FINDING_LAUNCH_REJECTED, refusal->error,
                                            "%u %u %zu", site->kernel, site->stack, check);
    if (!finding->message)
        describe(diagnosis, finding, &launch, &verdict);
    expect_error_read(diagnosis, refusal, finding);
    text_free(&verdict.why);
    text_free(&verdict.help);
}
