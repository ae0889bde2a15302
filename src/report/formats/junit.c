/* JUnit XML: a test suite for each process, and a test case for each label. */
#include "present/finding_text.h"
#include "report/report.h"

struct test_case {
    uint32_t label;
    uint64_t duration;
    const struct finding *first_failure;
    struct text failures, warnings;
};

struct suite {
    struct map cases; /* label -> struct test_case */
    size_t failures;
};

/* The text is already printable, but for the line ends of a finding's details. */
static void write_escaped(FILE *out, const char *text)
{
    for (; *text; text++) {
        if (*text == '&' || *text == '<' || *text == '>' || *text == '"')
            fprintf(out, "&#%d;", *text);
        else
            fputc(*text, out);
    }
}

static void write_attribute(FILE *out, const char *name, const char *value)
{
    struct text printable = {0};
    text_add_printable(&printable, value);
    fprintf(out, " %s=\"", name);
    write_escaped(out, text_string(&printable));
    fputc('"', out);
    text_free(&printable);
}

static struct test_case *case_for(struct suite *suite, uint32_t label)
{
    struct test_case *test = MAP_INSERT(&suite->cases, label, struct test_case);
    test->label = label;
    return test;
}

static void add_labels(struct suite *suite, const struct diagnosis *diagnosis)
{
    struct text_event current = {0};
    FOR_EACH (label, &diagnosis->labels) {
        if (current.text)
            case_for(suite, current.text)->duration += label->time - current.time;
        current = *label;
    }
    if (current.text || !diagnosis->labels.count)
        case_for(suite, current.text)->duration += diagnosis->time - current.time;
}

/* Each process's test fails for its own findings, so these are not folded. */
static void add_findings(struct suite *suite, struct report *report, const struct process *process)
{
    struct view plain = process->view;
    plain.colour = false;
    FOR_EACH (next, &process->diagnosis.findings) {
        const struct finding *finding = *next;
        if (suppressions_match(&report->suppressions, &plain, finding))
            continue;
        struct test_case *test = case_for(suite, finding->label);
        bool fails = severity_fails(finding->severity, report->options);
        if (fails && !test->first_failure) {
            test->first_failure = finding;
            suite->failures++;
        }
        finding_headline(fails ? &test->failures : &test->warnings, &plain, finding);
        finding_details(fails ? &test->failures : &test->warnings, &plain, finding);
    }
}

static void write_case(FILE *out, const struct catalog *catalog, const char *program,
                       struct test_case *test)
{
    fputs("    <testcase", out);
    write_attribute(out, "classname", program);
    write_attribute(out, "name", test->label ? catalog_string(catalog, test->label) : program);
    fprintf(out, " time=\"%.3f\">\n", (double)test->duration / 1e9);
    if (test->first_failure) {
        fputs("      <failure", out);
        write_attribute(out, "type", KINDS[test->first_failure->kind].name);
        write_attribute(out, "message", test->first_failure->message);
        fputc('>', out);
        write_escaped(out, text_string(&test->failures));
        fputs("</failure>\n", out);
    }
    if (test->warnings.length) {
        fputs("      <system-out>", out);
        write_escaped(out, test->warnings.bytes);
        fputs("</system-out>\n", out);
    }
    fputs("    </testcase>\n", out);
    text_free(&test->failures);
    text_free(&test->warnings);
}

static void write_suite(struct report *report, const struct process *process)
{
    const struct catalog *catalog = process->view.catalog;
    const char *program = catalog->command.count
                              ? file_name_of(catalog_string(catalog, catalog->command.items[0]))
                              : "launchtrace";
    struct suite suite = {0};
    add_labels(&suite, &process->diagnosis);
    add_findings(&suite, report, process);

    struct text name = {0};
    text_add(&name, program);
    if (catalog->process.pid) {
        text_add(&name, ", ");
        describe_process(&name, catalog);
    }
    fputs("  <testsuite", report->out);
    write_attribute(report->out, "name", name.bytes);
    fprintf(report->out, " tests=\"%zu\" failures=\"%zu\" errors=\"0\" skipped=\"0\">\n",
            map_count(&suite.cases), suite.failures);
    MAP_FOR_EACH (struct test_case, test, &suite.cases)
        write_case(report->out, catalog, program, test);
    fputs("  </testsuite>\n", report->out);
    map_clear(&suite.cases);
    text_free(&name);
}

/* A crash need not leave a finding, and must not look like a pass. */
static void write_failed_command(FILE *out, int status)
{
    fprintf(out,
            "  <testsuite name=\"command\" tests=\"1\" failures=\"0\" errors=\"1\" skipped=\"0\">\n"
            "    <testcase classname=\"command\" name=\"exit status\">\n"
            "      <error message=\"the command ended with status %d\"/>\n"
            "    </testcase>\n  </testsuite>\n",
            status);
}

static void write_junit(struct report *report)
{
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"launchtrace\">\n",
          report->out);
    FOR_EACH (process, &report->processes)
        write_suite(report, *process);
    if (report->whole_run.diagnosis.findings.count)
        write_suite(report, &report->whole_run);
    if (report->program_status)
        write_failed_command(report->out, report->program_status);
    fputs("</testsuites>\n", report->out);
}

const struct format_writer JUNIT_WRITER = {.end = write_junit};
