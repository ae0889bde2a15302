/* Reading suppressions, as people's editors and shells save them. */
#include "suppress/suppressions.h"

#include "trace/errors.h"

#include <errno.h>
#include <fnmatch.h>
#include <iconv.h>
#include <stdio.h>
#include <string.h>

enum {
    LARGEST_FILE = 16 << 20,
    MOST_PROBLEMS = 20,
    LONGEST_QUOTE = 60
};

/* In the order of enum condition_key. */
static const char *const KEYS[] = {"kind", "error", "call", "kernel", "function", "file", "label"};

static const char *const SPACES[] = {" ",        "\t",           "\f",          "\v",
                                     "\xc2\xa0", "\xe2\x80\x8b", "\xef\xbb\xbf"};

const char BUILTIN_SUPPRESSIONS[] =
    "# Autotuners try launch shapes that do not fit, and handle the refusal.\n"
    "\n"
    "[Triton's autotuner]\n"
    "kind: launch-rejected\n"
    "file: triton/runtime/autotuner.py\n"
    "function: *_bench*\n"
    "\n"
    "[TorchInductor's choice of algorithm]\n"
    "kind: launch-rejected\n"
    "file: torch/_inductor/select_algorithm.py\n"
    "function: *benchmark*\n"
    "\n"
    "[TorchInductor's choice of launch shape]\n"
    "kind: launch-rejected\n"
    "file: torch/_inductor/runtime/triton_heuristics.py\n"
    "function: *bench*\n"
    "\n"
    "[XLA's autotuners]\n"
    "kind: launch-rejected\n"
    "function: xla::*Autotuner*\n";

struct parser {
    struct suppressions *set;
    size_t first_entry;
    const char *source;
    unsigned line;
    bool entry_has_lines;
    struct text *problems;
    unsigned problem_count;
};

static void complain(struct parser *parser, unsigned line, const char *quote, const char *cause)
{
    if (parser->problem_count++ >= MOST_PROBLEMS)
        return;
    text_add(parser->problems, "launchtrace: ");
    text_add_printable(parser->problems, parser->source ? parser->source : "built-in");
    text_format(parser->problems, line ? ":%u: " : ": ", line);
    if (quote) {
        char *start = alloc_format("'%.*s%s' ", LONGEST_QUOTE, quote,
                                   strlen(quote) > LONGEST_QUOTE ? "..." : "");
        text_add_printable(parser->problems, start);
        free(start);
    }
    text_format(parser->problems, "%s\n", cause);
}

static char *trim(char *text)
{
    size_t length = strlen(text);
    for (size_t i = 0; i < COUNT_OF(SPACES); i++) {
        size_t size = strlen(SPACES[i]);
        bool leads = length >= size && memcmp(text, SPACES[i], size) == 0;
        bool trails = length >= size && memcmp(text + length - size, SPACES[i], size) == 0;
        if (leads || trails) {
            text += leads ? size : 0;
            length -= size;
            i = SIZE_MAX; /* start over */
        }
    }
    text[length] = '\0';
    return text;
}

static struct suppression *open_entry(const struct parser *parser)
{
    return parser->set->entries.count > parser->first_entry ? ARRAY_LAST(&parser->set->entries)
                                                            : NULL;
}

static void close_entry(struct parser *parser)
{
    const struct suppression *entry = open_entry(parser);
    if (entry && !parser->entry_has_lines)
        complain(parser, entry->line, entry->name,
                 "has no condition, so it would accept everything");
    parser->entry_has_lines = false;
}

static void parse_heading(struct parser *parser, char *line)
{
    close_entry(parser);
    if (ends_with(line, "]"))
        line[strlen(line) - 1] = '\0';
    else
        complain(parser, parser->line, line, "lacks its closing ]");
    ARRAY_APPEND(&parser->set->entries, (struct suppression){.name = alloc_string(trim(line + 1)),
                                                             .source = parser->source,
                                                             .line = parser->line});
}

