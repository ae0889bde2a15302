#include "tracer/model/recent_launches.h"

static bool same_site(const struct site *a, const struct site *b)
{
    return a->stack == b->stack && a->flags == b->flags && dims_are_equal(a->block, b->block) &&
           dims_are_equal(a->cluster, b->cluster);
}

struct recent_launch *recent_launch_like(struct recent_launches *launches,
                                         const struct details *launch, struct kernel_handle where,
                                         const struct site *asked)
{
    struct recent_launch *recent = &launches->by_stack[asked->stack % RECENT_LAUNCHES];
    uint64_t generation = kernels_generation();
    if (recent->generation != generation || recent->where.handle != where.handle ||
        recent->where.context != where.context || !same_site(&recent->asked, asked) ||
        !dims_are_equal(recent->grid, launch->grid) || recent->shared_bytes != launch->amount)
        *recent = (struct recent_launch){generation, where, *asked, launch->grid, launch->amount};
    return recent;
}
