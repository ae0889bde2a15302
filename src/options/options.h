/* Every option, defined once. Its flag, its variable, --help and the reference page all come
 * from the table. */
#pragma once

#include "base/text.h"
#include "options/formats.h"

#include <stdbool.h>
#include <stdint.h>

/* Each enum follows the order of its option's choices in the table. */
enum log_level {
    LOG_BRIEF,
    LOG_ALL,
    LOG_FINDINGS
};
enum fail_on {
    FAIL_ON_ERROR,
    FAIL_ON_WARNING
};
enum marker_mode {
    MARKERS_LAUNCHES,
    MARKERS_ALL,
    MARKERS_OFF,
    MARKERS_SPARSE
};
enum marker_method {
    METHOD_AUTO,
    METHOD_EVENT,
    METHOD_WRITE
};
enum on_hang {
    ON_HANG_REPORT,
    ON_HANG_KILL
};
enum check_align {
    ALIGN_BY_SIZE,
    ALIGN_FULLY
};
enum frame_choice {
    FRAMES_OWN,
    FRAMES_ALL
};

/* Text values are null when unset, and point at the caller's strings otherwise. */
struct options {
    int log, fail_on, markers, marker_method, on_hang, frames, check_align;
    int check;  /* a bit for each of its values */
    int nvtx;   /* only checked here: the preload reads it before any option is parsed */
    int format; /* -1 when unset */
    bool sync_each_launch, allow_no_launches, gen_suppressions, builtin_suppressions, locate;
    bool sanitizer_command;
    const char *log_file, *dir, *suppressions, *cupti, *kernel, *source_root, *output;
    const char *library_path, *check_except;
    int64_t error_exitcode, stream, process, last;     /* filters are -1 when unset */
    uint64_t printf_buffer, trace_limit, check_budget; /* bytes */
    uint64_t exit_wait, hang_timeout;                  /* nanoseconds */
};

enum option_type {
    OPTION_CHOICE,
    OPTION_SET, /* none, all, or some of the choices between commas */
    OPTION_SWITCH,
    OPTION_TEXT,
    OPTION_FILE_PATTERN,
    OPTION_NUMBER,
    OPTION_SIZE,
    OPTION_SECONDS,
};

enum option_user {
    FOR_TRACER = 1,
    FOR_RUN = 2,
    FOR_REPORT = 4
};

struct option_spec {
    const char *name;
    enum option_type type;
    unsigned users;
    size_t offset;
    const char *values;         /* the choices between bars, or a word for the kind of value */
    const char *initial;        /* null for none */
    uint64_t smallest, largest; /* of a number or size */
    const char *help;
};

/* Ends with a null name. */
extern const struct option_spec OPTION_TABLE[];

/* Where a command's default is not the one in the table. Ends with a null name. */
extern const struct command_default {
    const char *name;
    unsigned users;
    const char *value;
} COMMAND_DEFAULTS[];

/* Null for none. */
const char *option_default(const struct option_spec *option, enum option_user user);

struct options options_defaults(enum option_user user);

/* Null if there is no such option. */
const struct option_spec *option_named(const char *name);

/* "LAUNCHTRACE_LOG_FILE" */
struct phrase option_variable(const struct option_spec *option);

/* A bad value leaves the option as it was, and adds a line to `problems` that calls the option
 * `shown_as`. */
bool option_set(struct options *options, const struct option_spec *option, const char *value,
                const char *shown_as, struct text *problems);

/* Applies the LAUNCHTRACE_ variables, and adds a line to `problems` for each bad or unknown one. */
void options_read_environment(struct options *options, char **environment, struct text *problems);

/* Adds a line to `problems` for options that contradict each other, and drops the one that cannot
 * work. */
void options_check(struct options *options, struct text *problems);

/* Where a text option's value is kept; null for other types. */
const char **option_text(struct options *options, const struct option_spec *option);

/* Adds "; did you mean ...?" for the option that is spelled most like `name`, if one is close. */
void options_suggest(struct text *out, const char *name, bool as_variable);

/* Takes a number with a unit such as k or MiB, in lower case. */
bool parse_size(const char *word, uint64_t *bytes);

/* Expands %p, %h, %q{VAR} and %%. Returns false at anything else. */
bool expand_file_pattern(struct text *out, const char *pattern);
