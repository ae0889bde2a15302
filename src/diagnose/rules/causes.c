/* Why a kernel faulted: what was at the address, and which argument leads there. */
#include "diagnose/rules/clues.h"
#include "diagnose/rules/parameters.h"
#include "diagnose/rules/rules.h"
#include "trace/names.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MOST_SUSPECTS_EXPLAINED = 3,
    MOST_ZEROS_NAMED = 4
};

/* How well a clue explains the fault. */
enum weight {
    WEIGHT_NONE,
    WEIGHT_DISTANT, /* these two are said only of a lone suspect */
    WEIGHT_ZERO,    /* a word that may be a null pointer */
    WEIGHT_FLAW,
    WEIGHT_WRAP,
    WEIGHT_NEAR,
    WEIGHT_INTO
};

struct examined {
    struct suspect suspect;
    struct clues clues;
    const struct clue *best; /* null if there is none */
    enum weight weight;
    size_t place;
};

struct inquiry {
    const struct catalog *catalog;
    const struct access_event *access;
    struct finding *finding;
    const struct suspect *suspect; /* the one being explained */
    uint32_t shown_stack;          /* of the last allocation that a note has shown */
};

void collect_access(struct diagnosis *diagnosis, const void *event)
{
    diagnosis->evidence.access = *(const struct access_event *)event;
}

static const char *access_noun(uint32_t kind)
{
    static const char *const NOUNS[] = {"an access", "a read", "a write", "an atomic operation"};
    return NOUNS[kind < COUNT_OF(NOUNS) ? kind : 0];
}

static void offer_help(struct finding *finding, const char *help)
{
    finding->help = finding->help ? finding->help : alloc_string(help);
}

static enum weight weight_of(const struct clue *clue)
{
    static const enum weight WEIGHTS[] = {[RELATION_FAR] = WEIGHT_DISTANT,
                                          [RELATION_NEGATIVE] = WEIGHT_WRAP,
                                          [RELATION_OVERFLOW] = WEIGHT_WRAP,
                                          [RELATION_NEAR] = WEIGHT_NEAR,
                                          [RELATION_INTO] = WEIGHT_INTO};
    if (clue->argument->value.kind == MEMORY_NULL && !type_is_pointer(clue->type))
        return clue->flaw ? WEIGHT_ZERO : WEIGHT_NONE;
    if (clue->argument->value.kind == MEMORY_PAGEABLE && !clue->flaw)
        return WEIGHT_NONE;
    enum weight weight = WEIGHTS[clue->bearing.relation];
    return clue->flaw && weight < WEIGHT_FLAW ? WEIGHT_FLAW : weight;
}

static void choose_best(struct examined *examined)
{
    FOR_EACH (clue, &examined->clues.list) {
        enum weight weight = weight_of(clue);
        if (weight > examined->weight ||
            (weight && weight == examined->weight &&
             clue->bearing.distance < examined->best->bearing.distance)) {
            examined->best = clue;
            examined->weight = weight;
        }
    }
}

static enum weight rank_of(const struct examined *examined)
{
    return examined->weight >= WEIGHT_FLAW ? examined->weight : WEIGHT_NONE;
}

static int by_weight(const void *left, const void *right)
{
    const struct examined *a = left, *b = right;
    if (rank_of(a) != rank_of(b))
        return rank_of(a) > rank_of(b) ? -1 : 1;
    if (rank_of(a) == WEIGHT_NEAR && a->best->bearing.distance != b->best->bearing.distance)
        return a->best->bearing.distance < b->best->bearing.distance ? -1 : 1;
    return a->place < b->place ? -1 : 1;
}

/* "the 2nd argument (float*) of launch #7" */
static void add_argument(struct text *out, const struct inquiry *inquiry, const struct clue *clue)
{
    text_format(out, "the %s argument", ordinal(clue->argument->index + 1).text);
    if (*clue->type) {
        char *type = name_of_type(clue->type);
        text_format(out, " (%s)", type);
        free(type);
    }
    if (inquiry->finding->launches.count > 1 && inquiry->suspect->node) {
        char *subject = subject_of(inquiry->catalog, &inquiry->suspect->work);
        text_format(out, " of the node %s", subject);
        free(subject);
    } else if (inquiry->finding->launches.count > 1) {
        text_format(out, " of launch #%" PRIu64, inquiry->suspect->work.number);
    }
}

static uint32_t offset_of(const struct clue *clue)
{
    return clue->argument->head.type == EVENT_INNER_POINTER ? clue->argument->offset : 0;
}

static char *pointer_name(const struct inquiry *inquiry, const struct clue *clue)
{
    struct text name = {0};
    if (clue->is_inside)
        text_format(&name, "the pointer at byte %u of ", offset_of(clue));
    add_argument(&name, inquiry, clue);
    return text_take(&name);
}