static bool matches_some_kind(const char *glob)
{
    for (int kind = 0; kind < FINDING_KIND_COUNT; kind++)
        if (fnmatch(glob, KINDS[kind].name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

static char *unquote(char *value)
{
    size_t length = strlen(value);
    if (length < 2 || !strchr("\"'", value[0]) || value[length - 1] != value[0])
        return value;
    value[length - 1] = '\0';
    return value + 1;
}

static bool has_key(const struct suppression *entry, size_t key)
{
    FOR_EACH (condition, &entry->conditions)
        if (condition->key == key)
            return true;
    return false;
}

static void parse_condition(struct parser *parser, char *line)
{
    parser->entry_has_lines = true;
    char *separator = strpbrk(line, ":=");
    if (!separator) {
        complain(parser, parser->line, line, "is neither '[name]' nor 'key: pattern'");
        return;
    }
    *separator = '\0';
    const char *name = trim(line), *glob = unquote(trim(separator + 1));
    size_t key = 0;
    while (key < COUNT_OF(KEYS) && strcasecmp(KEYS[key], name) != 0)
        key++;
    struct suppression *entry = open_entry(parser);
    if (key == COUNT_OF(KEYS))
        complain(parser, parser->line, name,
                 "is not a key; the keys are kind, error, call, kernel, function, file and label");
    else if (!*glob)
        complain(parser, parser->line, name, "has no pattern");
    else if (key == KEY_KIND && !matches_some_kind(glob))
        complain(parser, parser->line, glob,
                 "is no kind of finding; `launchtrace explain` lists them");
    else if (key == KEY_ERROR && !error_name_can_match(glob))
        complain(parser, parser->line, glob, "is no CUDA error that a finding can have");
    else if (!entry)
        complain(parser, parser->line, name, "comes before the first '[name]' line");
    else if (key != KEY_FUNCTION && key != KEY_FILE && key != KEY_CALL && has_key(entry, key))
        complain(parser, parser->line, name,
                 "is repeated, and all conditions must hold; write an entry for each");
    else
        ARRAY_APPEND(&entry->conditions,
                     (struct condition){(enum condition_key)key, with_plain_spaces(glob)});
}

static void parse_line(struct parser *parser, char *line)
{
    line = trim(line);
    for (char *mark = line; (mark = strchr(mark, '#')); mark++) {
        bool inside_heading = *line == '[' && strchr(mark, ']');
        if (mark == line || (strchr(" \t", mark[-1]) && !inside_heading)) {
            *mark = '\0';
            break;
        }
    }
    line = trim(line);
    if (*line == '[')
        parse_heading(parser, line);
    else if (*line)
        parse_condition(parser, line);
}

/* Windows PowerShell's `>` and Notepad's "Unicode" write UTF-16. */
static const char *wide_encoding(const unsigned char *bytes, size_t size)
{
    if (size < 2)
        return NULL;
    if ((bytes[0] == 0xff && bytes[1] == 0xfe) || (bytes[0] && !bytes[1]))
        return "UTF-16LE";
    return (bytes[0] == 0xfe && bytes[1] == 0xff) || (!bytes[0] && bytes[1]) ? "UTF-16BE" : NULL;
}

static bool decode(struct text *out, const char *bytes, size_t size)
{
    const char *encoding = wide_encoding((const unsigned char *)bytes, size);
    if (!encoding) {
        text_add_bytes(out, bytes, size);
        return true;
    }
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return false;
    size_t room = 2 * size;
    char *utf8 = alloc_zeroed(room), *next = utf8, *input = (char *)bytes;
    bool whole = iconv(converter, &input, &size, &next, &room) != (size_t)-1;
    text_add_bytes(out, utf8, (size_t)(next - utf8));
    iconv_close(converter);
    free(utf8);
    return whole;
}

static void drop_entries_from(struct suppressions *set, size_t first)
{
    for (; set->entries.count > first; set->entries.count--) {
        struct suppression *entry = ARRAY_LAST(&set->entries);
        FOR_EACH (condition, &entry->conditions)
            free(condition->glob);
        ARRAY_FREE(&entry->conditions);
        free(entry->name);
    }
}

bool suppressions_parse(struct suppressions *set, const char *source, const char *bytes,
                        size_t size, struct text *problems)
{
    struct parser parser = {
        .set = set, .first_entry = set->entries.count, .source = source, .problems = problems};
    struct text content = {0};
    if (!decode(&content, bytes, size) || strlen(text_string(&content)) != content.length)
        complain(&parser, 0, NULL, "is not a text file in UTF-8 or UTF-16");
    for (char *line = parser.problem_count ? NULL : content.bytes;
         line && *line && parser.problem_count < MOST_PROBLEMS;) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
        *end = '\0';
        parser.line++;
        parse_line(&parser, line);
        line = next;
    }
    close_entry(&parser);
    text_free(&content);
    if (parser.problem_count)
        drop_entries_from(set, parser.first_entry);
    return !parser.problem_count;
}

static int read_file(const char *path, struct text *content)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return errno;
    char block[4096];
    for (size_t size;
         content->length <= LARGEST_FILE && (size = fread(block, 1, sizeof block, file));)
        text_add_bytes(content, block, size);
    int error = ferror(file) ? errno : content->length > LARGEST_FILE ? EFBIG : 0;
    fclose(file);
    return error;
}

bool suppressions_load(struct suppressions *set, const struct options *options,
                       struct text *problems)
{
    if (options->builtin_suppressions)
        suppressions_parse(set, NULL, BUILTIN_SUPPRESSIONS, strlen(BUILTIN_SUPPRESSIONS), problems);
    const char *path = options->suppressions;
    if (!path)
        return true;
    struct text content = {0};
    int error = read_file(path, &content);
    if (error) {
        text_add(problems, "launchtrace: cannot read the suppressions in ");
        text_add_printable(problems, path);
        text_format(problems, ": %s\n", error == EFBIG ? "the limit is 16 MiB" : strerror(error));
    }
    bool loaded =
        !error && suppressions_parse(set, path, text_string(&content), content.length, problems);
    text_free(&content);
    return loaded;
}

void suppressions_free(struct suppressions *set)
{
    drop_entries_from(set, 0);
    ARRAY_FREE(&set->entries);
}
