/* out-of-bounds and use-after-free, where check=memory has turned the access into a fault. */
#include "diagnose/rules/rules.h"

enum {
    NEAR_BYTES = 4 << 20
};

void collect_guard(struct diagnosis *diagnosis, const void *event)
{
    diagnosis->evidence.guard = *(const struct guard_event *)event;
}

static bool is_before(const struct evidence *evidence)
{
    const struct pointer_facts *buffer = &evidence->guard.buffer;
    return buffer->address + evidence->access.granularity <= buffer->base;
}

/* 0 inside the buffer. */
static uint64_t distance_of(const struct evidence *evidence)
{
    const struct pointer_facts *buffer = &evidence->guard.buffer;
    uint64_t end = buffer->base + buffer->size;
    return is_before(evidence)      ? buffer->base - buffer->address
           : buffer->address >= end ? buffer->address - end + 1
                                    : 0;
}

static bool is_given(const struct evidence *evidence)
{
    FOR_EACH (argument, &evidence->arguments)
        if (argument->value.base == evidence->guard.buffer.base)
            return true;
    return false;
}

/* A wild access from another buffer can land far out in this one's unmapped space too. */
enum finding_kind kind_of_fault(const struct evidence *evidence, int error)
{
    uint64_t distance = distance_of(evidence);
    if (!evidence->guard.head.type || error != ERROR_ILLEGAL_ADDRESS ||
        (distance > NEAR_BYTES && !is_given(evidence)))
        return FINDING_KERNEL_FAULT;
    if (evidence->guard.buffer.freed_stack)
        return !distance || is_given(evidence) ? FINDING_USE_AFTER_FREE : FINDING_KERNEL_FAULT;
    return distance ? FINDING_OUT_OF_BOUNDS : FINDING_KERNEL_FAULT;
}

char *guard_deed(const struct evidence *evidence, enum finding_kind kind)
{
    static const char *const VERBS[] = {"reached", "read", "wrote", "did an atomic operation"};
    static const char *const VERBS_OF_USE[] = {"used", "read", "wrote to",
                                               "did an atomic operation on"};
    uint32_t access =
        evidence->access.kind < COUNT_OF(VERBS) ? evidence->access.kind : ACCESS_UNKNOWN;
    struct phrase size = counted(evidence->guard.buffer.size, "byte", "bytes");
    if (kind == FINDING_USE_AFTER_FREE)
        return alloc_format("%s a buffer of %s that had been freed", VERBS_OF_USE[access],
                            size.text);
    if (kind == FINDING_OUT_OF_BOUNDS)
        return alloc_format("%s %s of a buffer of %s", VERBS[access],
                            is_before(evidence) ? "before the start" : "past the end", size.text);
    return NULL;
}

static bool has_note_at(const struct finding *finding, uint32_t stack)
{
    FOR_EACH (note, &finding->notes)
        if (note->stack == stack)
            return true;
    return false;
}

static void note_alignment(const struct evidence *evidence, struct finding *finding)
{
    const struct pointer_facts *buffer = &evidence->guard.buffer;
    uint64_t alignment = buffer->base & -buffer->base;
    if (evidence->access.space != SPACE_UNKNOWN &&
        (!alignment || alignment >= PROMISED_ALIGNMENT ||
         (buffer->address - buffer->base) % (2 * alignment)))
        return;
    finding_note(finding, buffer->allocated_stack,
                 "check=memory may have caused this, as it aligns %s less than CUDA does; "
                 "check-align=full would tell",
                 alignment ? "this buffer" : "some buffers");
}

void note_guard(const struct diagnosis *diagnosis, struct finding *finding)
{
    const struct pointer_facts *buffer = &diagnosis->evidence.guard.buffer;
    if (finding->error == ERROR_MISALIGNED && (diagnosis->checks.checks & ALIGNMENT_WAS_LOWERED))
        note_alignment(&diagnosis->evidence, finding);
    if (finding->deed && buffer->freed_stack && !has_note_at(finding, buffer->freed_stack))
        finding_note(finding, buffer->freed_stack, "the buffer was freed here");
    if (finding->deed && !has_note_at(finding, buffer->allocated_stack))
        finding_note(finding, buffer->allocated_stack, "the buffer was allocated here");
}
