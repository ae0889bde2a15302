#include "scene.h"

#include <string.h>

void scene_open(struct diagnosis *diagnosis, uint32_t process_flags)
{
    *diagnosis = (struct diagnosis){0};
    FEED(diagnosis, EVENT_PROCESS, process_event, .pid = 1, .flags = process_flags);
    FEED(diagnosis, EVENT_CONTEXT, context_event, .id = 1, .architecture = 90,
         .driver_version = 12040, .max_grid = {INT32_MAX, 65535, 65535},
         .max_block = {1024, 1024, 64}, .max_threads_per_block = 1024, .registers_per_block = 65536,
         .shared_per_block = 49152, .shared_opt_in = 232448, .multiprocessors = 132);
    for (uint32_t id = 1; id <= SCENE_STREAMS; id++)
        FEED(diagnosis, EVENT_STREAM, stream_event, id, 1, STREAM_NON_BLOCKING);
}

uint32_t scene_string(struct diagnosis *diagnosis, const char *text)
{
    size_t words = (sizeof(struct string_event) + strlen(text)) / EVENT_WORD + 1;
    struct string_event *event = alloc_zeroed(words * EVENT_WORD);
    uint32_t id = (uint32_t)diagnosis->catalog.strings.count + 1;
    *event = (struct string_event){EVENT_HEAD_OF(EVENT_STRING, words * EVENT_WORD), id};
    memcpy(event->text, text, strlen(text) + 1);
    assert_true(diagnosis_feed(diagnosis, &event->head));
    free(event);
    return id;
}

uint32_t scene_site(struct diagnosis *diagnosis, const char *mangled, struct site site)
{
    site.kind = WORK_LAUNCH;
    site.kernel = (uint32_t)diagnosis->catalog.kernels.count + 1;
    uint32_t name = scene_string(diagnosis, mangled),
             id = (uint32_t)diagnosis->catalog.sites.count + 1;
    FEED(diagnosis, EVENT_KERNEL, kernel_event, site.kernel, name);
    FEED(diagnosis, EVENT_SITE, site_event, id, site);
    return id;
}

uint32_t below(uint64_t *state, uint32_t bound)
{
    *state ^= *state << 13;
    *state ^= *state >> 7;
    *state ^= *state << 17;
    return (uint32_t)(*state >> 20) % bound;
}

void assert_contains(const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        fail_msg("'%s' is not in '%s'", part, text ? text : "(null)");
}
