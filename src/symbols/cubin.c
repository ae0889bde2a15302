#include "symbols/cubin.h"

#include "base/alloc.h"
#include "base/text.h"
#include "trace/events.h"

#include <gelf.h>
#include <stdlib.h>
#include <string.h>

/* None of this is documented. A wrong guess costs a hint or a marker's place, never a finding. */
enum {
    ENTRY_POINT = 0x10, /* in a symbol's st_other */
    INSTRUCTION_SIZE = 16,
    OPCODE_MASK = 0xfff,
    OPCODE_TRIGGER = 0x82d, /* PREEXIT, from sm_90 on */
    CALL_SIZE = 2 * sizeof(uint32_t),
    DEEPEST_CALL = 32,
};

struct cubin {
    Elf *elf;
    const Elf64_Sym *symbols;
    size_t count, names;
    const char *calls; /* pairs of a caller's and a callee's symbol */
    size_t call_count;
    uint8_t *flags; /* by symbol */
};

static const char *name_of(const struct cubin *cubin, size_t symbol)
{
    const char *name = elf_strptr(cubin->elf, cubin->names, cubin->symbols[symbol].st_name);
    return name ? name : "";
}

static bool is_kernel(const Elf64_Sym *symbol)
{
    return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && (symbol->st_other & ENTRY_POINT);
}

static void find_tables(struct cubin *cubin)
{
    size_t section_names;
    if (elf_getshdrstrndx(cubin->elf, &section_names) != 0)
        return;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(cubin->elf, section));) {
        GElf_Shdr header;
        const char *name = gelf_getshdr(section, &header)
                               ? elf_strptr(cubin->elf, section_names, header.sh_name)
                               : NULL;
        Elf_Data *data;
        if (name && header.sh_type == SHT_SYMTAB && (data = elf_getdata(section, NULL))) {
            cubin->symbols = data->d_buf;
            cubin->count = data->d_size / sizeof *cubin->symbols;
            cubin->names = header.sh_link;
        } else if (name && strcmp(name, ".nv.callgraph") == 0 &&
                   (data = elf_rawdata(section, NULL)) && data->d_buf) {
            cubin->calls = data->d_buf;
            cubin->call_count = data->d_size / CALL_SIZE;
        }
    }
}

static bool triggers_early(const struct cubin *cubin, const Elf64_Sym *symbol)
{
    Elf_Scn *section = symbol->st_shndx ? elf_getscn(cubin->elf, symbol->st_shndx) : NULL;
    Elf_Data *code = section ? elf_rawdata(section, NULL) : NULL;
    for (size_t i = 0; code && code->d_buf && i + INSTRUCTION_SIZE <= code->d_size;
         i += INSTRUCTION_SIZE) {
        const uint8_t *instruction = (const uint8_t *)code->d_buf + i;
        if (((instruction[0] | instruction[1] << 8) & OPCODE_MASK) == OPCODE_TRIGGER)
            return true;
    }
    return false;
}

/* A C++ function that could not be inlined follows its kernel, in the same section. */
static void flag_kernel_around(struct cubin *cubin, const Elf64_Sym *function)
{
    for (size_t i = 0; i < cubin->count; i++)
        if (is_kernel(&cubin->symbols[i]) && cubin->symbols[i].st_shndx == function->st_shndx)
            cubin->flags[i] |= KERNEL_MAY_RECURSE;
}

static bool launches_work(const char *name)
{
    return strcmp(name, "cudaGraphLaunch") == 0 ||
           ((starts_with(name, "__cuda") || starts_with(name, "cuda")) &&
            strstr(name, "LaunchDevice"));
}

static void flag_functions(struct cubin *cubin)
{
    bool prints = false;
    for (size_t i = 0; i < cubin->count; i++) {
        const Elf64_Sym *symbol = &cubin->symbols[i];
        if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
            continue;
        const char *name = name_of(cubin, i);
        if (strcmp(name, "vprintf") == 0) {
            cubin->flags[i] |= KERNEL_PRINTS;
            prints = true;
        } else if (launches_work(name)) {
            cubin->flags[i] |= KERNEL_LAUNCHES;
        } else if (name[0] == '$' && strstr(name + 1, "$_Z")) {
            flag_kernel_around(cubin, symbol);
        } else if (name[0] != '$' && triggers_early(cubin, symbol)) {
            cubin->flags[i] |= KERNEL_TRIGGERS_EARLY;
        }
    }
    for (size_t i = 0; prints && !cubin->calls && i < cubin->count; i++)
        cubin->flags[i] |= KERNEL_PRINTS;
}

static bool pass_flags_to_callers(struct cubin *cubin)
{
    bool changed = false;
    for (size_t i = 0; i < cubin->call_count; i++) {
        uint32_t call[2];
        memcpy(call, cubin->calls + CALL_SIZE * i, sizeof call);
        if (call[0] >= cubin->count || call[1] >= cubin->count)
            continue;
        uint8_t inherited = cubin->flags[call[1]] | (call[0] == call[1] ? KERNEL_MAY_RECURSE : 0);
        changed |= (inherited & ~cubin->flags[call[0]]) != 0;
        cubin->flags[call[0]] |= inherited;
    }
    return changed;
}

void cubin_read_flags(const char *image, size_t size,
                      void (*found)(const char *name, uint32_t flags))
{
    elf_version(EV_CURRENT);
    struct cubin cubin = {.elf = image ? elf_memory((char *)image, size) : NULL};
    if (cubin.elf && gelf_getclass(cubin.elf) == ELFCLASS64)
        find_tables(&cubin);
    if (cubin.symbols) {
        cubin.flags = alloc_zeroed(cubin.count);
        flag_functions(&cubin);
        for (int depth = 0; depth < DEEPEST_CALL && pass_flags_to_callers(&cubin); depth++)
            continue;
        for (size_t i = 0; i < cubin.count; i++)
            if (cubin.flags[i] && is_kernel(&cubin.symbols[i]))
                found(name_of(&cubin, i), cubin.flags[i]);
        free(cubin.flags);
    }
    elf_end(cubin.elf);
}
