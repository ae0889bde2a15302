#include "present/totals.h"

void totals_add_process(struct totals *totals, const struct diagnosis *diagnosis)
{
    totals->processes++;
    totals->launches += diagnosis->launches;
    totals->syncs += diagnosis->syncs;
    totals->dropped_events += diagnosis->dropped_events;
    totals->checks_run |= diagnosis->checks.checks;
    totals->checks_missed |= diagnosis->launches ? ALL_CHECKS & ~diagnosis->checks.checks : 0;
    totals->checked.guarded += diagnosis->checks.counts.guarded;
    totals->checked.padded += diagnosis->checks.counts.padded;
    totals->checked.unchecked += diagnosis->checks.counts.unchecked;
    totals->checked.left_mapped += diagnosis->checks.counts.left_mapped;
    printf_figures_add(&totals->printf, diagnosis->printf.total);
    if (diagnosis->printf.capacity > totals->printf_capacity)
        totals->printf_capacity = diagnosis->printf.capacity;
}

void totals_add_finding(struct totals *totals, const struct finding *finding, bool suppressed)
{
    if (suppressed)
        totals->suppressed++;
    else if (finding->severity == SEVERITY_ERROR)
        totals->errors++;
    else
        totals->warnings++;
}

bool severity_fails(enum severity severity, const struct options *options)
{
    return severity == SEVERITY_ERROR || options->fail_on == FAIL_ON_WARNING;
}

bool totals_fail(const struct totals *totals, const struct options *options)
{
    return totals->errors || (totals->warnings && severity_fails(SEVERITY_WARNING, options));
}

static void add_guards(struct text *out, const struct check_counts *counts)
{
    uint64_t all = counts->guarded + counts->padded + counts->unchecked;
    text_format(out, LOG_PREFIX "check=memory guarded %s of %s", grouped(counts->guarded).text,
                counted(all, "allocation", "allocations").text);
    if (counts->padded)
        text_format(out, "; %s had only pattern bytes", grouped(counts->padded).text);
    if (counts->unchecked)
        text_format(out, "; %s not checked", counted(counts->unchecked, "was", "were").text);
    if (counts->left_mapped)
        text_format(out, "; after %s, only launches' arguments were checked",
                    counted(counts->left_mapped, "free", "frees").text);
    text_add(out, "\n");
}

static void add_missed_checks(struct text *out, uint32_t missed, const char *check_all)
{
    static const char *const MISTAKES[] = {"overruns", "unwritten memory", "stream races"};
    text_add(out, LOG_PREFIX "not checked: ");
    for (size_t i = 0; i < COUNT_OF(MISTAKES); i++)
        if (missed >> i & 1)
            text_format(out, "%s%s", MISTAKES[i], missed >> (i + 1) ? ", " : "");
    text_format(out, "; %s checks them\n", check_all);
}

void totals_summary(struct text *out, const struct totals *totals, const char *check_all)
{
    if (totals->printf.written || totals->printf.text_bytes) {
        text_add(out, LOG_PREFIX "in all, ");
        describe_printf(out, &totals->printf, totals->printf_capacity);
        text_add(out, "\n");
    }
    if (totals->dropped_events)
        text_format(out, LOG_PREFIX "%s dropped at trace-limit; the totals still count them\n",
                    counted(totals->dropped_events, "old event was", "old events were").text);
    if (totals->checks_run & CHECK_MEMORY)
        add_guards(out, &totals->checked);
    if (totals->checks_missed && !totals->errors && !totals->warnings)
        add_missed_checks(out, totals->checks_missed, check_all);
    text_add(out, LOG_PREFIX);
    if (totals->processes > 1)
        text_format(out, "%s processes, ", grouped(totals->processes).text);
    text_format(out, "%s, %s, %s, %s", counted(totals->launches, "launch", "launches").text,
                counted(totals->syncs, "sync", "syncs").text,
                counted(totals->errors, "error", "errors").text,
                counted(totals->warnings, "warning", "warnings").text);
    if (totals->suppressed)
        text_format(out, ", %s suppressed", grouped(totals->suppressed).text);
    text_add(out, "\n");
}
