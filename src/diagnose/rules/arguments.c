/* Notes on a fault: each suspect's arguments, and the pointers among them that cannot be right.
 * They are never findings alone, since a kernel need not use a pointer that it is given. */
#include "diagnose/rules/rules.h"

#include <inttypes.h>
#include <string.h>

enum number_form {
    SIGNED,
    UNSIGNED,
    REAL,
    OPAQUE
};

static const struct known_type {
    const char *name;
    enum number_form form;
    unsigned alignment;
} KNOWN_TYPES[] = {
    {"bool", UNSIGNED, 1},        {"char", SIGNED, 1},
    {"signed char", SIGNED, 1},   {"unsigned char", UNSIGNED, 1},
    {"short", SIGNED, 2},         {"unsigned short", UNSIGNED, 2},
    {"int", SIGNED, 4},           {"unsigned int", UNSIGNED, 4},
    {"long", SIGNED, 8},          {"unsigned long", UNSIGNED, 8},
    {"long long", SIGNED, 8},     {"unsigned long long", UNSIGNED, 8},
    {"float", REAL, 4},           {"double", REAL, 8},
    {"__half", OPAQUE, 2},        {"__half2", OPAQUE, 4},
    {"__nv_bfloat16", OPAQUE, 2}, {"__nv_bfloat162", OPAQUE, 4},
    {"float2", OPAQUE, 8},        {"float4", OPAQUE, 16},
    {"int2", OPAQUE, 8},          {"int4", OPAQUE, 16},
    {"uint2", OPAQUE, 8},         {"uint4", OPAQUE, 16},
    {"double2", OPAQUE, 16},      {"uchar4", OPAQUE, 4},
};

void collect_argument(struct diagnosis *diagnosis, const void *event)
{
    ARRAY_APPEND(&diagnosis->evidence.arguments, *(const struct argument_event *)event);
}

static const struct known_type *type_named(const char *name, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(KNOWN_TYPES); i++)
        if (strlen(KNOWN_TYPES[i].name) == length && !strncmp(KNOWN_TYPES[i].name, name, length))
            return &KNOWN_TYPES[i];
    return NULL;
}

static const char *parameter_list(const char *signature)
{
    int depth = 0;
    for (size_t i = ends_with(signature, ")") ? strlen(signature) : 0; i-- > 0;) {
        depth += (signature[i] == ')') - (signature[i] == '(');
        if (depth == 0)
            return signature + i + 1;
    }
    return NULL;
}

/* The caller frees the type, which is empty where the signature does not give it. */
static char *parameter_type(const char *signature, uint32_t index)
{
    const char *start = parameter_list(signature);
    int depth = 0;
    for (const char *next = start; next && *next; next++) {
        if (depth == 0 && strchr(",)", *next)) {
            if (index-- == 0)
                return alloc_format("%.*s", (int)(next - start), start);
            start = next + 1 + (next[1] == ' ');
        }
        depth += !!strchr("<({[", *next) - !!strchr(">)}]", *next);
    }
    return alloc_string("");
}

static char *real_value(uint64_t bits, uint64_t size)
{
    float narrow;
    double wide;
    memcpy(&narrow, &bits, sizeof narrow);
    memcpy(&wide, &bits, sizeof wide);
    return alloc_format("%g", size == sizeof narrow ? (double)narrow : wide);
}

static char *typed_value(const char *type, const struct argument_event *argument)
{
    uint64_t bits = argument->value.address;
    if (argument->size > sizeof bits || argument->size == 0)
        return alloc_format("{%s}", counted(argument->size, "byte", "bytes").text);
    const struct known_type *known = type_named(type, strlen(type));
    uint64_t sign = UINT64_C(1) << (8 * argument->size - 1);
    switch (known ? known->form : OPAQUE) {
    case SIGNED:
        return alloc_format("%" PRId64, (int64_t)((bits ^ sign) - sign));
    case UNSIGNED:
        return alloc_format("%" PRIu64, bits);
    case REAL:
        return real_value(bits, argument->size);
    default:
        return alloc_format("0x%" PRIx64, bits);
    }
}

static unsigned pointee_alignment(const char *pointer_type)
{
    size_t length =
        strlen(pointer_type) - strlen(ends_with(pointer_type, " const*") ? " const*" : "*");
    const struct known_type *known = type_named(pointer_type, length);
    return known ? known->alignment : 1;
}

