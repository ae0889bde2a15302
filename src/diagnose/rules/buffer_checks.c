/* What the checks find without a fault: out-of-bounds by its traces, unwritten-memory and
 * stream-race. */
#include "diagnose/rules/parameters.h"
#include "diagnose/rules/rules.h"
#include "trace/names.h"

#include <inttypes.h>

static bool is_transfer(const struct catalog *catalog, const struct buffer_use *use)
{
    uint32_t kind = catalog_site(catalog, use->work.site)->kind;
    return kind == WORK_COPY || kind == WORK_MEMSET;
}

/* The caller frees what these three return. */
static char *subject_of_use(const struct catalog *catalog, const struct buffer_use *use)
{
    struct work_event work = work_of_use(catalog, use);
    return subject_of(catalog, &work);
}

static char *type_of_use(const struct catalog *catalog, const struct buffer_use *use)
{
    struct work_event work = work_of_use(catalog, use);
    return parameter_type(catalog_kernel_name(catalog, catalog_kernel_of(catalog, &work)),
                          use->argument);
}

/* "the 2nd argument (float*) of `add`" */
static char *argument_of_use(const struct catalog *catalog, const struct buffer_use *use)
{
    char *subject = subject_of_use(catalog, use), *type = type_of_use(catalog, use);
    char *shown = name_of_type(type);
    char *phrase = alloc_format("%sthe %s argument%s%s%s of %s",
                                use->flags & USE_IS_INNER ? "a pointer in " : "",
                                ordinal((uint64_t)use->argument + 1).text, *type ? " (" : "", shown,
                                *type ? ")" : "", subject);
    free(shown);
    free(type);
    free(subject);
    return phrase;
}

static void add_use(const struct catalog *catalog, struct finding *finding,
                    const struct buffer_use *use)
{
    ARRAY_APPEND(&finding->launches,
                 (struct suspect){work_of_use(catalog, use), use->label, use->node});
}

/* `use` may be null. */
static void note_allocation(const struct catalog *catalog, struct finding *finding,
                            const struct buffer_event *event, const struct buffer_use *use)
{
    char *argument = use && !is_transfer(catalog, use) ? argument_of_use(catalog, use) : NULL;
    finding_note(finding, event->buffer.allocated_stack, "%s%s allocated here",
                 argument ? argument : "",
                 argument ? " points into the buffer, which was" : "the buffer was");
    free(argument);
}

/* "element 200", "bytes -4 to -1". `use` may be null. */
static void add_extent(struct text *out, const struct catalog *catalog,
                       const struct buffer_event *event, const struct buffer_use *use)
{
    char *type = use && !(use->flags & USE_IS_INNER) ? type_of_use(catalog, use) : NULL;
    int64_t size = type && pointee_size(type) ? pointee_size(type) : 1;
    int64_t first = event->first / size - (event->first % size < 0);
    int64_t last = event->last / size - (event->last % size < 0);
    text_format(out, "%s%s %" PRId64, size > 1 ? "element" : "byte", first == last ? "" : "s",
                first);
    if (first != last)
        text_format(out, " to %" PRId64, last);
    text_format(out, " of %s", grouped(event->buffer.size / (uint64_t)size).text);
    free(type);
}

/* ---- out-of-bounds ---- */

static char *overrun_message(const struct catalog *catalog, const struct buffer_event *overrun)
{
    size_t count = uses_in(overrun);
    bool is_certain = overrun->sign == OVERRUN_OF_TRANSFER && count;
    /* Whatever wrote there may have come by a pointer that is not among its arguments. */
    char *subject = is_certain ? subject_of_use(catalog, overrun->uses) : alloc_string("something");
    char *message =
        alloc_format("%s %s %s of a buffer of %s", subject,
                     !is_certain || (overrun->uses->flags & USE_WRITES) ? "wrote" : "read",
                     overrun->first < 0 ? "before the start" : "past the end",
                     counted(overrun->buffer.size, "byte", "bytes").text);
    free(subject);
    return message;
}

static void note_pattern(const struct catalog *catalog, struct finding *finding,
                         const struct buffer_event *overrun, const struct buffer_use *last)
{
    struct text extent = {0};
    add_extent(&extent, catalog, overrun, last);
    finding_note(finding, 0, "it changed %s", text_string(&extent));
    text_free(&extent);
    finding_note(finding, 0, "%s",
                 !last ? "no launch had the buffer among its arguments, other than as const"
                 : overrun->count ? "the last launches that were given the buffer to write are "
                                    "listed, and there were others"
                 : uses_in(overrun) > 1
                     ? "the launches that were given the buffer to write are listed"
                     : "only launches from that line were given the buffer to write");
    const char *function = catalog_function(catalog, overrun->origin.stack);
    finding->noticed = (struct note){
        *function ? alloc_format("noticed later by %s, which is not at fault", function)
                  : alloc_string("noticed at exit"),
        overrun->origin.stack};
}

