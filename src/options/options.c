#include "options/options.h"

#include "base/alloc.h"
#include "options/exemptions.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define VARIABLE_PREFIX "LAUNCHTRACE_"

enum {
    LONGEST_VALUE = 64,
    NANOSECONDS = 1000000000,
    MOST_SECONDS = 1000000000
};

static int choice_index(const char *choices, const char *word)
{
    for (int index = 0;; index++) {
        size_t length = strcspn(choices, "|");
        if (length == strlen(word) && strncmp(choices, word, length) == 0)
            return index;
        if (!choices[length])
            return -1;
        choices += length + 1;
    }
}

/* Returns the rest of the word, or null. strtoull would also take signs and wrap around. */
static const char *parse_digits(const char *word, uint64_t *number)
{
    const char *next = word;
    for (*number = 0; *next >= '0' && *next <= '9'; next++)
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, (uint64_t)(*next - '0'), number))
            return NULL;
    return next == word ? NULL : next;
}

bool parse_size(const char *word, uint64_t *bytes)
{
    static const char UNITS[] = "kmgt";
    const char *unit = parse_digits(word, bytes);
    if (!unit)
        return false;
    unit += strspn(unit, " ");
    if (choice_index("|b", unit) >= 0)
        return true;
    const char *letter = strchr(UNITS, *unit);
    return letter && choice_index("|b|ib", unit + 1) >= 0 &&
           !__builtin_mul_overflow(*bytes, 1ULL << (10 * (letter - UNITS + 1)), bytes);
}

/* strtod follows the traced program's locale. */
static bool parse_seconds(const char *word, uint64_t *nanoseconds)
{
    uint64_t seconds = 0;
    const char *next = word[0] == '.' && word[1] ? word : parse_digits(word, &seconds);
    if (!next || seconds > MOST_SECONDS)
        return false;
    *nanoseconds = seconds * NANOSECONDS;
    if (*next == '.')
        for (uint64_t place = NANOSECONDS / 10; isdigit((unsigned char)*++next); place /= 10)
            *nanoseconds += place * (uint64_t)(*next - '0');
    return choice_index("|s", next) >= 0;
}

static bool in_range(const struct option_spec *option, uint64_t number)
{
    return number >= option->smallest && number <= option->largest;
}

static bool parse_set(const char *choices, char *words, int *set)
{
    int chosen = 0, count = 1;
    for (const char *next = choices; *next; next++)
        count += *next == '|';
    bool is_empty = true;
    for (const char *word; (word = strtok_r(words, ", ", &words)); is_empty = false) {
        int index = choice_index(choices, word);
        if (index >= 0)
            chosen |= 1 << index;
        else if (strcmp(word, "all") == 0)
            chosen = (1 << count) - 1;
        else if (strcmp(word, "none") != 0)
            return false;
    }
    *set = is_empty ? *set : chosen;
    return !is_empty;
}

static bool store_word(void *place, const struct option_spec *option, char *word)
{
    uint64_t number = 0;
    const char *rest;
    int index;
    switch (option->type) {
    case OPTION_CHOICE:
        index = choice_index(option->values, word);
        if (index >= 0)
            *(int *)place = index;
        return index >= 0;
    case OPTION_SET:
        return parse_set(option->values, word, place);
    case OPTION_SWITCH:
        index = choice_index("off|on|0|1|false|true|no|yes", word);
        if (index >= 0)
            *(bool *)place = index % 2;
        return index >= 0;
    case OPTION_NUMBER:
        rest = parse_digits(word, &number);
        if (!rest || *rest || !in_range(option, number))
            return false;
        break;
    case OPTION_SIZE:
        if (!parse_size(word, &number) || !in_range(option, number))
            return false;
        break;
    default:
        if (!parse_seconds(word, &number))
            return false;
    }
    memcpy(place, &number, sizeof number);
    return true;
}

static bool is_valid_pattern(const char *pattern)
{
    struct text expanded = {0};
    bool valid = expand_file_pattern(&expanded, pattern);
    text_free(&expanded);
    return valid;
}

