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

void finding_add_device_frame(struct finding *finding, const char *function, const char *file,
                              uint32_t line)
{
    ARRAY_APPEND(&finding->device_stack,
                 (struct device_frame){alloc_string(function), alloc_string(file), line});
}

static void suspect_free(struct suspect *suspect)
{
    FOR_EACH (argument, &suspect->arguments) {
        free(argument->type);
        free(argument->value);
        free(argument->as_integer);
    }
    ARRAY_FREE(&suspect->arguments);
}

size_t finding_narrow(struct finding *finding,
                      bool (*keeps)(const struct suspect *suspect, const void *data),
                      const void *data)
{
    size_t before = finding->launches.count, kept = 0;
    bool keeps_some = false;
    for (size_t i = 0; i < before && !keeps_some; i++)
        keeps_some = keeps(&finding->launches.items[i], data);
    if (!keeps_some)
        return 0;
    FOR_EACH (suspect, &finding->launches) {
        if (keeps(suspect, data))
            finding->launches.items[kept++] = *suspect;
        else
            suspect_free(suspect);
    }
    finding->launches.count = kept;
    finding->label = finding->launches.items[0].label;
    return before - kept;
}

void finding_free(struct finding *finding)
{
    FOR_EACH (suspect, &finding->launches)
        suspect_free(suspect);
    FOR_EACH (note, &finding->notes)
        free(note->message);
    FOR_EACH (frame, &finding->device_stack) {
        free(frame->function);
        free(frame->file);
    }
    ARRAY_FREE(&finding->device_stack);
    ARRAY_FREE(&finding->launches);
    ARRAY_FREE(&finding->notes);
    free(finding->cause);
    free(finding->message);
    free(finding->deed);
    free(finding->help);
    free(finding->noticed.message);
    free(finding);
}
