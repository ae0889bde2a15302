#include "trace/printf_figures.h"

static uint64_t excess(uint64_t amount, uint64_t limit)
{
    return amount > limit ? amount - limit : 0;
}

void printf_figures_add(struct printf_figures *sum, struct printf_figures more)
{
    sum->written += more.written;
    sum->peak = more.peak > sum->peak ? more.peak : sum->peak;
    sum->lost += more.lost;
    sum->lines += more.lines;
    sum->text_bytes += more.text_bytes;
    sum->unmeasured |= more.unmeasured;
    sum->loss_inexact |= more.loss_inexact;
}

struct printf_figures printf_figures_of_drain(const struct printf_drain_event *drain)
{
    return (struct printf_figures){.written = drain->written,
                                   .peak = drain->peak,
                                   .lost = drain->lost,
                                   .loss_inexact = drain->loss_is_inexact};
}

struct printf_figures printf_figures_of_output(const struct printed_event *printed)
{
    return (struct printf_figures){.lines = printed->lines,
                                   .text_bytes = printed->text_bytes,
                                   .unmeasured = !printed->measured};
}

/* The driver reads the counter just before we do, and kernels may write on while it prints. So its
 * position lies between our two readings, and only a loss that holds for both is certain. */
void printf_measure(struct printf_position *position, struct printf_drain_event *drain)
{
    if (!position->capacity || drain->written_before < 0 ||
        drain->written_after < drain->written_before)
        return;
    uint64_t before = (uint64_t)drain->written_before, after = (uint64_t)drain->written_after;
    uint64_t fill = excess(before, position->surely_read), capacity = position->capacity;
    drain->capacity = capacity;
    drain->needed = excess(after, position->surely_read);
    drain->written = excess(after, position->at_most_read);
    drain->peak = fill < capacity ? fill : capacity;
    drain->lost = excess(excess(before, position->at_most_read), capacity);
    drain->loss_is_inexact = excess(drain->needed, capacity) > drain->lost;
    position->at_most_read = after;
    if (!drain->ambiguous)
        position->surely_read = before;
}
