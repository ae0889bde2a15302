#include "tracer/stacks/modules.h"

#include "base/array.h"
#include "symbols/binary.h"
#include "tracer/journal/definitions.h"

#include <link.h>
#include <stdio.h>
#include <string.h>

enum {
    LONGEST_BUILD_ID = 64
};

struct module {
    uintptr_t start, end, bias;
    char *name;
    char build_id[2 * LONGEST_BUILD_ID + 1];
    uint32_t id; /* 0 until it is recorded */
};

struct module_list {
    struct module *items;
    size_t count, capacity;
};

struct lock modules_lock = LOCK(RANK_OWNER);
static struct module_list modules GUARDED_BY(modules_lock);
static uint32_t recorded GUARDED_BY(modules_lock);
static uint64_t departures GUARDED_BY(modules_lock);
static _Atomic uint64_t known_generation;

static int read_generation(struct dl_phdr_info *info, size_t size, void *generation)
{
    (void)size;
    *(uint64_t *)generation = info->dlpi_adds + info->dlpi_subs;
    return 1;
}

uint64_t modules_generation(void)
{
    uint64_t generation = 0;
    loader_walk_begins();
    dl_iterate_phdr(read_generation, &generation);
    loader_walk_ends();
    return generation;
}

static void read_build_id(struct module *module, const ElfW(Phdr) * segment)
{
    const char *next = (const char *)(module->bias + segment->p_vaddr),
               *end = next + segment->p_memsz;
    size_t slack = segment->p_align == 8 ? 7 : 3;
    while (next + sizeof(ElfW(Nhdr)) <= end) {
        const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)next;
        const char *content = next + ((sizeof *note + note->n_namesz + slack) & ~slack);
        next = content + ((note->n_descsz + slack) & ~slack);
        if (next <= end && note->n_type == NT_GNU_BUILD_ID && note->n_descsz <= LONGEST_BUILD_ID &&
            note->n_namesz == sizeof "GNU" && memcmp(note + 1, "GNU", sizeof "GNU") == 0)
            for (size_t i = 0; i < note->n_descsz; i++)
                snprintf(module->build_id + 2 * i, 3, "%02x", (unsigned char)content[i]);
    }
}

/* A failed allocation must not jump out from under the loader's lock, so this only counts the
 * modules that do not fit. */
static int list_module(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    struct module_list *list = data;
    if (list->count++ >= list->capacity)
        return 0;
    struct module *module = &list->items[list->count - 1];
    *module = (struct module){
        .start = UINTPTR_MAX, .bias = info->dlpi_addr, .name = strdup(info->dlpi_name)};
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum;
         segment++) {
        uintptr_t start = module->bias + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && start < module->start)
            module->start = start;
        if (segment->p_type == PT_LOAD && start + segment->p_memsz > module->end)
            module->end = start + segment->p_memsz;
        if (segment->p_type == PT_NOTE)
            read_build_id(module, segment);
    }
    return 0;
}

static void free_list(struct module_list *list)
{
    for (size_t i = 0; i < list->count && i < list->capacity; i++)
        free(list->items[i].name);
    free(list->items);
}

static struct module_list list_modules(void)
{
    struct module_list list = {0};
    do {
        size_t capacity = list.count + 64;
        free_list(&list);
        list = (struct module_list){alloc_zeroed(capacity * sizeof *list.items), 0, capacity};
        loader_walk_begins();
        dl_iterate_phdr(list_module, &list);
        loader_walk_ends();
    } while (list.count > list.capacity);
    return list;
}

/* The kernel leaves the gap between the loader's segments free, so other modules may lie in it. */
static struct module *module_at(const struct module_list *list, uintptr_t address)
{
    struct module *innermost = NULL;
    FOR_EACH (module, list)
        if (address >= module->start && address < module->end && module->name &&
            (!innermost || module->start > innermost->start))
            innermost = module;
    return innermost;
}

/* Leaves the old list in the place of the current one. */
static void adopt(struct module_list *current) NEEDS(modules_lock)
{
    FOR_EACH (old, &modules) {
        struct module *same = old->id ? module_at(current, old->start) : NULL;
        if (same && same->bias == old->bias && strcmp(same->name, old->name) == 0 &&
            strcmp(same->build_id, old->build_id) == 0)
            same->id = old->id;
        else
            departures += old->id != 0;
    }
    struct module_list old = modules;
    modules = *current;
    *current = old;
}

void modules_refresh(uint64_t generation)
{
    if (generation <= known_generation)
        return;
    struct module_list current = list_modules();
    lock_take(&modules_lock);
    if (generation > known_generation) {
        adopt(&current);
        known_generation = generation;
    }
    lock_release(&modules_lock);
    free_list(&current);
}

uint64_t modules_departures(void)
{
    return departures;
}

static char *path_of(const char *name)
{
    char *path = realpath(name[0] ? name : "/proc/self/exe", NULL);
    return path ? path : alloc_string(name);
}

static void record_module(struct module *module) NEEDS(modules_lock)
{
    char *path = path_of(module->name);
    struct module_event event = {EVENT_HEAD(EVENT_MODULE, module_event)};
    event.path = record_string(path);
    event.build_id = record_string(module->build_id);
    event.id = module->id = ++recorded;
    record(&event.head);
    free(path);
}

uint64_t modules_portable_address(uintptr_t address)
{
    struct module *module = module_at(&modules, address);
    if (module && !module->id && recorded + 1 < PYTHON_MODULE)
        record_module(module);
    if (!module || !module->id)
        return address & ADDRESS_OFFSET_MASK;
    return (uint64_t)module->id << ADDRESS_MODULE_SHIFT | (address - module->bias);
}

const char *modules_name_at(uintptr_t address)
{
    const struct module *module = module_at(&modules, address);
    return module ? module->name : "";
}

char *modules_symbol_at(uintptr_t address)
{
    struct module_list current = list_modules();
    const struct module *module = module_at(&current, address);
    char *name = NULL;
    if (module) {
        char *path = path_of(module->name);
        struct binary binary = binary_open(path, module->build_id);
        const char *symbol = binary_symbol_at(&binary, address - module->bias);
        name = symbol ? alloc_string(symbol) : NULL;
        binary_close(&binary);
        free(path);
    }
    free_list(&current);
    return name;
}

UNCHECKED void modules_forget(void)
{
    modules_lock = (struct lock)LOCK(RANK_OWNER);
    modules = (struct module_list){0};
    recorded = 0;
    known_generation = 0;
}
