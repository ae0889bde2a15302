/* --help, `explain`, `suppressions`, and the reference pages, all from the tables. */
#include "cli/commands.h"
#include "diagnose/finding.h"
#include "suppress/suppressions.h"

#include <string.h>

enum {
    HELP_WIDTH = 80,
    HELP_INDENT = 6
};

#define TAGLINE "find the CUDA launch that failed silently, and its source line"

static void print_wrapped(FILE *out, const char *text)
{
    size_t column = 0;
    for (; *text; text += strspn(text, " ")) {
        size_t length = strcspn(text, " ");
        if (column && column + 1 + length > HELP_WIDTH) {
            fputc('\n', out);
            column = 0;
        }
        column += (size_t)fprintf(out, "%*s%.*s", column ? 1 : HELP_INDENT, "", (int)length, text);
        text += length;
    }
    fputc('\n', out);
}

static struct phrase flag_form(const struct option_spec *option)
{
    struct phrase form;
    snprintf(form.text, sizeof form.text, option->type == OPTION_SWITCH ? "--%s[=%s]" : "--%s %s",
             option->name, option->values);
    return form;
}

/* "brief; findings for run and report", or for one command just its own. */
static struct phrase defaults_of(const struct option_spec *option, unsigned users)
{
    struct phrase shown = {""};
    if (!option->initial)
        return shown;
    const char *run = option_default(option, FOR_RUN);
    if (users == FOR_RUN || users == FOR_REPORT)
        snprintf(shown.text, sizeof shown.text, "%s",
                 option_default(option, (enum option_user)users));
    else if (run == option->initial)
        snprintf(shown.text, sizeof shown.text, "%s", run);
    else
        snprintf(shown.text, sizeof shown.text, "%s; %s for run%s", option->initial, run,
                 option_default(option, FOR_REPORT) == run ? " and report" : "");
    return shown;
}

static struct phrase users_of(const struct option_spec *option)
{
    struct phrase users;
    snprintf(users.text, sizeof users.text, "%srun%s",
             option->users & FOR_TRACER ? "preload, " : "",
             option->users & FOR_REPORT ? ", report" : "");
    return users;
}

