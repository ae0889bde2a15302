/* The driver prints device output with vfprintf, a call for each conversion, and ends each drain
 * with fflush. Only the driver's own table of imports is redirected, so the program's stdio calls
 * never come here. */
#include "tracer/watch/driver_output.h"

#include "base/peek.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/definitions.h"
#include "tracer/model/printf_buffer.h"
#include "tracer/watch/faults.h"

#include <dlfcn.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    LONGEST_MESSAGE = 8192,
    PIECE_BUFFER = 1024
};

static _Thread_local struct {
    bool is_open;
    uint64_t lines, text_bytes;
    struct text message; /* for stderr */
    bool has_assert;
} drain;

struct piece {
    FILE *file;
    const char *format;
    va_list arguments;
};

static void note_output(const char *text, size_t length)
{
    if (!drain.is_open) {
        tracer_lock();
        printf_drain_begins();
        tracer_unlock();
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
        tracer_lock();
        record_text(EVENT_ASSERT, drain.message.bytes);
        tracer_unlock();
        fault_announced_by_assert();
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
    if (length >= 0 && piece->file == stdout)
        note_output(text, (size_t)length);
    else if (length >= 0)
        note_message(text, (size_t)length);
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
    tracer_lock();
    printf_drain_ends(drain.lines, drain.text_bytes);
    tracer_unlock();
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

struct protection {
    uintptr_t address;
    bool is_read_only;
};

static bool read_protection(const struct mapping *mapping, void *data)
{
    struct protection *protection = data;
    protection->is_read_only = mapping->permissions[1] != 'w';
    return protection->address >= mapping->start && protection->address < mapping->end;
}

static bool replace(void **slot, void *function)
{
    size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    void *page = (char *)slot - (uintptr_t)slot % page_size;
    struct protection before = {(uintptr_t)slot, false};
    if (!find_mapping(read_protection, &before) ||
        (before.is_read_only && mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0))
        return false;
    __atomic_store_n(slot, function, __ATOMIC_RELEASE);
    if (before.is_read_only)
        mprotect(page, page_size, PROT_READ);
    return true;
}

static uintptr_t dynamic_value(const struct link_map *module, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = module->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* The loader relocates these addresses on most machines, but not on all. */
static const void *dynamic_table(const struct link_map *module, ElfW(Sxword) tag)
{
    uintptr_t address = dynamic_value(module, tag);
    return (const void *)(address && address < module->l_addr ? address + module->l_addr : address);
}

static void **find_in_table(const struct link_map *module, ElfW(Sxword) table, ElfW(Sxword) size,
                            const char *name)
{
    const ElfW(Rela) *imports = dynamic_table(module, table);
    const ElfW(Sym) *symbols = dynamic_table(module, DT_SYMTAB);
    const char *names = dynamic_table(module, DT_STRTAB);
    for (size_t i = 0;
         imports && symbols && names && i < dynamic_value(module, size) / sizeof *imports; i++)
        if (strcmp(names + symbols[ELF64_R_SYM(imports[i].r_info)].st_name, name) == 0)
            return (void **)(module->l_addr + imports[i].r_offset);
    return NULL;
}

/* A library that was built with -fno-plt has its imports among the other relocations. */
static void **find_import(const struct link_map *module, const char *name)
{
    void **slot = dynamic_value(module, DT_PLTREL) == DT_RELA
                      ? find_in_table(module, DT_JMPREL, DT_PLTRELSZ, name)
                      : NULL;
    return slot ? slot : find_in_table(module, DT_RELA, DT_RELASZ, name);
}

bool driver_output_watch(void *library)
{
    struct link_map *module = NULL;
    if (dlinfo(library, RTLD_DI_LINKMAP, (void *)&module) != 0)
        return false;
    void **print = find_import(module, "vfprintf"), **flush = find_import(module, "fflush");
    return print && flush && replace(flush, (void *)watched_fflush) &&
           replace(print, (void *)watched_vfprintf);
}
