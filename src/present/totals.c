#include "present/totals.h"

void totals_add_process(struct totals *totals, const struct diagnosis *diagnosis)
{
    totals->processes++;
    totals->launches += diagnosis->launches;
    totals->syncs += diagnosis->syncs;
    totals->dropped_events += diagnosis->dropped_events;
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

void totals_summary(struct text *out, const struct totals *totals)
{
    if (totals->printf.written || totals->printf.text_bytes) {
        text_add(out, LOG_PREFIX "in all, ");
        describe_printf(out, &totals->printf, totals->printf_capacity);
        text_add(out, "\n");
    }
    if (totals->dropped_events)
        text_format(out, LOG_PREFIX "%s dropped at trace-limit; the totals still count them\n",
                    counted(totals->dropped_events, "old event was", "old events were").text);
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