bool is_help_flag(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static void print_options(FILE *out, unsigned users)
{
    if (users)
        fputs("\nOptions. --foo-bar can also be set as LAUNCHTRACE_FOO_BAR.\n\n", out);
    for (const struct option_spec *option = OPTION_TABLE; option->name; option++) {
        if (!(option->users & users))
            continue;
        fprintf(out, "  %s", flag_form(option).text);
        fprintf(out, option->initial ? "   (default: %s)\n" : "\n",
                defaults_of(option, users).text);
        print_wrapped(out, option->help);
    }
}

void print_usage(FILE *out, unsigned users)
{
    fputs("launchtrace: " TAGLINE "\n\n", out);
    for (const struct command *command = COMMANDS; command->name; command++) {
        fprintf(out, "  launchtrace %s%s\n", command->name, command->usage);
        print_wrapped(out, command->purpose);
    }
    fputs("\n`launchtrace COMMAND --help` describes one, with its options.\n", out);
    print_options(out, users);
}

void print_command_help(const struct command *command)
{
    printf("usage: launchtrace %s%s\n\n%s\n\n%s", command->name, command->usage, command->purpose,
           command->details);
    print_options(stdout, command->users);
}

static void print_kind(const char *heading, const struct kind_info *kind)
{
    printf("%s%s\n\n%s\n\n%s", heading, kind->name, kind->summary, kind->explanation);
}

static const char *severity_of(int kind)
{
    return kind == FINDING_API_ERROR ? "by call" : severity_name(KINDS[kind].severity);
}

int command_explain(char **words)
{
    int kind = words[0] ? kind_named(words[0]) : -1;
    if (kind >= 0) {
        print_kind("", &KINDS[kind]);
        return 0;
    }
    bool is_mistake = words[0];
    if (is_mistake)
        complain("'%s' is not a kind of finding. These are:", words[0]);
    for (kind = 0; kind < FINDING_KIND_COUNT; kind++)
        fprintf(is_mistake ? stderr : stdout, "%-17s %-8s %s\n", KINDS[kind].name,
                severity_of(kind), KINDS[kind].summary);
    return is_mistake ? STATUS_TROUBLE : 0;
}

int command_suppressions(char **words)
{
    if (words[0]) {
        complain("`suppressions` takes no arguments: it lists the built-in entries");
        return STATUS_TROUBLE;
    }
    fputs(BUILTIN_SUPPRESSIONS, stdout);
    return 0;
}

static void print_findings_page(void)
{
    puts("| kind | severity | meaning |\n| --- | --- | --- |");
    for (int kind = 0; kind < FINDING_KIND_COUNT; kind++)
        printf("| [`%s`](#%s) | %s | %s |\n", KINDS[kind].name, KINDS[kind].name, severity_of(kind),
               KINDS[kind].summary);
    for (int kind = 0; kind < FINDING_KIND_COUNT; kind++)
        print_kind("\n## ", &KINDS[kind]);
}

static void print_options_page(void)
{
    puts("| option | values | default | for | effect |\n| --- | --- | --- | --- | --- |");
    for (const struct option_spec *option = OPTION_TABLE; option->name; option++) {
        printf("| `%s` | ", option->name);
        for (const char *next = option->values; *next; next++)
            printf(*next == '|' ? ", " : "%c", *next);
        printf(" | %s | %s | %s |\n", option->initial ? defaults_of(option, 0).text : "none",
               users_of(option).text, option->help);
    }
}

static void print_man_item(const char *term, const char *meaning)
{
    fputs(".TP\n.B ", stdout);
    for (; *term; term++)
        printf(*term == '-' ? "\\-" : "%c", *term);
    printf("\n\\&%s\n", meaning);
}

static void print_man_page(void)
{
    puts(".TH LAUNCHTRACE 1 \"\" \"launchtrace " LAUNCHTRACE_VERSION "\"\n"
         ".SH NAME\nlaunchtrace \\- " TAGLINE "\n.SH SYNOPSIS");
    print_man_item("LD_PRELOAD=/path/to/libtrace.so PROGRAM",
                   "Log launches, syncs and findings on stderr.");
    for (const struct command *command = COMMANDS; command->name; command++) {
        char *usage = alloc_format("launchtrace %s%s", command->name, command->usage);
        print_man_item(usage, command->purpose);
        free(usage);
    }
    puts(".SH OPTIONS\nEach \\-\\-foo\\-bar can also be set as the variable LAUNCHTRACE_FOO_BAR.");
    for (const struct option_spec *option = OPTION_TABLE; option->name; option++) {
        print_man_item(flag_form(option).text, option->help);
        printf("For %s.\n", users_of(option).text);
        if (option->initial)
            printf("Default: %s.\n", defaults_of(option, 0).text);
    }
    puts(".SH FINDINGS");
    for (int kind = 0; kind < FINDING_KIND_COUNT; kind++)
        print_man_item(KINDS[kind].name, KINDS[kind].summary);
    puts(".SH EXIT STATUS\n"
         "run gives the program's own status if it failed, and 126 or 127 if it cannot start.\n"
         "Otherwise run and report give error\\-exitcode if there are findings, else 0.\n"
         "2 means a mistake in the command line, or a file that cannot be read or written.\n"
         ".SH SEE ALSO\ncompute\\-sanitizer(1), and the manual in share/doc/launchtrace, which "
         "covers suppressions, report formats and CI.");
}

int command_reference(char **words)
{
    const char *page = words[0] ? words[0] : "";
    if (strcmp(page, "options") == 0) {
        print_options_page();
    } else if (strcmp(page, "findings") == 0) {
        print_findings_page();
    } else if (strcmp(page, "man") == 0) {
        print_man_page();
    } else {
        complain("`reference` takes one of options, findings, man");
        return STATUS_TROUBLE;
    }
    return 0;
}
