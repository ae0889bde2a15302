/* The driver prints device output with vfprintf, a call for each conversion, and ends each drain
 * with fflush. Only the driver's own GOT entries are patched, so the program's stdio calls
 * never come here. */
#include "tracer/watch/driver_output.h"

#include "cuda/undocumented/imports.h"
#include "tracer/guard/guard.h"
#include "tracer/model/printf_buffer.h"
#include "tracer/watch/faults.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    LONGEST_MESSAGE = 8192,
    PIECE_BUFFER = 1024
};

static _Thread_local struct {
    bool is_open;
    uint64_t lines, text_bytes;
    struct text message; /* for stderr */
    bool has_assert;
    const char *format_end; /* of the last piece */
    uint32_t values;        /* that its format has taken so far */
} drain;

struct piece {
    FILE *file;
    const char *format;
    va_list arguments;
};

static void end_format(void)
{
    if (drain.values > MOST_PRINTF_VALUES)
        printf_note_long_format(drain.values);
    drain.values = 0;
    drain.format_end = NULL;
}

/* The pieces of one format follow each other in memory, and each ends in a conversion. */
static void count_values(const char *format)
{
    if (format != drain.format_end)
        end_format();
    drain.format_end = format + strlen(format);
    const char *conversion = strrchr(format, '%');
    drain.values += conversion && conversion[1];
}

static void note_output(const char *text, size_t length)
{
    if (!drain.is_open) {
        printf_drain_begins();
        drain.is_open = true;
    }
    drain.text_bytes += length;
    for (size_t i = 0; i < length; i++)
        drain.lines += text[i] == '\n';
}

/* Every thread that fails an assert prints a line. The first is enough. */
static void note_message(const char *text, size_t length)
{
    if (drain.message.length < LONGEST_MESSAGE)
        text_add_bytes(&drain.message, text, length);
    if (!length || text[length - 1] != '\n')
        return;
    if (strstr(drain.message.bytes, "Assertion")) {
        text_truncate(&drain.message, strcspn(drain.message.bytes, "\n"));
        fault_announced_by_assert(drain.message.bytes);
        drain.has_assert = true;
    }
    text_free(&drain.message);
}

static void note_piece(void *data)
{
    struct piece *piece = data;
    char small[PIECE_BUFFER], *text = small;
    va_list copy;
    va_copy(copy, piece->arguments);
    int length = vsnprintf(small, sizeof small, piece->format, copy);
    va_end(copy);
    if (length >= PIECE_BUFFER && vasprintf(&text, piece->format, piece->arguments) < 0)
        alloc_failed();
    if (length >= 0 && piece->file == stdout) {
        note_output(text, (size_t)length);
        count_values(piece->format);
    } else if (length >= 0) {
        note_message(text, (size_t)length);
    }
    if (text != small)
        free(text);
}

static int watched_vfprintf(FILE *file, const char *format, va_list arguments)
{
    if (tracer_state == TRACER_TRACING &&
        (file == stdout || (file == stderr && !drain.has_assert))) {
        struct piece piece = {file, format};
        va_copy(piece.arguments, arguments);
        guarded(note_piece, &piece);
        va_end(piece.arguments);
    }
    return vfprintf(file, format, arguments);
}

static void end_drain(void *unused)
{
    (void)unused;
    end_format();
    printf_drain_ends(drain.lines, drain.text_bytes);
}

static int watched_fflush(FILE *file)
{
    int result = fflush(file);
    if (drain.is_open && tracer_state == TRACER_TRACING)
        guarded(end_drain, NULL);
    drain.is_open = drain.has_assert = false;
    drain.lines = drain.text_bytes = 0;
    return result;
}

bool driver_output_watch(void *library)
{
    void **print = import_find(library, "vfprintf"), **flush = import_find(library, "fflush");
    return print && flush && import_replace(flush, (void *)watched_fflush) &&
           import_replace(print, (void *)watched_vfprintf);
}
