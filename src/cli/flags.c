#include "cli/flags.h"

#include "cli/commands.h"

#include <string.h>
#include <unistd.h>

/* Returns the number of words that it used. */
static int apply_flag(struct command_line *line, const struct option_spec *option, char **words,
                      struct text *problems)
{
    const char *equals = strchr(words[0], '=');
    bool takes_next =
        !equals && (option->type != OPTION_SWITCH ||
                    (words[1] && (!strcmp(words[1], "on") || !strcmp(words[1], "off"))));
    const char *value = equals ? equals + 1 : takes_next ? words[1] : "on";
    if (!value || (takes_next && starts_with(value, "--"))) {
        text_format(problems, "launchtrace: --%s needs a value: %s\n", option->name,
                    option->values);
        return 1;
    }
    /* Other flags may override each other, but this one would seem to add a file. */
    FOR_EACH (earlier, &line->flags)
        if (earlier->option == option && strcmp(option->name, "suppressions") == 0)
            text_add(problems,
                     "launchtrace: --suppressions takes one file; `cat` can join several\n");
    char *shown = alloc_format("--%s", option->name);
    if (option_set(&line->options, option, value, shown, problems))
        ARRAY_APPEND(&line->flags, (struct flag){option, value});
    free(shown);
    return takes_next ? 2 : 1;
}

static int parse_flag(struct command_line *line, char **words, enum option_user user,
                      struct text *problems)
{
    const char *start = words[0] + strspn(words[0], "-");
    char *name = alloc_format("%.*s", (int)strcspn(start, "="), start);
    const struct option_spec *option = starts_with(words[0], "--") ? option_named(name) : NULL;
    int used = 1;
    if (option && (option->users & user)) {
        used = apply_flag(line, option, words, problems);
    } else if (option) {
        text_format(problems, "launchtrace: --%s is an option of `run`, not of `report`\n",
                    option->name);
    } else {
        text_add(problems, "launchtrace: ");
        text_add_printable(problems, words[0]);
        text_add(problems, " is not an option");
        options_suggest(problems, name, false);
        text_add(problems, "\n");
    }
    free(name);
    return used;
}

static void settle_output(struct options *options, enum option_user user, struct text *problems)
{
#define ENDING(name, value, ending) ending,
    static const char *const ENDINGS[] = {FORMAT_TABLE(ENDING)};
    if (options->output && strcmp(options->output, "-") == 0) {
        options->output = NULL;
        if (user == FOR_RUN)
            text_add(
                problems,
                "launchtrace: with `run`, --output needs a file, since stdout is the program's\n");
    }
    if (options->format >= 0)
        return;
    options->format = FORMAT_TEXT;
    for (int format = 0; options->output && format < (int)COUNT_OF(ENDINGS); format++)
        if (ENDINGS[format] && ends_with(options->output, ENDINGS[format]))
            options->format = format;
}

enum parse_result parse_command_line(struct command_line *line, char **words, enum option_user user)
{
    struct text problems = {0};
    line->options = options_defaults(user);
    options_read_environment(&line->options, environ, &problems);
    for (bool in_flags = true; *words;) {
        if (in_flags && is_help_flag(*words)) {
            print_usage(stdout, user);
            text_free(&problems);
            return HELP_WAS_SHOWN;
        }
        if (in_flags && strcmp(*words, "--") == 0) {
            in_flags = false;
            words++;
        } else if (in_flags && (*words)[0] == '-' && (*words)[1]) {
            words += parse_flag(line, words, user, &problems);
        } else {
            ARRAY_APPEND(&line->operands, *words);
            words++;
            in_flags = in_flags && user != FOR_RUN;
        }
    }
    ARRAY_APPEND(&line->operands, NULL);
    line->operands.count--;
    settle_output(&line->options, user, &problems);
    if (user == FOR_RUN)
        options_check(&line->options, &problems);
    fputs(text_string(&problems), stderr);
    enum parse_result result = problems.length ? REFUSED : PARSED;
    text_free(&problems);
    return result;
}

void command_line_free(struct command_line *line)
{
    ARRAY_FREE(&line->flags);
    ARRAY_FREE(&line->operands);
}
