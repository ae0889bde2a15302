#include "base/array.h"
#include "cli/commands.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

/* clang-format off */
const struct command COMMANDS[] = {
    {"run", command_run, " [OPTIONS] -- PROGRAM [ARGS]",
     "Trace a command and all its children, and fail on findings.", FOR_RUN,
     "The exit status is the command's own if it failed, else error-exitcode for findings,\n"
     "else 0. 2 means a wrong option or file, and the command is then not started.\n\n"
     "  launchtrace run -- python train.py\n"
     "  launchtrace run --check all -- ./app\n"
     "  launchtrace run --output report.html --output junit.xml -- ctest\n"},
    {"report", command_report, " [OPTIONS] TRACE_OR_FOLDER...",
     "Read stored traces. It needs no GPU.", FOR_REPORT,
     "`run --dir FOLDER` and LAUNCHTRACE_DIR store them. The exit status is 2 if a trace is\n"
     "missing or damaged, else error-exitcode for findings, else 0.\n\n"
     "  launchtrace report traces\n"
     "  launchtrace report --last 20 --process 3 traces\n"
     "  launchtrace report --output report.html traces\n"},
    {"doctor", command_doctor, "", "Check the driver, the GPUs and CUPTI.", 0,
     "It also checks the installation and the LAUNCHTRACE_ variables, and launches an\n"
     "empty kernel. The exit status is 1 if it finds a problem.\n"},
    {"explain", command_explain, " [KIND]", "Say what a kind of finding means.", 0,
     "KIND is the word in a finding's brackets. Without one, it lists them all.\n\n"
     "  launchtrace explain kernel-fault\n"},
    {"suppressions", command_suppressions, "", "List the built-in suppressions.", 0,
     "They are in the format of a suppressions file. --builtin-suppressions=off turns them\n"
     "off, and `run --gen-suppressions` writes entries for your own findings.\n"},
    {"reference", command_reference, " options|findings|man", "Print a reference page.", 0,
     "options and findings are Markdown, and man is the manual page.\n\n"
     "  launchtrace reference man | man -l -\n"},
    {0},
};
/* clang-format on */

const struct command *command_named(const char *name)
{
    for (const struct command *command = COMMANDS; command->name; command++)
        if (strcmp(name, command->name) == 0)
            return command;
    return NULL;
}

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
    bool asks_for_help = is_help_flag(words[0]) || strcmp(words[0], "help") == 0;
    const struct command *command = command_named(asks_for_help && words[1] ? words[1] : words[0]);
    if (command && words[1] && (asks_for_help || is_help_flag(words[1]))) {
        print_command_help(command);
        return 0;
    }
    if (command)
        return command->run(words + 1);
    if (strcmp(words[0], "--version") == 0) {
        puts("launchtrace " LAUNCHTRACE_VERSION);
        return 0;
    }
    if (asks_for_help) {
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
