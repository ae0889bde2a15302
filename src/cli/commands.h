/* The subcommands. Each takes the words after its name, and returns the exit status. */
#pragma once

#include "options/options.h"

#include <stdio.h>

/* For a mistake in the command line, or a failure of launchtrace itself. */
enum {
    STATUS_TROUBLE = 2
};

struct command {
    const char *name;
    int (*run)(char **words);
    const char *usage; /* what follows the name */
    const char *purpose;
    unsigned users;      /* whose options it takes */
    const char *details; /* for its own help */
};

/* Ends with a null name. */
extern const struct command COMMANDS[];

/* Null if there is no such command. */
const struct command *command_named(const char *name);

int command_run(char **words);
int command_report(char **words);
int command_doctor(char **words);
int command_explain(char **words);
int command_suppressions(char **words);
int command_reference(char **words);

bool is_help_flag(const char *word);

/* Lists the options of these users. */
void print_usage(FILE *out, unsigned users);
void print_command_help(const struct command *command);

/* Prints "launchtrace: " and the message, with control characters escaped. */
__attribute__((format(printf, 1, 2))) void complain(const char *format, ...);