static char lower(char letter)
{
    return (char)(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
}

const char **option_text(struct options *options, const struct option_spec *option)
{
    bool is_text = option->type == OPTION_TEXT || option->type == OPTION_FILE_PATTERN;
    return is_text ? (const char **)((char *)options + option->offset) : NULL;
}

static bool store(struct options *options, const struct option_spec *option, const char *value)
{
    const char **text = option_text(options, option);
    if (text) {
        if (!*value || (option->type == OPTION_FILE_PATTERN && !is_valid_pattern(value)))
            return false;
        *text = value;
        return true;
    }
    /* Values from a CI file or a Windows editor come with stray spaces, a CR or capitals. */
    value += strspn(value, " \t");
    size_t length = strlen(value);
    while (length && strchr(" \t\r\n", value[length - 1]))
        length--;
    char word[LONGEST_VALUE] = {0};
    if (length >= sizeof word)
        return false;
    for (size_t i = 0; i < length; i++)
        word[i] = lower(value[i]);
    return store_word((char *)options + option->offset, option, word);
}

static void describe_values(struct text *out, const struct option_spec *option)
{
    switch (option->type) {
    case OPTION_CHOICE:
    case OPTION_SET:
    case OPTION_SWITCH:
        text_add(out, option->type == OPTION_SET ? "none, all, or a list of " : "one of ");
        for (const char *next = option->values; *next; next++)
            text_add_bytes(out, *next == '|' ? ", " : next, *next == '|' ? 2 : 1);
        break;
    case OPTION_NUMBER:
        text_format(out, "a whole number from %" PRIu64 " to %" PRIu64, option->smallest,
                    option->largest);
        break;
    case OPTION_SIZE:
        text_format(out, "a size from %s to %s, such as 64M or 1G",
                    byte_size(option->smallest).text, byte_size(option->largest).text);
        break;
    case OPTION_SECONDS:
        text_add(out, "a number of seconds, such as 0, 5 or 0.5");
        break;
    case OPTION_FILE_PATTERN:
        text_add(out, "a path, in which % starts only %p, %h, %q{VAR} or %%");
        break;
    case OPTION_TEXT:
        text_format(out, "a %s that is not empty", option->values);
    }
}

bool option_set(struct options *options, const struct option_spec *option, const char *value,
                const char *shown_as, struct text *problems)
{
    if (store(options, option, value))
        return true;
    text_format(problems, "launchtrace: %s cannot be '", shown_as);
    text_add_printable(problems, value);
    text_add(problems, "': it takes ");
    describe_values(problems, option);
    text_add(problems, "\n");
    return false;
}

const char *option_default(const struct option_spec *option, enum option_user user)
{
    for (const struct command_default *own = COMMAND_DEFAULTS; own->name; own++)
        if ((own->users & user) && strcmp(own->name, option->name) == 0)
            return own->value;
    return option->initial;
}

struct options options_defaults(enum option_user user)
{
    struct options options = {.stream = -1, .process = -1, .format = -1};
    for (const struct option_spec *option = OPTION_TABLE; option->name; option++)
        if (option_default(option, user))
            store(&options, option, option_default(option, user));
    return options;
}

const struct option_spec *option_named(const char *name)
{
    for (const struct option_spec *option = OPTION_TABLE; option->name; option++)
        if (strcmp(option->name, name) == 0)
            return option;
    return NULL;
}

struct phrase option_variable(const struct option_spec *option)
{
    struct phrase variable = {VARIABLE_PREFIX};
    char *next = variable.text + strlen(VARIABLE_PREFIX);
    for (const char *letter = option->name; *letter; letter++)
        *next++ = (char)(*letter == '-' ? '_' : *letter - 'a' + 'A');
    return variable;
}

static size_t edit_distance(const char *typed, const char *name)
{
    size_t row[LONGEST_VALUE], length = strlen(name);
    for (size_t i = 0; i <= length; i++)
        row[i] = i;
    for (; *typed; typed++) {
        char letter = (char)(*typed == '_' ? '-' : lower(*typed));
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            size_t replaced = diagonal + (letter != name[i - 1]);
            size_t gap = 1 + (row[i] < row[i - 1] ? row[i] : row[i - 1]);
            diagonal = row[i];
            row[i] = replaced < gap ? replaced : gap;
        }
    }
    return row[length];
}

