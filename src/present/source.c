#include "present/source.h"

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

char *source_line(const struct view *view, const struct frame *frame, const char *binary)
{
    const char *folder = catalog_string(view->catalog, view->catalog->process.directory);
    char *path = *frame->file == '/' ? alloc_string(frame->file)
                                     : alloc_format("%s/%s", folder, frame->file);
    FILE *file = frame->line && is_as_it_ran(view, path, binary) ? fopen(path, "re") : NULL;
    char *line = NULL;
    size_t capacity = 0;
    uint32_t number = 0;
    while (file && number < frame->line && getline(&line, &capacity, file) > 0)
        number++;
    if (file)
        fclose(file);
    char *text = file && number == frame->line ? trimmed(line) : NULL;
    free(line);
    free(path);
    return text;
}