static void note_freed(struct inquiry *inquiry, const char *what, const struct pointer_facts *facts)
{
    bool is_shown = inquiry->shown_stack == facts->allocated_stack;
    finding_note(inquiry->finding, facts->freed_stack, "%s %s of memory that was freed here", what,
                 byte_size(facts->size).text);
    if (!is_shown)
        finding_note(inquiry->finding, facts->allocated_stack, "that memory was allocated here");
    if (!is_shown && facts->kind == MEMORY_PAGEABLE)
        finding_note(inquiry->finding, 0, "the same address is now in ordinary host memory");
    inquiry->shown_stack = facts->allocated_stack;
}

static void note_flaw(struct inquiry *inquiry, const struct clue *clue)
{
    struct finding *finding = inquiry->finding;
    const struct pointer_facts *facts = &clue->argument->value;
    char *which = pointer_name(inquiry, clue), *points = alloc_format("%s points into", which);
    if (clue->flaw == FLAW_FREED)
        note_freed(inquiry, points, facts);
    else if (clue->flaw == FLAW_NULL && facts->allocated_stack)
        finding_note(finding, facts->allocated_stack,
                     "%s is null, and this earlier allocation of %s had failed", which,
                     byte_size(facts->size).text);
    else if (clue->flaw == FLAW_NULL)
        finding_note(finding, 0, "%s is null", which);
    else if (clue->flaw == FLAW_HOST)
        finding_note(finding, 0, "%s is 0x%" PRIx64 ", an address in ordinary host memory", which,
                     facts->address);
    else if (clue->flaw == FLAW_OTHER_DEVICE)
        finding_note(finding, facts->allocated_stack,
                     "%s points to memory on device %u, allocated here, and the kernel ran on "
                     "device %u",
                     which, facts->device,
                     catalog_context_of(inquiry->catalog, inquiry->suspect->work.stream)->device);
    else
        finding_note(finding, facts->allocated_stack,
                     "%s is 0x%" PRIx64 ", which is not a multiple of %u%s", which, facts->address,
                     pointee_size(clue->type),
                     facts->allocated_stack ? "; its memory was allocated here" : "");
    if (clue->flaw == FLAW_HOST && inquiry->access->space &&
        (strstr(clue->type, "__nv_") || strstr(clue->type, "{lambda")))
        offer_help(finding, "does the lambda use a member, and so capture `this`? Copy the member "
                            "to a local variable first, or capture `*this`");
    free(points);
    free(which);
}

/* A page leaves the distance open by up to its size. */
static struct phrase distance_of(const struct inquiry *inquiry, uint64_t distance)
{
    struct phrase phrase = byte_size(distance), vague;
    if (inquiry->access->granularity == 1)
        return counted(distance, "byte", "bytes");
    snprintf(vague.text, sizeof vague.text, "%s %.40s",
             distance < FAULT_PAGE ? "less than" : "about",
             distance < FAULT_PAGE ? byte_size(distance ? 2 * FAULT_PAGE : FAULT_PAGE).text
                                   : phrase.text);
    return vague;
}

static void offer_bounds_help(struct inquiry *inquiry, const struct clue *clue)
{
    const struct work_event *work = &inquiry->suspect->work;
    struct dim block = catalog_site(inquiry->catalog, work->site)->block;
    uint64_t threads =
        (uint64_t)work->grid.x * work->grid.y * work->grid.z * block.x * block.y * block.z;
    unsigned element = clue->is_inside ? 0 : pointee_size(clue->type);
    uint64_t elements = element ? clue->argument->value.size / element : UINT64_MAX;
    char *help =
        threads > elements && !clue->bearing.is_before
            ? alloc_format("the grid has %s threads, and the buffer holds %s; is a bounds check "
                           "missing or wrong, or the buffer too small?",
                           grouped(threads).text, counted(elements, "element", "elements").text)
            : alloc_string("is a bounds check missing, or the buffer too small?");
    offer_help(inquiry->finding, help);
    free(help);
}