void options_suggest(struct text *out, const char *name, bool as_variable)
{
    const struct option_spec *closest = NULL;
    size_t smallest = strlen(name) < 3 ? 0 : 3; /* a short name is close to anything */
    for (const struct option_spec *option = OPTION_TABLE; option->name; option++) {
        size_t distance = edit_distance(name, option->name);
        if (distance < smallest) {
            smallest = distance;
            closest = option;
        }
    }
    if (closest && as_variable)
        text_format(out, "; did you mean %s?", option_variable(closest).text);
    else if (closest)
        text_format(out, "; did you mean --%s?", closest->name);
    else
        text_add(out, "; `launchtrace --help` lists them");
}

static void read_variable(struct options *options, const char *name, const char *value,
                          struct text *problems)
{
    for (const struct option_spec *option = OPTION_TABLE; option->name; option++) {
        if (strcmp(option_variable(option).text, name) == 0) {
            if (*value)
                option_set(options, option, value, name, problems);
            return;
        }
    }
    text_add(problems, "launchtrace: ");
    text_add_printable(problems, name);
    text_add(problems, " is not an option");
    options_suggest(problems, name + strlen(VARIABLE_PREFIX), true);
    text_add(problems, "\n");
}

void options_read_environment(struct options *options, char **environment, struct text *problems)
{
    for (; environment && *environment; environment++) {
        const char *equals = strchr(*environment, '=');
        if (!equals || !starts_with(*environment, VARIABLE_PREFIX))
            continue;
        char *name = alloc_format("%.*s", (int)(equals - *environment), *environment);
        read_variable(options, name, equals + 1, problems);
        free(name);
    }
}

void options_check(struct options *options, struct text *problems)
{
    struct exemptions exemptions = exemptions_parse(options->check_except);
    if (exemptions.has_bad_size) {
        text_add(problems, "launchtrace: check-except has a bad size in '");
        text_add_printable(problems, options->check_except);
        text_add(problems, "': it takes sizes such as 4000, 1M-64M or 1M-\n");
    }
    exemptions_free(&exemptions);
    if (options->hang_timeout && options->markers == MARKERS_OFF) {
        text_add(problems,
                 "launchtrace: hang-timeout-s cannot work with markers=off, since markers "
                 "are what shows progress\n");
        options->hang_timeout = 0;
    } else if (options->on_hang == ON_HANG_KILL && !options->hang_timeout) {
        text_add(problems, "launchtrace: on-hang=kill does nothing without hang-timeout-s\n");
        options->on_hang = ON_HANG_REPORT;
    }
}

/* Takes the text after a percent sign. Returns the last character that it used, or null. */
static const char *expand_placeholder(struct text *out, const char *code)
{
    const char *brace = strchr(code, '}');
    char host[HOST_NAME_MAX + 1] = "";
    if (*code == 'p') {
        text_format(out, "%d", getpid());
    } else if (*code == 'h') {
        gethostname(host, sizeof host - 1);
        text_add(out, host);
    } else if (*code == '%') {
        text_add(out, "%");
    } else if (starts_with(code, "q{") && brace) {
        char *name = alloc_format("%.*s", (int)(brace - code - 2), code + 2);
        const char *value = getenv(name);
        text_add(out, value ? value : "");
        free(name);
        return brace;
    } else {
        return NULL;
    }
    return code;
}

bool expand_file_pattern(struct text *out, const char *pattern)
{
    for (; *pattern; pattern++) {
        if (*pattern != '%')
            text_add_bytes(out, pattern, 1);
        else if (!(pattern = expand_placeholder(out, pattern + 1)))
            return false;
    }
    return true;
}
