#include "diagnose/sanitizer.h"

#include <inttypes.h>
#include <string.h>

static void add_option(struct words *words, const char *flag, char *value)
{
    ARRAY_APPEND(&words->list, alloc_string(flag));
    ARRAY_APPEND(&words->list, value);
}

struct words sanitizer_options(const struct catalog *catalog, const struct finding *finding)
{
    struct words words = {0};
    if (!finding_is_fault(finding))
        return words;
    /* Its filter would leave out the kernels that a suspect launches. */
    FOR_EACH (suspect, &finding->launches)
        if (catalog_kernel(catalog, catalog_kernel_of(catalog, &suspect->work))->flags &
            KERNEL_LAUNCHES) {
            add_option(&words, "--tool", alloc_string("memcheck"));
            return words;
        }
    struct map named = {0};
    FOR_EACH (suspect, &finding->launches) {
        uint32_t kernel = catalog_kernel_of(catalog, &suspect->work);
        const char *mangled = catalog_kernel(catalog, kernel)->mangled;
        bool *is_named = MAP_INSERT(&named, kernel, bool);
        if (mangled && *mangled && !*is_named)
            add_option(&words, "--kernel-name", alloc_format("kne=%s", mangled));
        *is_named = true;
    }
    map_clear(&named);
    /* The sanitizer skips launches of every kernel, whatever --kernel-name says. */
    if (words.list.count && finding->launch_is_repeatable) {
        add_option(&words, "--launch-skip",
                   alloc_format("%" PRIu64, finding->launches.items[0].work.number - 1));
        add_option(&words, "--launch-count", alloc_string("1"));
    }
    return words;
}

void words_free(struct words *words)
{
    FOR_EACH (word, &words->list)
        free(*word);
    ARRAY_FREE(&words->list);
}

static void add_quoted(struct text *out, const char *word)
{
    static const char PLAIN[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
    if (*word && !word[strspn(word, PLAIN)]) {
        text_format(out, " %s", word);
        return;
    }
    text_add(out, " '");
    for (; *word; word++)
        text_add_bytes(out, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    text_add(out, "'");
}

char *sanitizer_command(const struct catalog *catalog, const struct finding *finding)
{
    struct words options = sanitizer_options(catalog, finding);
    if (!options.list.count)
        return NULL;
    struct text command = {0};
    text_add(&command, "compute-sanitizer");
    FOR_EACH (option, &options.list)
        add_quoted(&command, *option);
    FOR_EACH (word, &catalog->command)
        add_quoted(&command, catalog_string(catalog, *word));
    words_free(&options);
    return text_take(&command);
}
