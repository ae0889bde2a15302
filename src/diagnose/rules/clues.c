#include "diagnose/rules/clues.h"

#include "diagnose/rules/parameters.h"
#include "diagnose/rules/rules.h"

void collect_argument(struct diagnosis *diagnosis, const void *event)
{
    ARRAY_APPEND(&diagnosis->evidence.arguments, *(const struct argument_event *)event);
}

/* The tracer sends one launch's together. */
struct map index_arguments(const struct evidence *evidence)
{
    struct map index = {0};
    for (size_t i = evidence->arguments.count; i-- > 0;) {
        uint64_t key[] = {evidence->arguments.items[i].sequence, evidence->arguments.items[i].node};
        *MAP_INSERT(&index, key, size_t) = i;
    }
    return index;
}

static enum flaw flaw_of(const struct clue *clue, const struct context_event *gpu)
{
    const struct pointer_facts *facts = &clue->argument->value;
    unsigned alignment = clue->is_inside ? 0 : pointee_size(clue->type);
    bool is_legal_host_memory =
        facts->kind == MEMORY_PAGEABLE && (gpu->flags & CONTEXT_READS_HOST_MEMORY);
    if (facts->freed_stack && !is_legal_host_memory)
        return FLAW_FREED;
    if (facts->kind == MEMORY_NULL)
        return FLAW_NULL;
    if (facts->kind == MEMORY_PAGEABLE && !is_legal_host_memory)
        return FLAW_HOST;
    if (facts->kind == MEMORY_DEVICE && facts->device != gpu->device &&
        facts->device != (uint32_t)UNKNOWN)
        return FLAW_OTHER_DEVICE;
    return alignment && facts->address % alignment ? FLAW_MISALIGNED : FLAW_NONE;
}

/* Without the fault's address, only a word that is known to be a pointer is called null. What is
 * read through a stale pointer can send a later access anywhere. */
static bool could_cause(const struct clue *clue, int error, const struct evidence *evidence)
{
    const struct access_event *access = &evidence->access;
    if (clue->flaw == FLAW_MISALIGNED)
        return error == ERROR_MISALIGNED;
    if (error != ERROR_ILLEGAL_ADDRESS && error != ERROR_INVALID_PC)
        return false;
    bool is_stray = !clue->is_inside && (clue->flaw == FLAW_HOST ||
                                         (clue->flaw == FLAW_NULL && type_is_pointer(clue->type)));
    if (access->space)
        return clue->bearing.relation == RELATION_INTO ||
               (is_stray && stray_pointer_reaches(access, &clue->argument->value)) ||
               (clue->flaw == FLAW_FREED && access->space == SPACE_GLOBAL && !clue->is_inside);
    /* Memory that is not there gives a page fault, and that has no instruction. */
    if (evidence->instruction.kernel)
        return clue->flaw == FLAW_FREED && !clue->is_inside;
    return clue->flaw == FLAW_NULL ? type_is_pointer(clue->type)
                                   : clue->flaw == FLAW_FREED || !clue->is_inside;
}

struct clues examine_arguments(const struct diagnosis *diagnosis, const struct map *index,
                               struct suspect *suspect, int error)
{
    const struct catalog *catalog = &diagnosis->catalog;
    const struct evidence *evidence = &diagnosis->evidence;
    uint64_t key[] = {suspect->work.sequence, suspect->node};
    const size_t *first = MAP_FIND(index, key);
    struct clues clues = {0};
    for (size_t i = first ? *first : SIZE_MAX; i < evidence->arguments.count; i++) {
        const struct argument_event *argument = &evidence->arguments.items[i];
        bool is_inner = argument->head.type == EVENT_INNER_POINTER;
        if (argument->sequence != key[0] || argument->node != key[1] ||
            (is_inner && argument->index >= suspect->arguments.count))
            break;
        if (!is_inner) {
            char *type = parameter_type(
                catalog_kernel_name(catalog, catalog_kernel_of(catalog, &suspect->work)),
                argument->index);
            ARRAY_APPEND(&suspect->arguments,
                         (struct argument){type, argument_value(type, argument),
                                           argument_as_integer(type, argument)});
        }
        const char *type = is_inner ? suspect->arguments.items[argument->index].type
                                    : ARRAY_LAST(&suspect->arguments)->type;
        if (!is_inner && (argument->size != sizeof(uint64_t) || type_is_number(type)))
            continue;
        struct clue clue = {argument, type, is_inner || (*type && !type_is_pointer(type))};
        clue.bearing =
            bearing_of(&evidence->access, &argument->value, is_inner ? 0 : pointee_size(type));
        clue.flaw = flaw_of(&clue, catalog_context_of(catalog, suspect->work.stream));
        clue.flaw = could_cause(&clue, error, evidence) ? clue.flaw : FLAW_NONE;
        ARRAY_APPEND(&clues.list, clue);
    }
    return clues;
}
