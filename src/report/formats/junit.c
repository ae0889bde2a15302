/* JUnit XML: a test suite for each program and rank, and a test case for each label. CI follows a
 * test by its name, so names hold nothing that changes between runs, and none comes twice. */
#include "present/finding_text.h"
#include "report/formats/markup.h"
#include "report/report.h"

struct test_case {
    const char *name;
    uint64_t duration;
    const struct finding *first_failure;
    struct text failures, warnings;
};

struct suite {
    char *name;
    const char *program;
    struct map cases; /* name -> struct test_case */
    size_t failures;
};

static void write_attribute(FILE *out, const char *name, const char *value)
{
    struct text printable = {0};
    text_add_printable(&printable, value);
    fprintf(out, " %s=\"", name);
    markup_write(out, text_string(&printable));
    fputc('"', out);
    text_free(&printable);
}

static struct test_case *case_for(struct suite *suite, const struct process *process,
                                  uint32_t label)
{
    const char *name = label ? catalog_string(process->view.catalog, label) : suite->program;
    struct test_case *test = map_insert(&suite->cases, name, strlen(name), sizeof *test);
    test->name = name;
    return test;
}

static void add_labels(struct suite *suite, const struct process *process)
{
    const struct diagnosis *diagnosis = &process->diagnosis;
    struct text_event current = {0};
    FOR_EACH (label, &diagnosis->labels) {
        if (current.text)
            case_for(suite, process, current.text)->duration += label->time - current.time;
        current = *label;
    }
    if (current.text || !diagnosis->labels.count)
        case_for(suite, process, current.text)->duration += diagnosis->time - current.time;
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
        struct test_case *test = case_for(suite, process, finding->label);
        bool fails = severity_fails(finding->severity, report->options);
        if (fails && !test->first_failure) {
            test->first_failure = finding;
            suite->failures++;
        }
        struct text *out = fails ? &test->failures : &test->warnings;
        finding_headline(out, &plain, finding);
        if (plain.catalog->process.pid) {
            text_add(out, "  in ");
            describe_process(out, plain.catalog);
            text_add(out, "\n");
        }
        finding_details(out, &plain, finding);
    }
}

static void add_process(struct map *suites, struct report *report, const struct process *process)
{
    const struct catalog *catalog = process->view.catalog;
    const char *program = catalog->command.count
                              ? file_name_of(catalog_string(catalog, catalog->command.items[0]))
                              : "launchtrace";
    char *name = catalog->process.rank >= 0
                     ? alloc_format("%s, rank %d", program, catalog->process.rank)
                     : alloc_string(program);
    struct suite *suite = map_insert(suites, name, strlen(name), sizeof *suite);
    free(suite->name);
    suite->name = name;
    suite->program = program;
    add_labels(suite, process);
    add_findings(suite, report, process);
}

static void write_case(FILE *out, const struct suite *suite, struct test_case *test)
{
    fputs("    <testcase", out);
    write_attribute(out, "classname", suite->name);
    write_attribute(out, "name", test->name);
    fprintf(out, " time=\"%.3f\">\n", (double)test->duration / 1e9);
    if (test->first_failure) {
        fputs("      <failure", out);
        write_attribute(out, "type", KINDS[test->first_failure->kind].name);
        write_attribute(out, "message", test->first_failure->message);
        fputc('>', out);
        markup_write(out, text_string(&test->failures));
        fputs("</failure>\n", out);
    }
    if (test->warnings.length) {
        fputs("      <system-out>", out);
        markup_write(out, test->warnings.bytes);
        fputs("</system-out>\n", out);
    }
    fputs("    </testcase>\n", out);
    text_free(&test->failures);
    text_free(&test->warnings);
}

static void write_suite(FILE *out, struct suite *suite)
{
    fputs("  <testsuite", out);
    write_attribute(out, "name", suite->name);
    fprintf(out, " tests=\"%zu\" failures=\"%zu\" errors=\"0\" skipped=\"0\">\n",
            map_count(&suite->cases), suite->failures);
    MAP_FOR_EACH (struct test_case, test, &suite->cases)
        write_case(out, suite, test);
    fputs("  </testsuite>\n", out);
    map_clear(&suite->cases);
    free(suite->name);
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
    struct map suites = {0};
    FOR_EACH (process, &report->processes)
        add_process(&suites, report, *process);
    if (report->whole_run.diagnosis.findings.count)
        add_process(&suites, report, &report->whole_run);
    MAP_FOR_EACH (struct suite, suite, &suites)
        write_suite(report->out, suite);
    map_clear(&suites);
    if (report->program_status)
        write_failed_command(report->out, report->program_status);
    fputs("</testsuites>\n", report->out);
}

const struct format_writer JUNIT_WRITER = {.end = write_junit};
