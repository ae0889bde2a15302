/* stale-error, and whether the program read the error of a rejected launch. */
#include "diagnose/rules/rules.h"

#include <string.h>

struct unread_error {
    int error;
    uint32_t stack;
    struct finding *rejection;
};

static const char WAS_READ[] = "the program read this error here";
static const char NEVER_READ[] = "the program never read this error with cudaGetLastError";

static void note_once(struct finding *rejection, const char *message, uint32_t stack)
{
    FOR_EACH (note, &rejection->notes)
        if (strcmp(note->message, WAS_READ) == 0 || strcmp(note->message, NEVER_READ) == 0)
            return;
    finding_note(rejection, stack, "%s", message);
}

void expect_error_read(struct diagnosis *diagnosis, struct origin origin, int error,
                       struct finding *rejection)
{
    *MAP_INSERT(&diagnosis->unread_errors, origin.thread, struct unread_error) =
        (struct unread_error){error, origin.stack, rejection};
    if (rejection)
        rejection->error_is_readable = true;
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
    struct unread_error *unread = MAP_FIND(&diagnosis->unread_errors, read->origin.thread);
    if (!unread || unread->error != read->error)
        return;
    diagnosis->time = read->origin.time;
    if (unread->rejection)
        note_once(unread->rejection, WAS_READ, read->origin.stack);
    if (read->later_stack) {
        struct finding *finding = raise_finding(diagnosis, FINDING_STALE_ERROR, read->error,
                                                "%u %u", unread->stack, read->origin.stack);
        if (!finding->message)
            describe(&diagnosis->catalog, finding, read, unread->stack);
    }
    map_remove(&diagnosis->unread_errors, unread);
}

void note_unread_errors(struct diagnosis *diagnosis)
{
    FOR_EACH (finding, &diagnosis->findings)
        if ((*finding)->error_is_readable && diagnosis->complete)
            note_once(*finding, NEVER_READ, 0);
}
