#include "cli/flags.h"

#include "cli/commands.h"

#include <string.h>
#include <unistd.h>

/* The format just before it counts first, then its ending, then the latest format. */
static void add_output(struct command_line *line)
{
#define ENDING(name, value, ending) ending,
    static const char *const ENDINGS[] = {FORMAT_TABLE(ENDING)};
    const char *path = line->options.output;
    struct output output = {path && strcmp(path, "-") != 0 ? path : NULL,
                            line->options.format < 0 ? FORMAT_TEXT : line->options.format};
    for (int format = 0; path && !line->format_is_pending && format < FORMAT_COUNT; format++)
        if (ENDINGS[format] && ends_with(path, ENDINGS[format]))
            output.format = format;
    ARRAY_APPEND(&line->outputs.list, output);
    line->format_is_pending = false;
}

static void note_flag(struct command_line *line, struct flag flag)
{
    ARRAY_APPEND(&line->flags, flag);
    if (flag.option == option_named("format"))
        line->format_is_pending = line->options.format >= 0;
    else if (flag.option == option_named("output") && line->options.output)
        add_output(line);
}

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
        note_flag(line, (struct flag){option, value});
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

static void settle_outputs(struct command_line *line, enum option_user user, struct text *problems)
{
    const struct options *options = &line->options;
    if (!line->outputs.list.count && (options->output || user == FOR_REPORT))
        add_output(line);
    if (line->outputs.list.count && line->format_is_pending)
        ARRAY_LAST(&line->outputs.list)->format = options->format;
    if (user != FOR_RUN)
        return;
    if (!line->outputs.list.count && options->format > FORMAT_TEXT)
        text_add(problems, "launchtrace: with `run`, --format needs --output FILE, since stdout is "
                           "the program's\n");
    FOR_EACH (output, &line->outputs.list)
        if (!output->path)
            text_add(problems, "launchtrace: with `run`, --output needs a file, since stdout is "
                               "the program's\n");
}

enum parse_result parse_command_line(struct command_line *line, char **words, enum option_user user)
{
    struct text problems = {0};
    line->options = options_defaults(user);
    options_read_environment(&line->options, environ, &problems);
    line->format_is_pending = line->options.format >= 0;
    for (bool in_flags = true; *words;) {
        if (in_flags && is_help_flag(*words)) {
            print_command_help(command_named(user == FOR_RUN ? "run" : "report"));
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
    settle_outputs(line, user, &problems);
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
    ARRAY_FREE(&line->outputs.list);
    ARRAY_FREE(&line->operands);
}
