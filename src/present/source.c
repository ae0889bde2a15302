#include "present/source.h"

#include "base/threads.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/stat.h>

enum {
    LARGEST_FILE = 16 << 20,
    LONGEST_LINE = 120
};

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static uint64_t time_of(const struct stat *status)
{
    return (uint64_t)status->st_mtim.tv_sec * 1000000000 + (uint64_t)status->st_mtim.tv_nsec;
}

static bool is_as_it_ran(const struct view *view, const char *path, const char *binary)
{
    struct stat source, built;
    return stat(path, &source) == 0 && S_ISREG(source.st_mode) && source.st_size <= LARGEST_FILE &&
           time_of(&source) <= view->catalog->process.start &&
           (!*binary || (stat(binary, &built) == 0 && time_of(&source) <= time_of(&built)));
}

static char *trimmed(const char *line)
{
    line += starts_with(line, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    line += strspn(line, " \t");
    size_t whole = strlen(line);
    while (whole && isspace((unsigned char)line[whole - 1]))
        whole--;
    size_t length = whole < LONGEST_LINE ? whole : LONGEST_LINE;
    while (length && length < whole && (line[length] & 0xc0) == 0x80)
        length--;
    char *text = alloc_format("%.*s%s", (int)length, line, length < whole ? "..." : "");
    for (char *tab = text; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    return text;
}

struct wanted_line {
    const char *path;
    uint32_t number;
    char *text;
    bool is_found;
};

static void read_line(void *argument)
{
    struct wanted_line *wanted = argument;
    FILE *file = fopen(wanted->path, "re");
    if (!file)
        return;
    size_t capacity = 0;
    uint32_t number = 0;
    while (number < wanted->number && getline(&wanted->text, &capacity, file) > 0)
        number++;
    fclose(file);
    wanted->is_found = number == wanted->number;
}

char *source_line(const struct view *view, const struct frame *frame, const char *binary)
{
    const char *folder = catalog_string(view->catalog, view->catalog->process.directory);
    char *path = *frame->file == '/' ? alloc_string(frame->file)
                                     : alloc_format("%s/%s", folder, frame->file);
    struct wanted_line line = {path, frame->line};
    if (frame->line && is_as_it_ran(view, path, binary))
        run_file_job(read_line, &line);
    char *text = line.is_found ? trimmed(line.text) : NULL;
    free(line.text);
    free(path);
    return text;
}
