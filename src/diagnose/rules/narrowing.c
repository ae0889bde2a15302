/* An instruction or an assert's message identifies its kernel, and so rules out other suspects. */
#include "diagnose/rules/rules.h"
#include "trace/assertion.h"

#include <ctype.h>

struct narrowing {
    const struct diagnosis *diagnosis;
    uint32_t kernel; /* the instruction's */
    int32_t best_likeness;
    char *signature; /* of the function that has the assert */
};

void collect_instruction(struct diagnosis *diagnosis, const void *event)
{
    diagnosis->evidence.instruction = *(const struct instruction_event *)event;
}

void collect_device_frame(struct diagnosis *diagnosis, const void *event)
{
    ARRAY_APPEND(&diagnosis->evidence.device_frames, *(const struct frame_event *)event);
}

void collect_assert_holder(struct diagnosis *diagnosis, const void *event)
{
    const struct assert_holder_event *holder = event;
    *MAP_INSERT(&diagnosis->evidence.assert_holders, holder->kernel, int32_t) = holder->likeness;
}

static uint32_t kernel_of(const struct narrowing *narrowing, const struct suspect *suspect)
{
    return catalog_kernel_of(&narrowing->diagnosis->catalog, &suspect->work);
}

static bool may_run_any_code(const struct narrowing *narrowing, const struct suspect *suspect)
{
    const struct catalog *catalog = &narrowing->diagnosis->catalog;
    const struct site *site = catalog_site(catalog, suspect->work.site);
    if (site->kind != WORK_LAUNCH)
        return site->kind == WORK_GRAPH || site->kind == WORK_UNKNOWN;
    return !site->kernel || (catalog_kernel(catalog, site->kernel)->flags & KERNEL_LAUNCHES);
}

static bool some_suspect(const struct finding *finding,
                         bool (*is)(const struct suspect *, const void *), const void *data)
{
    FOR_EACH (suspect, &finding->launches)
        if (is(suspect, data))
            return true;
    return false;
}

/* One kernel has several ids if its traits were learnt late, so the name decides. */
static bool has_instruction(const struct suspect *suspect, const void *data)
{
    const struct narrowing *narrowing = data;
    const struct catalog *catalog = &narrowing->diagnosis->catalog;
    const char *name = catalog_kernel(catalog, narrowing->kernel)->mangled;
    return name && catalog_kernel(catalog, kernel_of(narrowing, suspect))->mangled == name;
}

static bool may_have_instruction(const struct suspect *suspect, const void *narrowing)
{
    return has_instruction(suspect, narrowing) || may_run_any_code(narrowing, suspect);
}

/* It is believed only if it lies in a suspect's kernel. */
static size_t narrow_by_instruction(struct diagnosis *diagnosis, struct finding *finding)
{
    struct evidence *evidence = &diagnosis->evidence;
    struct narrowing narrowing = {diagnosis, evidence->instruction.kernel};
    if (!some_suspect(finding, has_instruction, &narrowing)) {
        evidence->instruction = (struct instruction_event){0};
        return 0;
    }
    FOR_EACH (frame, &evidence->device_frames)
        finding_add_device_frame(finding, catalog_string(&diagnosis->catalog, frame->function),
                                 catalog_string(&diagnosis->catalog, frame->file), frame->line);
    return finding_narrow(finding, may_have_instruction, &narrowing);
}

static int32_t likeness_of(const struct narrowing *narrowing, const struct suspect *suspect)
{
    const struct map *holders = &narrowing->diagnosis->evidence.assert_holders;
    uint32_t kernel = kernel_of(narrowing, suspect), last = 0;
    const int32_t *examined = MAP_FIND(holders, last), *likeness = MAP_FIND(holders, kernel);
    if (!examined || kernel > (uint32_t)*examined || may_run_any_code(narrowing, suspect))
        return UNKNOWN;
    return kernel && likeness ? *likeness : 0;
}

static bool may_have_assert(const struct suspect *suspect, const void *data)
{
    const struct narrowing *narrowing = data;
    int32_t likeness = likeness_of(narrowing, suspect);
    return likeness == UNKNOWN || (likeness && likeness == narrowing->best_likeness);
}

/* The compiler and the demangler put spaces and qualifiers in different places. */
static char *bare_signature(const char *signature)
{
    struct text bare = {0};
    text_add(&bare, "");
    while (*signature) {
        size_t length = 0;
        while (isalnum((unsigned char)signature[length]) || signature[length] == '_')
            length++;
        char *word = alloc_format("%.*s", length ? (int)length : 1, signature);
        if (strcmp(word, "const") != 0 && strcmp(word, "__restrict__") != 0 &&
            strcmp(word, " ") != 0)
            text_add(&bare, word);
        signature += strlen(word);
        free(word);
    }
    return text_take(&bare);
}

static bool is_the_function(const struct suspect *suspect, const void *data)
{
    const struct narrowing *narrowing = data;
    char *signature = bare_signature(
        catalog_kernel_name(&narrowing->diagnosis->catalog, kernel_of(narrowing, suspect)));
    bool is_same = *signature && strcmp(signature, narrowing->signature) == 0;
    free(signature);
    return is_same;
}

static bool may_be_the_function(const struct suspect *suspect, const void *narrowing)
{
    return is_the_function(suspect, narrowing) || may_run_any_code(narrowing, suspect);
}

/* No other kernel can run an assert that stands in a kernel's own body. */
static size_t narrow_by_assert(struct diagnosis *diagnosis, struct finding *finding)
{
    struct assertion assertion =
        assertion_parse(catalog_string(&diagnosis->catalog, diagnosis->evidence.first_assert));
    struct narrowing narrowing = {
        diagnosis, .signature = bare_signature(starts_with(assertion.function, "void ")
                                                   ? assertion.function + strlen("void ")
                                                   : "")};
    FOR_EACH (suspect, &finding->launches)
        if (likeness_of(&narrowing, suspect) > narrowing.best_likeness)
            narrowing.best_likeness = likeness_of(&narrowing, suspect);
    size_t dropped = finding_narrow(finding, may_have_assert, &narrowing);
    if (some_suspect(finding, is_the_function, &narrowing))
        dropped += finding_narrow(finding, may_be_the_function, &narrowing);
    free(narrowing.signature);
    assertion_free(&assertion);
    return dropped;
}

void narrow_by_code(struct diagnosis *diagnosis, struct finding *finding)
{
    bool is_assert = finding->error == ERROR_ASSERT;
    size_t dropped = 0;
    if (!is_assert)
        dropped = narrow_by_instruction(diagnosis, finding);
    else if (diagnosis->evidence.asserts && map_count(&diagnosis->evidence.assert_holders))
        dropped = narrow_by_assert(diagnosis, finding);
    if (dropped)
        finding_note(finding, 0, "%s could have been running, but cannot hold that %s",
                     counted(dropped, "other suspect", "other suspects").text,
                     is_assert ? "assert" : "instruction");
}
