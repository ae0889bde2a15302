/* Any bytes as a trace, through the rules and one of the formats. */
#include "report/report.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static FILE *nowhere;
    if (!nowhere)
        nowhere = fopen("/dev/null", "w");
    if (!size)
        return 0;
    struct options options = options_defaults(FOR_TRACER);
    options.gen_suppressions = true;
    options.last = 2;
    struct report report = {&options, format_writer_for(size / EVENT_WORD % FORMAT_COUNT), nowhere};
    report_begin(&report);
    report_add_trace(&report, "input", fmemopen((void *)data, size, "rb"));
    report_merge(&report);
    if (report.writer->end)
        report.writer->end(&report);
    report_free(&report);
    return 0;
}
