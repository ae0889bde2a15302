/* libtrace.so as an NVTX tool. Each library has its own copy of NVTX, with a table of functions
 * that one tool fills in. Where that is another tool, the calls are seen here and then passed on.
 */
#include "preload/preload.h"
#include "preload/ranges.h"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

typedef int nvtx_start(void *offer);
typedef nvtxDomainHandle_t domain_handle;
typedef nvtxStringHandle_t string_handle;

/* How NVTX's extensions offer their functions. Older toolkits have no header for it. */
struct extension {
    uint16_t version, size, module, compatibility;
    size_t segment_count;
    struct {
        size_t id, slot_count;
        NvtxFunctionPointer *slots;
    } * segments;
};

enum {
    UNTRACKED = -2, /* what a push or pop returns without a tool */

    /* NCCL opens a range in the plain way, and closes it through this extension. */
    PAYLOAD_EXTENSION = 2,
    NVTX_CB_MODULE_PAYLOAD = NVTX_CB_MODULE_INVALID,
    NVTX_CBID_PAYLOAD_RangePushPayload = 3,
    NVTX_CBID_PAYLOAD_RangePopPayload = 4
};

static struct range_name name_in(const nvtxEventAttributes_t *range)
{
    switch (range ? range->messageType : NVTX_MESSAGE_UNKNOWN) {
    case NVTX_MESSAGE_TYPE_ASCII:
        return name_of_text(range->message.ascii);
    case NVTX_MESSAGE_TYPE_UNICODE:
        return name_of_wide_text(range->message.unicode);
    case NVTX_MESSAGE_TYPE_REGISTERED:
        return name_registered_as(range->message.registered);
    default:
        return name_of_text(NULL);
    }
}

/* A domain may be created in several places, and is the same one by its name. */
static void *handle_of(struct range_name name)
{
    uintptr_t hash = 0;
    for (const char *next = name.text; *next; next++)
        hash = (hash ^ (unsigned char)*next) * UINT64_C(0x100000001b3) + (hash >> 29);
    return (void *)(hash >> 1 | 1);
}

/* A row has a call's module and name, its result's type, its parameters, what it returns without
 * another tool, and what is noted of it. */
/* clang-format off */
#define CALLS(X)                                                                                   \
    X(CORE, RangePushEx, int, (const nvtxEventAttributes_t *range), (range), UNTRACKED,            \
      range_push(NULL, name_in(range)))                                                            \
    X(CORE, RangePushA, int, (const char *name), (name), UNTRACKED,                                \
      range_push(NULL, name_of_text(name)))                                                        \
    X(CORE, RangePushW, int, (const wchar_t *name), (name), UNTRACKED,                             \
      range_push(NULL, name_of_wide_text(name)))                                                   \
    X(CORE, RangePop, int, (void), (), UNTRACKED, range_pop(NULL))                                 \
    X(CORE2, DomainRangePushEx, int, (domain_handle domain, const nvtxEventAttributes_t *range),   \
      (domain, range), UNTRACKED, range_push(domain, name_in(range)))                              \
    X(CORE2, DomainRangePop, int, (domain_handle domain), (domain), UNTRACKED, range_pop(domain))  \
    X(PAYLOAD, RangePushPayload, int, (domain_handle domain, const void *data, size_t count),      \
      (domain, data, count), ((void)data, (void)count, UNTRACKED),                                 \
      range_push(domain, name_of_text(NULL)))                                                      \
    X(PAYLOAD, RangePopPayload, int, (domain_handle domain, const void *data, size_t count),       \
      (domain, data, count), ((void)data, (void)count, UNTRACKED),                                 \
      range_pop(domain))                                                                           \
    X(CORE2, DomainRegisterStringA, string_handle, (domain_handle domain, const char *name),       \
      (domain, name), ((void)domain, handle_of(name_of_text(name))),                               \
      name_register(result, name_of_text(name)))                                                   \
    X(CORE2, DomainRegisterStringW, string_handle, (domain_handle domain, const wchar_t *name),    \
      (domain, name), ((void)domain, handle_of(name_of_wide_text(name))),                          \
      name_register(result, name_of_wide_text(name)))                                              \
    X(CORE2, DomainCreateA, domain_handle, (const char *name), (name),                             \
      handle_of(name_of_text(name)), (void)0)                                                      \
    X(CORE2, DomainCreateW, domain_handle, (const wchar_t *name), (name),                          \
      handle_of(name_of_wide_text(name)), (void)0)

