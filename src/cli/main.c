#include "base/array.h"
#include "cli/commands.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

const struct command COMMANDS[] = {
    {"run", command_run, " [OPTIONS] -- PROGRAM [ARGS]",
     "Trace a command and all its children, and fail on findings."},
    {"report", command_report, " [OPTIONS] TRACE_OR_FOLDER...",
     "Read stored traces. It needs no GPU."},
    {"doctor", command_doctor, "", "Check the driver, the GPUs and CUPTI."},
    {"explain", command_explain, " [KIND]", "Say what a kind of finding means."},
    {"suppressions", command_suppressions, "", "List the built-in suppressions."},
    {"reference", command_reference, " options|findings|man", "Print a reference page."},
    {0},
};

void complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *message = alloc_format_list(format, arguments);
    va_end(arguments);
    struct text line = {0};
    text_add_printable(&line, message);
    fprintf(stderr, "launchtrace: %s\n", text_string(&line));
    text_free(&line);
    free(message);
}

static int dispatch(char **words)
{
    for (const struct command *command = COMMANDS; command->name; command++)
        if (strcmp(words[0], command->name) == 0)
            return command->run(words + 1);
    if (strcmp(words[0], "--version") == 0) {
        puts("launchtrace " LAUNCHTRACE_VERSION);
        return 0;
    }
    if (is_help_flag(words[0]) || strcmp(words[0], "help") == 0) {
        print_usage(stdout, FOR_RUN | FOR_REPORT);
        return 0;
    }
    complain("'%s' is not a command; to trace a program, use `launchtrace run -- PROGRAM`, and see "
             "`launchtrace --help` for the rest",
             words[0]);
    return STATUS_TROUBLE;
}

int main(int count, char **words)
{
    if (count < 2) {
        print_usage(stderr, 0);
        return STATUS_TROUBLE;
    }
    int status = dispatch(words + 1);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    complain("cannot write the output: %s", strerror(errno));
    return STATUS_TROUBLE;
}
