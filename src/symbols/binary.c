/* libdwfl would find debug files too, but it keeps descriptors open and asks debuginfod servers
 * on the network. Neither belongs in a traced program. */
#include "symbols/binary.h"

#include "base/alloc.h"
#include "base/array.h"
#include "base/text.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEBUG_FOLDER "/usr/lib/debug"

static bool has_build_id(Elf *elf, const char *expected)
{
    const void *bytes = NULL;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
    struct text hex = {0};
    for (ssize_t i = 0; i < size; i++)
        text_format(&hex, "%02x", ((const unsigned char *)bytes)[i]);
    bool same = strcmp(text_string(&hex), expected) == 0;
    text_free(&hex);
    return same;
}

static Elf *open_elf(const char *path, const char *build_id)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return NULL;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return NULL;
    Elf *elf = elf_begin(file, ELF_C_READ_MMAP, NULL);
    bool usable = elf && elf_kind(elf) == ELF_K_ELF && elf_cntl(elf, ELF_C_FDREAD) == 0;
    close(file);
    if (usable && has_build_id(elf, build_id))
        return elf;
    elf_end(elf);
    return NULL;
}

static Elf *open_debug_file(Elf *code, const char *path, const char *build_id)
{
    if (strlen(build_id) <= 2)
        return NULL;
    GElf_Word checksum;
    const char *link = dwelf_elf_gnu_debuglink(code, &checksum);
    int folder = (int)(file_name_of(path) - path);
    char *places[] = {
        alloc_format(DEBUG_FOLDER "/.build-id/%.2s/%s.debug", build_id, build_id + 2),
        link ? alloc_format("%.*s%s", folder, path, link) : NULL,
        link ? alloc_format("%.*s.debug/%s", folder, path, link) : NULL,
        link ? alloc_format(DEBUG_FOLDER "%.*s%s", folder, path, link) : NULL,
    };
    Elf *debug = NULL;
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (!debug && places[i] && strcmp(places[i], path) != 0)
            debug = open_elf(places[i], build_id);
        free(places[i]);
    }
    return debug;
}

struct binary binary_open(const char *path, const char *build_id)
{
    elf_version(EV_CURRENT);
    struct binary binary = {.code = open_elf(path, build_id)};
    if (binary.code)
        binary.dwarf = dwarf_begin_elf(binary.code, DWARF_C_READ, NULL);
    if (binary.code && !binary.dwarf)
        binary.debug = open_debug_file(binary.code, path, build_id);
    if (binary.debug)
        binary.dwarf = dwarf_begin_elf(binary.debug, DWARF_C_READ, NULL);
    return binary;
}

void binary_close(struct binary *binary)
{
    dwarf_end(binary->dwarf);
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