// NOLINTBEGIN(bugprone-macro-parentheses)
#define DEFINE(module, call, type, parameters, arguments, own_result, note)                        \
    static _Atomic NvtxFunctionPointer other_##call;                                               \
    static type alone_##call parameters                                                            \
    {                                                                                              \
        type result = own_result;                                                                  \
        note;                                                                                      \
        return result;                                                                             \
    }                                                                                              \
    static type beside_##call parameters                                                           \
    {                                                                                              \
        type result = ((type(*) parameters)other_##call)arguments;                                 \
        note;                                                                                      \
        return result;                                                                             \
    }
CALLS(DEFINE)
// NOLINTEND(bugprone-macro-parentheses)

#define ROW(module, call, ...)                                                                     \
    {NVTX_CB_MODULE_##module, NVTX_CBID_##module##_##call, (NvtxFunctionPointer)alone_##call,      \
     (NvtxFunctionPointer)beside_##call, &other_##call},
/* clang-format on */

static const struct call {
    unsigned module, id;
    NvtxFunctionPointer alone, beside;
    _Atomic NvtxFunctionPointer *other;
} ROWS[] = {CALLS(ROW)};

enum {
    ROW_COUNT = sizeof ROWS / sizeof *ROWS,
    PUSHES_AND_POPS = 8 /* the first rows */
};

/* NVTX calls a tool once for its core, and once for each extension. */
struct door {
    const char *name, *preinjected;
    NvtxFunctionPointer *(*slot_of)(void *offer, const struct call *call); /* null if it has none */
    nvtx_start *alone, *beside;
    nvtx_start *_Atomic other;
};

static NvtxFunctionPointer *slot_in_core(void *offer, const struct call *call)
{
    const NvtxExportTableCallbacks *callbacks =
        ((NvtxGetExportTableFunc_t)offer)(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table = NULL;
    unsigned size = 0;
    return call->module != NVTX_CB_MODULE_PAYLOAD && callbacks &&
                   callbacks->GetModuleFunctionTable(call->module, &table, &size) && table &&
                   call->id < size
               ? table[call->id]
               : NULL;
}

static NvtxFunctionPointer *slot_in_extension(void *offer, const struct call *call)
{
    const struct extension *extension = offer;
    return call->module == NVTX_CB_MODULE_PAYLOAD && extension->module == PAYLOAD_EXTENSION &&
                   extension->segment_count && call->id < extension->segments->slot_count
               ? &extension->segments->slots[call->id]
               : NULL;
}

/* The other tool must get only handles of its own making. */
static int start_beside(struct door *door, void *offer)
{
    NvtxFunctionPointer *slots[ROW_COUNT], before[ROW_COUNT];
    for (size_t i = 0; i < ROW_COUNT; i++)
        before[i] = (slots[i] = door->slot_of(offer, &ROWS[i])) ? *slots[i] : NULL;
    int result = door->other(offer);
    for (size_t i = 0; result && i < ROW_COUNT; i++) {
        NvtxFunctionPointer theirs = slots[i] && *slots[i] != before[i] ? *slots[i] : NULL;
        NvtxFunctionPointer known = NULL;
        if (theirs &&
            (atomic_compare_exchange_strong(ROWS[i].other, &known, theirs) || known == theirs))
            *slots[i] = ROWS[i].beside;
        else if (!theirs && slots[i] && i < PUSHES_AND_POPS)
            *slots[i] = ROWS[i].alone;
    }
    return result;
}

/* One other tool is served. A second, or one that the first calls, is left to itself. */
static nvtx_start *serve(struct door *door, nvtx_start *other)
{
    nvtx_start *known = NULL;
    bool is_served =
        other != door->alone &&
        (atomic_compare_exchange_strong(&door->other, &known, other) || known == other);
    return is_served ? door->beside : other;
}

static int start_alone(struct door *door, void *offer)
{
    /* NVTX would have turned to such a tool next. */
    nvtx_start *other = (nvtx_start *)dlsym(RTLD_DEFAULT, door->preinjected);
    dlerror();
    if (other)
        return serve(door, other)(offer);
    for (size_t i = 0; i < ROW_COUNT; i++) {
        NvtxFunctionPointer *slot = door->slot_of(offer, &ROWS[i]);
        if (slot)
            *slot = ROWS[i].alone;
    }
    return 1;
}

#define DOOR(name, entry, slot_of)                                                                 \
    static nvtx_start name##_beside;                                                               \
    EXPORTED nvtx_start entry;                                                                     \
    static struct door name = {#entry, #entry "Preinject", slot_of, entry, name##_beside};         \
    static int name##_beside(void *offer)                                                          \
    {                                                                                              \
        return start_beside(&(name), offer);                                                       \
    }                                                                                              \
    int entry(void *offer)                                                                         \
    {                                                                                              \
        return start_alone(&(name), offer);                                                        \
    }
DOOR(core, InitializeInjectionNvtx2, slot_in_core)
DOOR(extensions, InitializeInjectionNvtxExtension, slot_in_extension)

void *nvtx_function_for(void *found, const char *name)
{
    if (found && strcmp(name, core.name) == 0)
        return (void *)serve(&core, (nvtx_start *)found);
    if (strcmp(name, extensions.name) != 0)
        return found;
    /* A range would stay open here if the other tool had no use for the extension. */
    return found        ? (void *)serve(&extensions, (nvtx_start *)found)
           : core.other ? (void *)extensions.alone
                        : NULL;
}
