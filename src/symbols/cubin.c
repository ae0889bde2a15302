#include "symbols/cubin.h"

#include "base/alloc.h"
#include "base/text.h"
#include "trace/events.h"

#include <gelf.h>
#include <stdlib.h>
#include <string.h>

/* None of this is documented. Where in doubt, a kernel is taken to have an assert. */
enum {
    ENTRY_POINT = 0x10, /* in a symbol's st_other */
    INSTRUCTION_SIZE = 16,
    OPCODE_MASK = 0xfff,
    OPCODE_TRIGGER = 0x82d, /* PREEXIT, from sm_90 on */
    ALWAYS_EXIT = 0x794d,   /* with its predicate, from sm_70 on */
    CALL_SIZE = 2 * sizeof(uint32_t),
    DEEPEST_CALL = 32,
    DIRECT_CALLS = -1, /* heads the first part of the call graph; the later ones are of pointers */
};

struct cubin {
    Elf *elf;
    const Elf64_Sym *symbols;
    size_t count, names;
    const char *calls; /* pairs of a caller's and a callee's symbol */
    size_t call_count;
    struct cubin_bytes strings;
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
        } else if (name && strcmp(name, ".nv.global.init") == 0 &&
                   (data = elf_rawdata(section, NULL))) {
            cubin->strings = (struct cubin_bytes){data->d_buf, data->d_size};
        }
    }
}

static struct cubin_bytes code_of(const struct cubin *cubin, const Elf64_Sym *symbol)
{
    Elf_Scn *section = symbol->st_shndx ? elf_getscn(cubin->elf, symbol->st_shndx) : NULL;
    Elf_Data *code = section ? elf_rawdata(section, NULL) : NULL;
    return code && code->d_buf ? (struct cubin_bytes){code->d_buf, code->d_size}
                               : (struct cubin_bytes){0};
}

/* The opcode and its predicate. */
static unsigned instruction_at(struct cubin_bytes code, size_t index)
{
    const uint8_t *instruction = (const uint8_t *)code.bytes + index * INSTRUCTION_SIZE;
    return instruction[0] | (unsigned)instruction[1] << 8;
}

static bool triggers_early(const struct cubin *cubin, const Elf64_Sym *symbol)
{
    struct cubin_bytes code = code_of(cubin, symbol);
    for (size_t i = 0; i < code.size / INSTRUCTION_SIZE; i++)
        if ((instruction_at(code, i) & OPCODE_MASK) == OPCODE_TRIGGER)
            return true;
    return false;
}

/* Every kernel's first instruction loads its stack pointer. */
static bool is_empty(const struct cubin *cubin, const Elf64_Sym *symbol)
{
    struct cubin_bytes code = code_of(cubin, symbol);
    return code.size / INSTRUCTION_SIZE >= 2 && instruction_at(code, 1) == ALWAYS_EXIT;
}

/* A C++ function that could not be inlined follows its kernel, in the same section. */
static void flag_kernel_around(struct cubin *cubin, const Elf64_Sym *function, uint8_t flag)
{
    for (size_t i = 0; i < cubin->count; i++)
        if (is_kernel(&cubin->symbols[i]) && cubin->symbols[i].st_shndx == function->st_shndx)
            cubin->flags[i] |= flag;
}

static bool launches_work(const char *name)
{
    return strcmp(name, "cudaGraphLaunch") == 0 ||
           ((starts_with(name, "__cuda") || starts_with(name, "cuda")) &&
            strstr(name, "LaunchDevice"));
}

static void flag_functions(struct cubin *cubin)
{
    for (size_t i = 0; i < cubin->count; i++) {
        const Elf64_Sym *symbol = &cubin->symbols[i];
        if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
            continue;
        const char *name = name_of(cubin, i);
        if (strcmp(name, "vprintf") == 0) {
            cubin->flags[i] |= KERNEL_PRINTS;
        } else if (strcmp(name, "__assertfail") == 0) {
            cubin->flags[i] |= KERNEL_ASSERTS;
        } else if (strcmp(name, "malloc") == 0) {
            cubin->flags[i] |= KERNEL_ALLOCATES;
        } else if (launches_work(name)) {
            cubin->flags[i] |= KERNEL_LAUNCHES;
        } else if (name[0] == '$' && strstr(name + 1, "$_Z")) {
            flag_kernel_around(cubin, symbol, KERNEL_MAY_RECURSE);
        } else if (name[0] != '$' && triggers_early(cubin, symbol)) {
            cubin->flags[i] |= KERNEL_TRIGGERS_EARLY;
        }
    }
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

static bool calls_through_pointers(const struct cubin *cubin)
{
    bool is_direct = true;
    for (size_t i = 0; i < cubin->call_count; i++) {
        int32_t call[2];
        memcpy(call, cubin->calls + CALL_SIZE * i, sizeof call);
        if (!call[0] && call[1] < 0)
            is_direct = call[1] == DIRECT_CALLS;
        else if (!is_direct)
            return true;
    }
    return false;
}

/* Returns the flags of all functions together. */
static uint8_t flag_kernels(struct cubin *cubin)
{
    flag_functions(cubin);
    int depth = 0;
    while (depth < DEEPEST_CALL && pass_flags_to_callers(cubin))
        depth++;
    uint8_t all = 0;
    for (size_t i = 0; i < cubin->count; i++) {
        all |= cubin->flags[i];
        if ((cubin->flags[i] & KERNEL_ASSERTS) && name_of(cubin, i)[0] == '$')
            flag_kernel_around(cubin, &cubin->symbols[i], KERNEL_ASSERTS);
    }
    uint8_t in_doubt = !cubin->calls ? KERNEL_PRINTS | KERNEL_ASSERTS
                       : depth == DEEPEST_CALL || calls_through_pointers(cubin) ? KERNEL_ASSERTS
                                                                                : 0;
    for (size_t i = 0; i < cubin->count; i++)
        cubin->flags[i] |= all & in_doubt;
    return all;
}

struct cubin_bytes cubin_read(const char *image, size_t size,
                              void (*found)(const struct cubin_kernel *kernel, void *data),
                              void *data)
{
    elf_version(EV_CURRENT);
    struct cubin cubin = {.elf = image ? elf_memory((char *)image, size) : NULL};
    bool asserts = false;
    if (cubin.elf && gelf_getclass(cubin.elf) == ELFCLASS64)
        find_tables(&cubin);
    if (cubin.symbols) {
        cubin.flags = alloc_zeroed(cubin.count);
        asserts = flag_kernels(&cubin) & KERNEL_ASSERTS;
        for (uint32_t i = 0; i < cubin.count; i++)
            if (is_kernel(&cubin.symbols[i]))
                found(&(struct cubin_kernel){name_of(&cubin, i),
                                             cubin.flags[i] | (is_empty(&cubin, &cubin.symbols[i])
                                                                   ? KERNEL_IS_EMPTY
                                                                   : 0),
                                             i, (uint32_t)cubin.symbols[i].st_size},
                      data);
        free(cubin.flags);
    }
    elf_end(cubin.elf);
    return asserts ? cubin.strings : (struct cubin_bytes){0};
}
