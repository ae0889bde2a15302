#include "present/analyst.h"

void analyst_tell_new_findings(struct analyst *analyst)
{
    while (analyst->findings_told < analyst->diagnosis->findings.count)
        analyst->on_finding(analyst, analyst->findings_told++);
}

bool analyst_feed(struct analyst *analyst, const struct event *event)
{
    if (!diagnosis_feed(analyst->diagnosis, event))
        return false;
    struct text line = {0};
    log_feed(&analyst->log, analyst->view, analyst->diagnosis, event, &line);
    if (line.bytes) {
        analyst->on_line(analyst, line.bytes);
        text_free(&line);
    }
    analyst_tell_new_findings(analyst);
    return true;
}
