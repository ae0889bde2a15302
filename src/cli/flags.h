/* Options from the environment and then the command line. */
#pragma once

#include "base/array.h"
#include "cli/output.h"
#include "options/options.h"

struct flag {
    const struct option_spec *option;
    const char *value;
};

struct command_line {
    struct options options;
    ARRAY(struct flag) flags;
    struct outputs outputs;
    bool format_is_pending; /* no output has taken options.format yet */
    ARRAY(char *) operands; /* ends with a null, which is not counted */
};

enum parse_result {
    PARSED,
    HELP_WAS_SHOWN,
    REFUSED
};

/* `line` starts zeroed. For `run`, the first operand ends the flags. */
enum parse_result parse_command_line(struct command_line *line, char **words,
                                     enum option_user user);
void command_line_free(struct command_line *line);
