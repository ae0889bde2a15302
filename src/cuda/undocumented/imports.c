#include "cuda/undocumented/imports.h"

#include "base/peek.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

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

bool import_replace(void **slot, void *function)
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
void **import_find(void *library, const char *name)
{
    struct link_map *module = NULL;
    if (dlinfo(library, RTLD_DI_LINKMAP, (void *)&module) != 0)
        return NULL;
    void **slot = dynamic_value(module, DT_PLTREL) == DT_RELA
                      ? find_in_table(module, DT_JMPREL, DT_PLTRELSZ, name)
                      : NULL;
    return slot ? slot : find_in_table(module, DT_RELA, DT_RELASZ, name);
}
