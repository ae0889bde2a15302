/* Which findings an entry accepts, and the entry that would accept a finding. */
#include "suppress/suppressions.h"

#include "trace/errors.h"
#include "trace/names.h"

#include <fnmatch.h>
#include <string.h>

/* One suspect of a finding, or its call where it has none. */
struct subject {
    const struct view *view;
    const struct finding *finding;
    uint32_t kernel, stack;
    struct frames frames;
};

static bool matches(const char *glob, const char *text)
{
    char *plain = with_plain_spaces(text);
    bool is_match = *plain && fnmatch(glob, plain, FNM_CASEFOLD) == 0;
    free(plain);
    return is_match;
}

static bool matches_error(const char *glob, int error)
{
    return error &&
           (matches(glob, error_name(error).text) || matches(glob, grouped((uint64_t)error).text));
}

/* A checkout's place differs between machines, so any tail of whole components will do. */
static bool matches_path(const char *glob, const char *path)
{
    bool found = matches(glob, path);
    for (const char *slash = path; !found && (slash = strchr(slash, '/')); slash++)
        found = matches(glob, slash + 1);
    return found;
}

/* Reports show a place as FILE:LINE, so people write it that way too. */
static bool matches_file(const char *glob, const struct frame *frame)
{
    glob += starts_with(glob, "./") ? strlen("./") : 0;
    char *place = alloc_format("%s:%u", frame->file, frame->line);
    bool found = matches_path(glob, frame->file) || matches_path(glob, frame->module) ||
                 (frame->line && strchr(glob, ':') && matches_path(glob, place));
    free(place);
    return found;
}

static bool matches_stack(const struct condition *condition, const struct frames *frames)
{
    FOR_EACH (frame, &frames->list)
        if (condition->key == KEY_FUNCTION
                ? *frame->function && name_matches(condition->glob, frame->function)
                : matches_file(condition->glob, frame))
            return true;
    return false;
}

static bool holds(const struct condition *condition, const struct subject *subject)
{
    const struct catalog *catalog = subject->view->catalog;
    const struct finding *finding = subject->finding;
    const char *glob = condition->glob;
    const char *mangled = catalog_kernel(catalog, subject->kernel)->mangled;
    switch (condition->key) {
    case KEY_KIND:
        return matches(glob, KINDS[finding->kind].name);
    case KEY_ERROR:
        return matches_error(glob, finding->error);
    case KEY_CALL:
        return matches(glob, catalog_function(catalog, subject->stack)) ||
               matches(glob, catalog_function(catalog, finding->noticed.stack));
    case KEY_KERNEL:
        return mangled && name_matches(glob, mangled);
    case KEY_LABEL:
        return matches(glob, catalog_string(catalog, finding->label));
    default:
        return matches_stack(condition, &subject->frames);
    }
}

static bool may_apply(const struct suppression *entry, const struct finding *finding)
{
    /* A broad pattern must not turn an untraced run green by accident. */
    bool allowed = finding->kind != FINDING_NOT_TRACED;
    FOR_EACH (condition, &entry->conditions) {
        if (condition->key == KEY_KIND && !matches(condition->glob, KINDS[finding->kind].name))
            return false;
        allowed |= condition->key == KEY_KIND && kind_named(condition->glob) == FINDING_NOT_TRACED;
    }
    return allowed;
}

static struct subject subject_number(const struct view *view, const struct finding *finding,
                                     size_t index)
{
    struct subject subject = {.view = view, .finding = finding, .stack = finding->noticed.stack};
    if (finding->launches.count) {
        const struct work_event *work = &finding->launches.items[index].work;
        subject.kernel = catalog_kernel_of(view->catalog, work);
        subject.stack = catalog_site(view->catalog, work->site)->stack;
    }
    subject.frames = frames_of(view, subject.stack, subject.kernel);
    return subject;
}

/* Any of several suspects could be the culprit, so an entry must accept them all. */
static bool accepts(const struct suppression *entry, const struct view *view,
                    const struct finding *finding)
{
    bool accepted = may_apply(entry, finding);
    for (size_t i = 0; accepted && (i == 0 || i < finding->launches.count); i++) {
        struct subject subject = subject_number(view, finding, i);
        FOR_EACH (condition, &entry->conditions)
            accepted = accepted && holds(condition, &subject);
        ARRAY_FREE(&subject.frames.list);
    }
    return accepted;
}

const struct suppression *suppressions_match(struct suppressions *set, const struct view *view,
                                             const struct finding *finding)
{
    const struct suppression *first = NULL;
    FOR_EACH (entry, &set->entries) {
        if (accepts(entry, view, finding)) {
            entry->used = true;
            first = first ? first : entry;
        }
    }
    return first;
}

/* A glob for exactly this text, in printable ASCII. */
static char *literal_glob(const char *text)
{
    struct text glob = {0};
    for (const char *next = text; *next; next++) {
        bool at_edge = next == text || !next[1];
        if (*next < ' ' || *next > '~' || (at_edge && strchr(" \"'", *next))) {
            text_add(&glob, "*");
            continue;
        }
        text_add(&glob, strchr("*?[\\#", *next) ? "\\" : "");
        text_add_bytes(&glob, next, 1);
    }
    return text_take(&glob);
}

/* Adds the line only if it holds for every suspect. */
static void offer(struct text *out, const struct subject *subject, enum condition_key key,
                  const char *name, const char *value)
{
    if (!value || !*value)
        return;
    struct condition conditions[] = {{KEY_KIND, (char *)KINDS[subject->finding->kind].name},
                                     {key, literal_glob(value)}};
    struct suppression trial = {.conditions = {conditions, COUNT_OF(conditions), 0}};
    if (accepts(&trial, subject->view, subject->finding))
        text_format(out, "%s: %s\n", name, conditions[1].glob);
    free(conditions[1].glob);
}

static void add_conditions(struct text *out, const struct view *view, const struct finding *finding)
{
    struct subject subject = subject_number(view, finding, 0);
    struct frame place = innermost_own_frame(&subject.frames);
    const char *mangled = catalog_kernel(view->catalog, subject.kernel)->mangled;
    char *kernel = name_without_parameters(mangled ? mangled : "");
    offer(out, &subject, KEY_ERROR, "error", finding->error ? error_name(finding->error).text : "");
    if (*kernel)
        offer(out, &subject, KEY_KERNEL, "kernel", kernel);
    else
        offer(out, &subject, KEY_CALL, "call", catalog_function(view->catalog, subject.stack));
    offer(out, &subject, KEY_FUNCTION, "function", place.function);
    if (place.function)
        offer(out, &subject, KEY_FILE, "file",
              file_name_of(*place.file ? place.file : place.module));
    free(kernel);
    ARRAY_FREE(&subject.frames.list);
}

void suppression_generate(struct text *out, const struct view *view, const struct finding *finding)
{
    const char *kind = KINDS[finding->kind].name;
    struct text conditions = {0};
    add_conditions(&conditions, view, finding);
    if (finding->kind == FINDING_NOT_TRACED && !conditions.length)
        text_add(out, "# No entry is offered for not-traced: it would accept any untraced run.\n");
    else
        text_format(out, "[why this %s is accepted]\nkind: %s\n%s", kind, kind,
                    text_string(&conditions));
    text_free(&conditions);
}
