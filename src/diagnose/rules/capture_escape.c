/* capture-escape: a launch that the graph being captured will not contain. */
#include "diagnose/rules/rules.h"

void rule_capture_escape(struct diagnosis *diagnosis, const void *event)
{
    const struct capture_escape_event *escape = event;
    diagnosis->time = escape->launch.time;
    struct finding *finding =
        raise_finding(diagnosis, FINDING_CAPTURE_ESCAPE, 0, "%u", escape->launch.site);
    if (finding->message)
        return;
    char *subject = subject_of(&diagnosis->catalog, &escape->launch);
    finding->message = alloc_format(
        "%s ran at once, outside the graph that its thread was capturing, so replays will skip it",
        subject);
    free(subject);
    finding_add_launch(finding, &escape->launch, diagnosis->label);
    finding_note(finding, escape->capture_stack, "the capture began here, on another stream");
    finding->help = alloc_string("launch it on the capturing stream");
}
