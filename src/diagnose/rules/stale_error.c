/* stale-error, and whether the program read the error of a rejected launch. */
#include "diagnose/rules/rules.h"

static void say_whether_read(struct finding *rejection, const char *message, uint32_t stack)
{
    FOR_EACH (note, &rejection->notes)
        if (note->kind == NOTE_WHETHER_READ)
            return;
    ARRAY_APPEND(&rejection->notes, (struct note){alloc_string(message), stack, NOTE_WHETHER_READ});
}

void expect_error_read(struct diagnosis *diagnosis, const struct refusal_event *refusal,
                       struct finding *rejection)
{
    diagnosis->latest_failure.stack =
        catalog_site(&diagnosis->catalog, refusal->launch.site)->stack;
    rejection->error_is_readable |= refusal->readable != 0;
}

static void describe(const struct catalog *catalog, struct finding *finding,
                     const struct error_read_event *read, uint32_t failed_stack)
{
    const char *failed = catalog_function(catalog, failed_stack);
    finding->message = alloc_format("%s returned an error left by an earlier %s",
                                    catalog_function(catalog, read->origin.stack), failed);
    finding->noticed = (struct note){alloc_string("read here"), read->origin.stack};
    finding_note(finding, failed_stack, "the error came from this %s", failed);
    finding_note(finding, read->later_stack, "this %s, in between, succeeded",
                 catalog_function(catalog, read->later_stack));
    finding->help = alloc_string("call cudaGetLastError() right after the call that can fail");
}

void rule_stale_error(struct diagnosis *diagnosis, const void *event)
{
    const struct error_read_event *read = event;
    const struct failure *failure = failure_numbered(diagnosis, read->failure);
    if (!failure)
        return;
    diagnosis->time = read->origin.time;
    if (failure->finding && failure->finding->error_is_readable)
        say_whether_read(failure->finding, "the program read this error here", read->origin.stack);
    if (!read->later_stack)
        return;
    struct finding *finding = raise_finding(diagnosis, FINDING_STALE_ERROR, read->error, "%u %u",
                                            failure->stack, read->origin.stack);
    if (!finding->message)
        describe(&diagnosis->catalog, finding, read, failure->stack);
}

void note_unread_errors(struct diagnosis *diagnosis)
{
    FOR_EACH (finding, &diagnosis->findings)
        if ((*finding)->error_is_readable && diagnosis->complete)
            say_whether_read(*finding, "the program never read this error with cudaGetLastError",
                             0);
}
