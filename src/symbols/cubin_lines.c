#include "symbols/cubin_lines.h"

#include "base/paths.h"
#include "base/text.h"
#include "base/threads.h"
#include "trace/names.h"

#include <elfutils/libdw.h>
#include <gelf.h>

enum {
    DEEPEST_INLINING = 64
};

#define ELSEWHERE (UINT64_C(1) << 40)

static const char *section_name(Elf *elf, Elf_Scn *section)
{
    size_t names;
    GElf_Shdr header;
    const char *name = elf_getshdrstrndx(elf, &names) == 0 && gelf_getshdr(section, &header)
                           ? elf_strptr(elf, names, header.sh_name)
                           : NULL;
    return name ? name : "";
}

static Elf_Scn *section_named(Elf *elf, const char *name)
{
    Elf_Scn *section = NULL;
    while ((section = elf_nextscn(elf, section)) && strcmp(section_name(elf, section), name) != 0)
        continue;
    return section;
}

static bool is_needed(const char *name)
{
    static const char *const NEEDED[] = {".shstrtab",   ".strtab",         ".symtab",
                                         ".debug_line", ".rel.debug_line", ".rela.debug_line",
                                         ".debug_str"};
    for (size_t i = 0; i < COUNT_OF(NEEDED); i++)
        if (strcmp(name, NEEDED[i]) == 0)
            return true;
    return false;
}

static size_t append_aligned(struct text *copy, const void *bytes, size_t size)
{
    static const char PADDING[sizeof(uint64_t)];
    text_add_bytes(copy, PADDING, -copy->length % sizeof PADDING);
    text_add_bytes(copy, bytes, size);
    return copy->length - size;
}

/* The sections keep their numbers, and those that are not needed become empty. */
static struct cubin_bytes copy_needed(Elf *elf, Elf64_Ehdr header, size_t most)
{
    struct text copy = {0};
    ARRAY(Elf64_Shdr) sections = {0};
    append_aligned(&copy, &header, sizeof header);
    for (Elf_Scn *section = elf_getscn(elf, 0); section; section = elf_nextscn(elf, section)) {
        GElf_Shdr kept = {0};
        Elf_Data *data = is_needed(section_name(elf, section)) ? elf_rawdata(section, NULL) : NULL;
        if (!sections.count)
            gelf_getshdr(section, &kept);
        else if (data && data->d_buf && copy.length <= most && gelf_getshdr(section, &kept))
            kept.sh_offset = append_aligned(&copy, data->d_buf, data->d_size);
        ARRAY_APPEND(&sections, kept);
    }
    header.e_phoff = header.e_phnum = 0;
    header.e_shoff = append_aligned(&copy, sections.items, sections.count * sizeof *sections.items);
    memcpy(copy.bytes, &header, sizeof header);
    ARRAY_FREE(&sections);
    return (struct cubin_bytes){alloc_resized(copy.bytes, copy.length), copy.length};
}

struct cubin_bytes cubin_lines_copy(const char *image, size_t size)
{
    elf_version(EV_CURRENT);
    Elf *elf = image ? elf_memory((char *)image, size) : NULL;
    GElf_Ehdr header;
    struct cubin_bytes copy = {0};
    if (elf && gelf_getclass(elf) == ELFCLASS64 && gelf_getehdr(elf, &header) &&
        section_named(elf, ".debug_line"))
        copy = copy_needed(elf, header, size);
    elf_end(elf);
    return copy;
}

struct search {
    Elf *elf;
    Elf_Data *symbols, *table, *with_addends, *plain; /* the last two are relocations */
    GElf_Sym kernel;
    uint64_t offset;
    Dwarf *dwarf;
    Dwarf_Lines *lines;
    Dwarf_Line *row;
};

/* One sequence of rows, whose address a relocation fills in. */
struct sequence {
    char *address;
    uint64_t start; /* in the kernel's section, or ELSEWHERE */
};

