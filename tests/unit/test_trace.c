#include "scene.h"
#include "trace/reader.h"
#include "trace/schema.h"
#include "trace/writer.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static const struct event *random_event(uint64_t *random, uint64_t *buffer)
{
    unsigned type = 1 + below(random, EVENT_TYPE_END - 1);
    size_t words = event_schema(type)->size / EVENT_WORD;
    words +=
        below(random, 200) ? below(random, 3) : below(random, (uint32_t)(UINT16_MAX - words + 1));
    for (size_t i = 0; i < words; i++)
        buffer[i] = below(random, UINT32_MAX);
    memcpy(buffer, &(struct event){(uint16_t)type, (uint16_t)words}, sizeof(struct event));
    return (const struct event *)buffer;
}

static void assert_holds(const char *path, uint64_t random, uint32_t count)
{
    static uint64_t buffer[UINT16_MAX];
    struct trace_reader reader;
    assert_true(trace_reader_open(&reader, fopen(path, "rb")));
    for (uint32_t i = 0; i < count; i++) {
        const struct event *expected = random_event(&random, buffer),
                           *read = trace_reader_next(&reader);
        assert_non_null(read);
        assert_memory_equal(read, expected, event_size(expected));
    }
    assert_null(trace_reader_next(&reader));
    assert_string_equal(reader.problem, "");
    trace_reader_close(&reader);
}

static void what_is_written_is_read_whether_or_not_it_was_closed(void **state)
{
    (void)state;
    static uint64_t buffer[UINT16_MAX];
    char folder[] = "/tmp/launchtrace-test.XXXXXX";
    assert_non_null(mkdtemp(folder));
    char *path = alloc_format("%s/a", folder);
    for (uint64_t seed = 1; seed <= 30; seed++) {
        struct trace_writer writer, second;
        uint64_t random = seed * 0x9e3779b97f4a7c15, start = random;
        uint32_t count = (uint32_t)(seed * seed * 2);
        assert_int_equal(trace_writer_open(&writer, path, UINT32_MAX), 0);
        assert_int_equal(trace_writer_open(&second, path, UINT32_MAX), EEXIST);
        for (uint32_t i = 0; i < count; i++)
            assert_int_equal(trace_writer_append(&writer, random_event(&random, buffer)), 0);
        assert_holds(path, start, count);
        assert_int_equal(trace_writer_close(&writer), 0);
        assert_holds(path, start, count);
        unlink(path);
    }
    free(path);
    rmdir(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_written_is_read_whether_or_not_it_was_closed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
