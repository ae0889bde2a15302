#include "diagnose/finding.h"

#include <stdarg.h>

void finding_note(struct finding *finding, uint32_t stack, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *message = alloc_format_list(format, arguments);
    va_end(arguments);
    ARRAY_APPEND(&finding->notes, (struct note){message, stack});
}

void finding_add_launch(struct finding *finding, const struct work_event *work, uint32_t label)
{
    ARRAY_APPEND(&finding->launches, (struct suspect){.work = *work, .label = label});
}

void suspect_free(struct suspect *suspect)
{
    FOR_EACH (argument, &suspect->arguments) {
        free(argument->type);
        free(argument->value);
    }
    ARRAY_FREE(&suspect->arguments);
}

void finding_free(struct finding *finding)
{
    FOR_EACH (suspect, &finding->launches)
        suspect_free(suspect);
    FOR_EACH (note, &finding->notes)
        free(note->message);
    ARRAY_FREE(&finding->launches);
    ARRAY_FREE(&finding->notes);
    free(finding->cause);
    free(finding->message);
    free(finding->help);
    free(finding->noticed.message);
    free(finding);
}
