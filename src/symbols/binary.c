/* libdwfl would find debug files too, but it keeps descriptors open and asks debuginfod servers
 * on the network. Neither belongs in a traced program. */
#include "symbols/binary.h"

#include "base/alloc.h"
#include "base/array.h"
#include "base/text.h"
#include "base/threads.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEBUG_FOLDER "/usr/lib/debug"

static char *in_hex(const unsigned char *bytes, ssize_t size)
{
    struct text hex = {0};
    for (ssize_t i = 0; i < size; i++)
        text_format(&hex, "%02x", bytes[i]);
    return text_take(&hex);
}

static bool has_build_id(Elf *elf, const char *expected)
{
    const void *bytes = NULL;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
    char *hex = in_hex(bytes, size);
    bool same = strcmp(hex, expected) == 0;
    free(hex);
    return same;
}

struct elf_file {
    const char *path;
    Elf *elf;
    bool is_usable;
};

static void map_elf(void *argument)
{
    struct elf_file *job = argument;
    int file = open(job->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return;
    job->elf = elf_begin(file, ELF_C_READ_MMAP, NULL);
    job->is_usable = elf_kind(job->elf) == ELF_K_ELF && elf_cntl(job->elf, ELF_C_FDREAD) == 0;
    close(file);
}

static Elf *open_elf(const char *path, const char *build_id)
{
    struct stat status;
    struct elf_file job = {path};
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
        run_file_job(map_elf, &job);
    if (job.is_usable && has_build_id(job.elf, build_id))
        return job.elf;
    elf_end(job.elf);
    return NULL;
}

/* Looks where debuggers do for the file that the one at `path` links to. `found` gets its path. */
static Elf *open_linked(const char *path, const char *link, const char *build_id, char **found)
{
    if (strlen(build_id) <= 2)
        return NULL;
    int folder = link && *link == '/' ? 0 : (int)(file_name_of(path) - path);
    char *places[] = {
        alloc_format(DEBUG_FOLDER "/.build-id/%.2s/%s.debug", build_id, build_id + 2),
        link ? alloc_format("%.*s%s", folder, path, link) : NULL,
        link ? alloc_format("%.*s.debug/%s", folder, path, link) : NULL,
        link ? alloc_format(DEBUG_FOLDER "%.*s%s", folder, path, link) : NULL,
    };
    Elf *linked = NULL;
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (!linked && places[i] && strcmp(places[i], path) != 0 &&
            (linked = open_elf(places[i], build_id)) && found)
            *found = alloc_string(places[i]);
        free(places[i]);
    }
    return linked;
}

/* Left to itself, libdw would keep this file open, and take one of any build. */
static bool add_common_file(struct binary *binary, const char *path)
{
    const char *link;
    const void *bytes;
    ssize_t size = dwelf_dwarf_gnu_debugaltlink(binary->dwarf, &link, &bytes);
    if (size <= 0)
        return size == 0;
    char *build_id = in_hex(bytes, size);
    binary->common = open_linked(path, link, build_id, NULL);
    free(build_id);
    if (binary->common)
        binary->common_dwarf = dwarf_begin_elf(binary->common, DWARF_C_READ, NULL);
    dwarf_setalt(binary->dwarf, binary->common_dwarf);
    return binary->common_dwarf;
}

struct binary binary_open(const char *path, const char *build_id)
{
    elf_version(EV_CURRENT);
    struct binary binary = {.code = open_elf(path, build_id)};
    char *debug_path = NULL;
    if (binary.code)
        binary.dwarf = dwarf_begin_elf(binary.code, DWARF_C_READ, NULL);
    if (binary.code && !binary.dwarf)
        binary.debug = open_linked(path, dwelf_elf_gnu_debuglink(binary.code, &(GElf_Word){0}),
                                   build_id, &debug_path);
    if (binary.debug)
        binary.dwarf = dwarf_begin_elf(binary.debug, DWARF_C_READ, NULL);
    if (binary.dwarf && !add_common_file(&binary, debug_path ? debug_path : path)) {
        dwarf_end(binary.dwarf);
        binary.dwarf = NULL;
    }
    free(debug_path);
    return binary;
}

void binary_close(struct binary *binary)
{
    dwarf_end(binary->dwarf);
    dwarf_end(binary->common_dwarf);
    elf_end(binary->common);
    elf_end(binary->debug);
    elf_end(binary->code);
    *binary = (struct binary){0};
}

static const char *search_table(Elf *elf, GElf_Word table_type, uint64_t address)
{
    if (!elf || gelf_getclass(elf) != ELFCLASS64)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        Elf_Data *data;
        if (!gelf_getshdr(section, &header) || header.sh_type != table_type ||
            !(data = elf_getdata(section, NULL)))
            continue;
        /* A finding needs few addresses, so one pass costs less than sorting the table. */
        const Elf64_Sym *symbols = data->d_buf;
        for (size_t i = 0; symbols && i < data->d_size / sizeof *symbols; i++)
            if (address - symbols[i].st_value < symbols[i].st_size &&
                ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC)
                return elf_strptr(elf, header.sh_link, symbols[i].st_name);
    }
    return NULL;
}

const char *binary_symbol_at(const struct binary *binary, uint64_t address)
{
    const char *name = search_table(binary->debug, SHT_SYMTAB, address);
    if (!name)
        name = search_table(binary->code, SHT_SYMTAB, address);
    return name ? name : search_table(binary->code, SHT_DYNSYM, address);
}