void rule_overrun(struct diagnosis *diagnosis, const void *event)
{
    const struct buffer_event *overrun = event;
    const struct catalog *catalog = &diagnosis->catalog;
    size_t count = uses_in(overrun);
    const struct buffer_use *last = count ? &overrun->uses[count - 1] : NULL;
    diagnosis->time = overrun->origin.time;
    struct finding *finding = raise_finding(diagnosis, FINDING_OUT_OF_BOUNDS, 0, "%u %d %u",
                                            overrun->buffer.allocated_stack, overrun->first < 0,
                                            last ? last->work.site : 0);
    if (finding->message)
        return;
    finding->message = overrun_message(catalog, overrun);
    finding->label = last ? last->label : finding->label;
    for (size_t i = count; i-- > 0;)
        add_use(catalog, finding, &overrun->uses[i]);
    bool writes = overrun->sign != OVERRUN_OF_TRANSFER || (last && (last->flags & USE_WRITES));
    finding->access = (struct access){writes ? ACCESS_WRITE : ACCESS_READ,
                                      overrun->buffer.base + (uint64_t)overrun->first, 1};
    if (overrun->sign != OVERRUN_OF_TRANSFER)
        note_pattern(catalog, finding, overrun, last);
    note_allocation(catalog, finding, overrun, last);
    finding->help = alloc_string(
        overrun->sign == OVERRUN_OF_TRANSFER ? "without check=memory, CUDA refuses this call"
        : overrun->first < 0                 ? "can an index be negative?"
                                             : "is an index off by one, or the buffer too small?");
}

/* ---- unwritten-memory ---- */

void rule_unwritten_memory(struct diagnosis *diagnosis, const void *event)
{
    const struct buffer_event *found = event;
    const struct catalog *catalog = &diagnosis->catalog;
    if (!uses_in(found))
        return;
    const struct buffer_use *copy = found->uses, *writer = uses_in(found) > 1 ? copy + 1 : NULL;
    diagnosis->time = found->origin.time;
    struct finding *finding = raise_finding(diagnosis, FINDING_UNWRITTEN_MEMORY, 0, "%u %u",
                                            found->buffer.allocated_stack, copy->work.site);
    if (finding->message)
        return;
    uint32_t stack = catalog_site(catalog, copy->work.site)->stack;
    bool is_solid = found->count == (uint64_t)found->last - (uint64_t)found->first + 1;
    struct text message = {0};
    text_format(&message, "%s brought %s that nothing had written: %s",
                catalog_function(catalog, stack), counted(found->count, "byte", "bytes").text,
                is_solid ? "" : "parts of ");
    add_extent(&message, catalog, found, writer);
    finding->message = text_take(&message);
    finding->label = copy->label;
    finding->call = (struct origin){copy->work.time, copy->work.thread, stack};
    finding->noticed = (struct note){alloc_string("the copy was here"), stack};
    if (writer)
        add_use(catalog, finding, writer);
    finding_note(finding, 0, "%s",
                 writer ? "that launch was the last to be given the buffer to write"
                        : "no launch had the buffer among its arguments, other than as const");
    note_allocation(catalog, finding, found, writer);
    finding->help =
        alloc_string(!writer    ? "is a launch, a copy or a cudaMemset missing?"
                     : is_solid ? "is its grid too small, or does it pass on what nothing wrote?"
                                : "does it skip some elements, or is this a struct's padding?");
}

/* ---- stream-race ---- */

void rule_stream_race(struct diagnosis *diagnosis, const void *event)
{
    const struct buffer_event *race = event;
    const struct catalog *catalog = &diagnosis->catalog;
    if (uses_in(race) < 2)
        return;
    const struct buffer_use *earlier = race->uses, *later = earlier + 1;
    diagnosis->time = race->origin.time;
    struct finding *finding = raise_finding(diagnosis, FINDING_STREAM_RACE, 0, "%u %u",
                                            earlier->work.site, later->work.site);
    if (finding->message)
        return;
    char *first = subject_of_use(catalog, earlier), *second = subject_of_use(catalog, later);
    finding->message =
        alloc_format("%s and %s use one buffer of %s on two streams, and nothing orders them",
                     second, first, counted(race->buffer.size, "byte", "bytes").text);
    add_use(catalog, finding, later);
    add_use(catalog, finding, earlier);
    note_allocation(catalog, finding, race, is_transfer(catalog, later) ? earlier : later);
    finding->help = alloc_format(
        "if %s must come first, put both on one stream, or call cudaEventRecord after it "
        "and cudaStreamWaitEvent before the other",
        first);
    free(first);
    free(second);
}