static void note_freed(struct finding *finding, const char *which,
                       const struct pointer_facts *facts)
{
    finding_note(finding, facts->freed_stack, "%s points into %s of memory that was freed here",
                 which, byte_size(facts->size).text);
    finding_note(finding, facts->allocated_stack, "that memory was allocated here");
    if (facts->kind == MEMORY_PAGEABLE)
        finding_note(finding, 0, "the same address is now in ordinary host memory");
}

static void note_null(struct finding *finding, const char *which, const struct pointer_facts *facts)
{
    if (facts->allocated_stack)
        finding_note(finding, facts->allocated_stack,
                     "%s is null, and this earlier allocation of %s had failed", which,
                     byte_size(facts->size).text);
    else
        finding_note(finding, 0, "%s is null", which);
}

/* Without a signature, any 8 bytes may be a number, so only an address that was once allocated
 * says anything. */
static void note_pointer(struct finding *finding, const char *which, const char *type,
                         const struct pointer_facts *facts, const struct context_event *gpu)
{
    bool is_pointer = ends_with(type, "*");
    bool is_legal_host_memory =
        facts->kind == MEMORY_PAGEABLE && (gpu->flags & CONTEXT_READS_HOST_MEMORY);
    if (*type && !is_pointer)
        return;
    if (facts->freed_stack && !is_legal_host_memory)
        note_freed(finding, which, facts);
    else if (facts->kind == MEMORY_NULL && is_pointer)
        note_null(finding, which, facts);
    else if (facts->kind == MEMORY_PAGEABLE && !is_legal_host_memory)
        finding_note(finding, 0, "%s is 0x%" PRIx64 ", an address in ordinary host memory", which,
                     facts->address);
    else if (facts->kind == MEMORY_DEVICE && facts->device != gpu->device &&
             facts->device != (uint32_t)UNKNOWN)
        finding_note(finding, facts->allocated_stack,
                     "%s points to memory on device %u, allocated here, and the kernel ran on "
                     "device %u",
                     which, facts->device, gpu->device);
    else if (is_pointer && facts->address % pointee_alignment(type))
        finding_note(finding, facts->allocated_stack,
                     "%s is 0x%" PRIx64 ", which is not a multiple of %u%s", which, facts->address,
                     pointee_alignment(type),
                     facts->allocated_stack ? "; its memory was allocated here" : "");
}

static void explain(const struct catalog *catalog, struct finding *finding, struct suspect *suspect,
                    const struct argument_event *argument)
{
    const char *signature =
        catalog_kernel_name(catalog, catalog_kernel_of(catalog, &suspect->work));
    char *type = parameter_type(signature, argument->index);
    ARRAY_APPEND(&suspect->arguments, (struct argument){type, typed_value(type, argument)});

    struct text which = {0};
    text_format(&which, "argument %u", argument->index);
    if (*type)
        text_format(&which, " (%s)", type);
    if (finding->launches.count > 1)
        text_format(&which, " of launch #%" PRIu64, suspect->work.number);
    if (argument->size == sizeof(uint64_t))
        note_pointer(finding, text_string(&which), type, &argument->value,
                     catalog_context_of(catalog, suspect->work.stream));
    text_free(&which);
}

static void move_forward(struct suspect *suspects, size_t from, size_t to)
{
    struct suspect moved = suspects[from];
    memmove(suspects + to + 1, suspects + to, (from - to) * sizeof moved);
    suspects[to] = moved;
}

bool explain_arguments(struct diagnosis *diagnosis, struct finding *finding)
{
    /* The tracer sends arguments in the order of their launches, which is the suspects' order. */
    struct evidence *evidence = &diagnosis->evidence;
    size_t next = 0, with_bad_argument = 0;
    for (size_t i = 0; i < finding->launches.count; i++) {
        struct suspect *suspect = &finding->launches.items[i];
        size_t notes = finding->notes.count;
        for (; next < evidence->arguments.count &&
               evidence->arguments.items[next].sequence <= suspect->work.sequence;
             next++)
            if (evidence->arguments.items[next].sequence == suspect->work.sequence)
                explain(&diagnosis->catalog, finding, suspect, &evidence->arguments.items[next]);
        if (finding->notes.count > notes)
            move_forward(finding->launches.items, i, with_bad_argument++);
    }
    if (with_bad_argument && with_bad_argument < finding->launches.count) {
        finding_note(finding, 0, "suspects with such an argument are listed first");
        finding->label = finding->launches.items[0].label;
    }
    return with_bad_argument > 0;
}