static bool read_sequence(const struct search *search, size_t index, struct sequence *sequence)
{
    Elf_Data *table = search->table, *with_addends = search->with_addends, *plain = search->plain;
    size_t first_plain = with_addends ? with_addends->d_size / sizeof(Elf64_Rela) : 0;
    GElf_Rela relocation;
    GElf_Rel without;
    GElf_Sym symbol;
    if (index < first_plain ? !gelf_getrela(with_addends, (int)index, &relocation)
                            : !gelf_getrel(plain, (int)(index - first_plain), &without))
        return false;
    if (index >= first_plain)
        relocation = (GElf_Rela){without.r_offset, without.r_info};
    if (!table || !table->d_buf || table->d_size < sizeof(uint64_t) ||
        relocation.r_offset > table->d_size - sizeof(uint64_t) ||
        !gelf_getsym(search->symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
        return false;
    sequence->address = (char *)table->d_buf + relocation.r_offset;
    if (index >= first_plain)
        memcpy(&relocation.r_addend, sequence->address, sizeof relocation.r_addend);
    sequence->start = symbol.st_shndx == search->kernel.st_shndx
                          ? symbol.st_value + (uint64_t)relocation.r_addend
                          : ELSEWHERE;
    return true;
}

/* Every kernel's rows start at 0, and an inlined row names its caller by a number that counts from
 * the start of its sequence. libdw sorts the rows and counts from the first of all, so the sequence
 * that holds the instruction is put at 0 and the others behind it. Returns where it starts. */
static uint64_t isolate_sequence(const struct search *search)
{
    struct sequence best = {NULL, ELSEWHERE}, next;
    for (size_t i = 0; read_sequence(search, i, &next); i++) {
        if (next.start <= search->offset && (!best.address || next.start > best.start))
            best = next;
        memcpy(next.address, &(uint64_t){ELSEWHERE}, sizeof(uint64_t));
    }
    if (best.address)
        memset(best.address, 0, sizeof(uint64_t));
    return best.start;
}

static Dwarf_Line *row_at(Dwarf_Lines *lines, size_t count, uint64_t offset)
{
    Dwarf_Line *found = NULL;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Line *row = dwarf_onesrcline(lines, i);
        Dwarf_Addr address = 0;
        bool ends = false;
        dwarf_lineaddr(row, &address);
        dwarf_lineendsequence(row, &ends);
        if (address > offset)
            break;
        found = ends ? NULL : row;
    }
    return found;
}

static void find_row(void *data)
{
    struct search *search = data;
    uint64_t start = isolate_sequence(search);
    search->dwarf = start < ELSEWHERE ? dwarf_begin_elf(search->elf, DWARF_C_READ, NULL) : NULL;
    Dwarf_CU *unit = NULL;
    size_t count;
    for (Dwarf_Off next = 0; search->dwarf && !search->row &&
                             dwarf_next_lines(search->dwarf, next, &next, &unit, NULL, NULL,
                                              &search->lines, &count) == 0;)
        search->row = row_at(search->lines, count, search->offset - start);
}

/* A function that could not be inlined follows its kernel, and is named "$KERNEL$FUNCTION". */
static const char *function_at(const struct search *search, size_t names)
{
    GElf_Sym best = search->kernel, symbol;
    for (int i = 0; gelf_getsym(search->symbols, i, &symbol); i++)
        if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx == best.st_shndx &&
            symbol.st_value > best.st_value && search->offset - symbol.st_value < symbol.st_size)
            best = symbol;
    const char *name = elf_strptr(search->elf, names, best.st_name);
    return !name ? "" : name[0] == '$' ? strrchr(name, '$') + 1 : name;
}

static struct positions list_callers(const struct search *search, const char *outermost)
{
    struct positions positions = {0};
    for (Dwarf_Line *row = search->row; row && positions.list.count < DEEPEST_INLINING;) {
        Dwarf_Line *caller = dwarf_linecontext(search->lines, row);
        const char *function = caller ? dwarf_linefunctionname(search->dwarf, row) : outermost;
        const char *file = dwarf_linesrc(row, NULL, NULL);
        int line = 0;
        dwarf_lineno(row, &line);
        ARRAY_APPEND(&positions.list,
                     (struct position){name_without_parameters(function ? function : ""),
                                       path_tidied(file ? file : ""), (uint32_t)line});
        row = caller;
    }
    return positions;
}

struct positions cubin_lines_find(struct cubin_bytes copy, uint32_t kernel_symbol, uint64_t offset)
{
    struct search search = {copy.bytes ? elf_memory(copy.bytes, copy.size) : NULL};
    struct positions positions = {0};
    Elf_Scn *symbols = section_named(search.elf, ".symtab");
    GElf_Shdr header;
    search.symbols = elf_getdata(symbols, NULL);
    search.table = elf_rawdata(section_named(search.elf, ".debug_line"), NULL);
    search.with_addends = elf_getdata(section_named(search.elf, ".rela.debug_line"), NULL);
    search.plain = elf_getdata(section_named(search.elf, ".rel.debug_line"), NULL);
    if (gelf_getshdr(symbols, &header) &&
        gelf_getsym(search.symbols, (int)kernel_symbol, &search.kernel)) {
        search.offset = search.kernel.st_value + offset;
        run_with_roomy_stack(find_row, &search);
        positions = list_callers(&search, function_at(&search, header.sh_link));
    }
    dwarf_end(search.dwarf);
    elf_end(search.elf);
    return positions;
}