static void note_bearing(struct inquiry *inquiry, const struct clue *clue)
{
    const struct pointer_facts *buffer = &clue->argument->value;
    struct bearing bearing = clue->bearing;
    uint64_t address = inquiry->access->memory.address;
    struct text place = {0};
    if (bearing.relation == RELATION_INTO)
        text_format(&place, "%s into",
                    distance_of(inquiry, address > buffer->base ? address - buffer->base : 0).text);
    else if (bearing.relation == RELATION_OVERFLOW)
        text_format(&place, "2^32 elements of %s before a place in",
                    counted(bearing.element, "byte", "bytes").text);
    else if (bearing.relation == RELATION_NEGATIVE)
        text_format(&place, "just under 2^32 elements of %s beyond",
                    counted(bearing.element, "byte", "bytes").text);
    else
        text_format(&place, "%s %s", distance_of(inquiry, bearing.distance).text,
                    bearing.is_before ? "before the start of" : "past the end of");
    char *which = pointer_name(inquiry, clue);
    finding_note(inquiry->finding, buffer->allocated_stack,
                 "that is %s the buffer of %s%s; its %s were allocated here", place.bytes, which,
                 bearing.relation == RELATION_FAR ? ", the nearest that it was given" : "",
                 byte_size(buffer->size).text);
    free(which);
    text_free(&place);
    if (bearing.relation == RELATION_OVERFLOW)
        offer_help(inquiry->finding, "does an index of 2^31 or more wrap in an int? Compute it in "
                                     "64 bits");
    else if (bearing.relation == RELATION_NEGATIVE)
        offer_help(inquiry->finding, "does a negative index wrap in an unsigned int?");
    else if (bearing.relation == RELATION_NEAR)
        offer_bounds_help(inquiry, clue);
}

/* There is no telling which of a struct's words are pointers. */
static void note_zeros(struct inquiry *inquiry, const struct examined *examined)
{
    const struct clue *first = examined->best;
    struct text note = {0};
    size_t count = 0;
    FOR_EACH (clue, &examined->clues.list) {
        if (weight_of(clue) != WEIGHT_ZERO)
            continue;
        bool is_same = count++ && clue->argument->index == first->argument->index;
        text_add(&note, count == 1 ? "" : is_same ? " and" : ", and ");
        if (!is_same) {
            add_argument(&note, inquiry, first = clue);
            text_add(&note, clue->is_inside ? " has 0" : " is 0");
        }
        if (clue->is_inside)
            text_format(&note, " at byte %u", offset_of(clue));
    }
    if (count <= MOST_ZEROS_NAMED)
        finding_note(inquiry->finding, 0, "%s; is %s a null pointer?", text_string(&note),
                     count == 1 ? "that" : "one of those");
    text_free(&note);
}

static void explain_suspect(struct inquiry *inquiry, const struct examined *examined)
{
    const struct clue *best = examined->best;
    inquiry->suspect = &examined->suspect;
    if (examined->weight == WEIGHT_ZERO) {
        note_zeros(inquiry, examined);
    } else if (examined->weight == WEIGHT_FLAW || best->flaw == FLAW_NULL) {
        FOR_EACH (clue, &examined->clues.list)
            if (weight_of(clue) == examined->weight)
                note_flaw(inquiry, clue);
    } else if (best->flaw) {
        note_flaw(inquiry, best);
    } else {
        note_bearing(inquiry, best);
    }
}

/* An argument that points there has a note of its own, with the stacks. */
static void note_address(struct inquiry *inquiry, bool is_pointed_at)
{
    const struct access_event *access = inquiry->access;
    const struct pointer_facts *memory = &access->memory;
    struct finding *finding = inquiry->finding;
    finding->access = (struct access){access->kind <= ACCESS_ATOMIC ? access->kind : ACCESS_UNKNOWN,
                                      memory->address, access->granularity};
    char *fault = access->granularity == 1
                      ? alloc_format("the address was 0x%" PRIx64, memory->address)
                      : alloc_format("the fault was %s within the 4 KiB at 0x%" PRIx64,
                                     access_noun(access->kind), memory->address);
    char *in = alloc_format("%s, in", fault);
    bool may_read_host =
        catalog_context_of(inquiry->catalog, finding->launches.items[0].work.stream)->flags &
        CONTEXT_READS_HOST_MEMORY;
    if (is_pointed_at || memory->kind == MEMORY_UNKNOWN ||
        (memory->kind == MEMORY_PAGEABLE && may_read_host))
        finding_note(finding, 0, "%s", fault);
    else if (memory->freed_stack && access->granularity > 1) /* else the free may still be queued */
        note_freed(inquiry, in, memory);
    else if (memory->kind == MEMORY_NULL && memory->allocated_stack)
        finding_note(finding, memory->allocated_stack,
                     "%s, as through a null pointer; this earlier allocation of %s had failed",
                     fault, byte_size(memory->size).text);
    else if (memory->kind == MEMORY_NULL)
        finding_note(finding, 0, "%s, as through a null pointer", fault);
    else if (memory->kind == MEMORY_PAGEABLE)
        finding_note(finding, 0, "%s ordinary host memory", in);
    else
        finding_note(finding, memory->allocated_stack, "%s %s that were allocated here", in,
                     byte_size(memory->size).text);
    free(in);
    free(fault);
}

