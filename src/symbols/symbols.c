#include "symbols/symbols.h"

#include "base/paths.h"
#include "base/text.h"
#include "base/threads.h"
#include "symbols/binary.h"
#include "trace/names.h"

#include <dwarf.h>
#include <string.h>

struct module {
    bool opened;
    struct binary binary;
    struct map positions; /* address -> struct positions */
};

static bool find_unit(Dwarf *dwarf, uint64_t address, Dwarf_Die *unit)
{
    if (dwarf_addrdie(dwarf, address, unit))
        return true;
    /* clang leaves out the address index. */
    for (Dwarf_CU *next = NULL; dwarf_get_units(dwarf, next, &next, NULL, NULL, unit, NULL) == 0;)
        if (dwarf_haspc(unit, address) > 0)
            return true;
    return false;
}

static const char *string_attribute(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static Dwarf_Word number_attribute(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr(die, name, &attribute), &number);
    return number;
}

static char *full_path(Dwarf_Die *unit, const char *file)
{
    const char *folder = file && file[0] != '/' ? string_attribute(unit, DW_AT_comp_dir) : "/";
    if (!file)
        return alloc_string("");
    if (!folder || folder[0] != '/')
        return path_tidied(file);
    char *joined = alloc_format("%s/%s", folder, file);
    char *path = path_tidied(joined);
    free(joined);
    return path;
}

static char *function_name(Dwarf_Die *function, const char *symbol)
{
    const char *name = string_attribute(function, DW_AT_linkage_name);
    if (!name)
        name = symbol ? symbol : string_attribute(function, DW_AT_name);
    return name_without_parameters(name ? name : "");
}

static const char *call_file(Dwarf_Die *unit, Dwarf_Die *inlined)
{
    Dwarf_Files *files;
    if (dwarf_getsrcfiles(unit, &files, NULL) != 0)
        return NULL;
    return dwarf_filesrc(files, number_attribute(inlined, DW_AT_call_file), NULL, NULL);
}

static bool is_function(Dwarf_Die *die)
{
    return dwarf_tag(die) == DW_TAG_subprogram || dwarf_tag(die) == DW_TAG_inlined_subroutine;
}

struct search {
    uint64_t address;
    ARRAY(Dwarf_Die) functions; /* outermost first */
};

/* dwarf_getscopes misses lambdas and other functions that are defined inside a function. */
// NOLINTNEXTLINE(misc-no-recursion): the depth is bounded
static bool find_functions(struct search *search, Dwarf_Die *parent, int depth)
{
    enum {
        DEEPEST_SCOPE = 256
    };
    Dwarf_Die die;
    if (depth > DEEPEST_SCOPE || dwarf_child(parent, &die) != 0)
        return false;
    do {
        bool holds = dwarf_haspc(&die, search->address) > 0;
        if (holds && is_function(&die))
            ARRAY_APPEND(&search->functions, die);
        if (((holds || !search->functions.count) && find_functions(search, &die, depth + 1)) ||
            holds)
            return true;
    } while (dwarf_siblingof(&die, &die) == 0);
    return false;
}

/* libdw keeps the result, so later look-ups in the unit need little stack. */
static void read_line_table(void *unit)
{
    Dwarf_Lines *lines;
    size_t count;
    dwarf_getsrclines(unit, &lines, &count);
}

static void resolve(struct positions *positions, const struct binary *binary, uint64_t address)
{
    const char *symbol = binary_symbol_at(binary, address);
    struct search search = {.address = address};
    const char *file = NULL;
    int line = 0;
    Dwarf_Die unit;
    if (binary->dwarf && find_unit(binary->dwarf, address, &unit) &&
        run_with_roomy_stack(read_line_table, &unit)) {
        Dwarf_Line *row = dwarf_getsrc_die(&unit, address);
        file = dwarf_linesrc(row, NULL, NULL);
        dwarf_lineno(row, &line);
        find_functions(&search, &unit, 0);
    }
    for (size_t i = search.functions.count; i-- > 0;) {
        Dwarf_Die *function = &search.functions.items[i];
        ARRAY_APPEND(&positions->list, (struct position){function_name(function, i ? NULL : symbol),
                                                         full_path(&unit, file), (uint32_t)line});
        file = call_file(&unit, function);
        line = (int)number_attribute(function, DW_AT_call_line);
    }
    if (!search.functions.count)
        ARRAY_APPEND(&positions->list,
                     (struct position){name_without_parameters(symbol ? symbol : ""),
                                       full_path(&unit, file), (uint32_t)line});
    ARRAY_FREE(&search.functions);
}

const struct positions *symbols_resolve(struct symbols *symbols, const char *path,
                                        const char *build_id, uint64_t address)
{
    char *key = alloc_format("%s %s", build_id, path);
    struct module *module = map_insert(&symbols->modules, key, strlen(key), sizeof *module);
    free(key);
    if (!module->opened) {
        module->binary = binary_open(path, build_id);
        if (!module->binary.code && path[0] == '/' && !symbols->missing_count++)
            symbols->first_missing = alloc_string(path);
    }
    module->opened = true;

    struct positions *positions = MAP_INSERT(&module->positions, address, struct positions);
    if (!positions->list.count)
        resolve(positions, &module->binary, address);
    return positions;
}

bool symbols_name_matches(struct symbols *symbols, const char *glob, const char *mangled)
{
    bool *matches = map_find(&symbols->matches, mangled, strlen(mangled));
    if (!matches) {
        matches = map_insert(&symbols->matches, mangled, strlen(mangled), sizeof *matches);
        *matches = name_matches(glob, mangled);
    }
    return *matches;
}

void positions_free(struct positions *positions)
{
    FOR_EACH (position, &positions->list) {
        free(position->function);
        free(position->file);
    }
    ARRAY_FREE(&positions->list);
}

void symbols_free(struct symbols *symbols)
{
    free(symbols->first_missing);
    map_clear(&symbols->matches);
    map_clear(&symbols->glob_results);
    MAP_FOR_EACH (struct module, module, &symbols->modules) {
        MAP_FOR_EACH (struct positions, positions, &module->positions)
            positions_free(positions);
        map_clear(&module->positions);
        binary_close(&module->binary);
    }
    map_clear(&symbols->modules);
}