static void note_heap(struct inquiry *inquiry, uint32_t context)
{
    FOR_EACH (suspect, &inquiry->finding->launches) {
        uint32_t kernel = catalog_kernel_of(inquiry->catalog, &suspect->work);
        if (!(catalog_kernel(inquiry->catalog, kernel)->flags & KERNEL_ALLOCATES))
            continue;
        bool knows_size =
            inquiry->access->heap_limit &&
            catalog_stream(inquiry->catalog, suspect->work.stream)->context == context;
        char *subject = subject_of(inquiry->catalog, &suspect->work);
        finding_note(
            inquiry->finding, 0,
            "%s calls malloc or new, which give null once the device's heap%s%s is used up",
            subject, knows_size ? " of " : "",
            knows_size ? byte_size(inquiry->access->heap_limit).text : "");
        offer_help(inquiry->finding,
                   "is a free missing? cudaDeviceSetLimit(cudaLimitMallocHeapSize, "
                   "bytes) enlarges the heap");
        free(subject);
        return;
    }
}

/* The instruction has settled which kernel it was, though not which of its launches. */
static void note_shared(struct inquiry *inquiry, const struct instruction_event *instruction)
{
    struct finding *finding = inquiry->finding;
    uint32_t dynamic = finding->launches.items[0].work.shared_bytes;
    bool is_known = instruction->kernel && instruction->static_shared != UNKNOWN;
    FOR_EACH (suspect, &finding->launches)
        is_known &= suspect->work.shared_bytes == dynamic;
    if (!is_known)
        finding_note(finding, 0, "the access was outside the block's shared memory");
    else if (!dynamic && !instruction->static_shared)
        finding_note(finding, 0,
                     "the kernel uses dynamic shared memory, and the launch gave it none");
    else
        finding_note(finding, 0,
                     "the access was outside the block's shared memory: %s bytes that the kernel "
                     "declares, and %s dynamic ones that the launch gave",
                     grouped((uint32_t)instruction->static_shared).text, grouped(dynamic).text);
    if (is_known && !dynamic && !instruction->static_shared)
        offer_help(finding, "give its size in bytes as the launch's third value: "
                            "<<<grid, block, bytes>>>");
    else if (is_known && !dynamic)
        offer_help(finding, "is an index out of range? Or does an extern __shared__ array need its "
                            "size, as in <<<grid, block, bytes>>>?");
}

static void explain_pointers(struct inquiry *inquiry, const struct examined *examined, size_t count)
{
    enum weight weight = count == 1 ? examined->weight : rank_of(examined);
    size_t alike = 0;
    while (weight && alike < count && examined[alike].weight == weight)
        if (alike++ < MOST_SUSPECTS_EXPLAINED)
            explain_suspect(inquiry, &examined[alike - 1]);
    if (alike > MOST_SUSPECTS_EXPLAINED)
        finding_note(
            inquiry->finding, 0, "%s such an argument",
            counted(alike - MOST_SUSPECTS_EXPLAINED, "more suspect has", "more suspects have")
                .text);
    if (alike && alike < count)
        finding_note(inquiry->finding, 0, "suspects with such an argument are listed first");
}

bool explain_fault(struct diagnosis *diagnosis, struct finding *finding, uint32_t context)
{
    const struct access_event *access = &diagnosis->evidence.access;
    struct inquiry inquiry = {&diagnosis->catalog, access, finding};
    size_t count = finding->launches.count;
    if (!count)
        return false;
    struct map index = index_arguments(&diagnosis->evidence);
    struct examined *examined = alloc_zeroed(count * sizeof *examined);
    for (size_t i = 0; i < count; i++) {
        examined[i] = (struct examined){finding->launches.items[i], .place = i};
        examined[i].clues =
            examine_arguments(diagnosis, &index, &examined[i].suspect, finding->error);
        choose_best(&examined[i]);
    }
    qsort(examined, count, sizeof *examined, by_weight);
    for (size_t i = 0; i < count; i++)
        finding->launches.items[i] = examined[i].suspect;
    finding->label = examined->suspect.label;

    bool is_out_of_range = finding->error == ERROR_ILLEGAL_ADDRESS;
    bool has_cause = rank_of(examined) || access->memory.kind;
    if (access->space == SPACE_GLOBAL)
        note_address(&inquiry, examined->weight == WEIGHT_INTO);
    else if (access->space == SPACE_SHARED && is_out_of_range)
        note_shared(&inquiry, &diagnosis->evidence.instruction);
    else if (access->space == SPACE_LOCAL && is_out_of_range)
        finding_note(finding, 0, "the access was outside the thread's stack and local arrays");
    explain_pointers(&inquiry, examined, count);
    if (access->space == SPACE_GLOBAL && access->memory.kind == MEMORY_NULL)
        note_heap(&inquiry, context);

    for (size_t i = 0; i < count; i++)
        ARRAY_FREE(&examined[i].clues.list);
    free(examined);
    map_clear(&index);
    return has_cause || access->space == SPACE_SHARED;
}
