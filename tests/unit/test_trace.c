#include "scene.h"

#include "trace/reader.h"
#include "trace/schema.h"
#include "trace/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LANES = 4, /* the first is kept */
    LIMIT = 256 << 10,
    MOST_EVENTS = 40000
};

struct written {
    struct trace_writer writer;
    struct chunk chunks[LANES];
    uint64_t tickets;
    bool is_kept[MOST_EVENTS + 1];
};

/* Its ticket is its time, and it has grown as a later release might have it. */
static void write_event(struct written *trace, uint32_t lane, uint8_t type, size_t size)
{
    static uint64_t words[EVENT_MAX_SIZE / EVENT_WORD];
    struct text_event event = {EVENT_HEAD_OF(type, size), .time = ++trace->tickets};
    memcpy(words, &event, sizeof event);
    struct chunk *chunk = &trace->chunks[lane];
    trace->is_kept[trace->tickets] = lane == 0;
    if (chunk_append(chunk, trace->tickets, (struct event *)words))
        return;
    trace_writer_give_back(&trace->writer, chunk);
    assert_int_equal(
        trace_writer_take(&trace->writer, chunk, SMALLEST_CHUNK * (1 + lane % 2), lane == 0), 0);
    assert_true(chunk_append(chunk, trace->tickets, (struct event *)words));
}

static int open_trace(void **state)
{
    struct written *trace = *state = alloc_zeroed(sizeof *trace);
    char *path = alloc_format("/tmp/launchtrace-test.%d", getpid());
    int error = trace_writer_open(&trace->writer, path, LIMIT);
    free(path);
    return error;
}

static int remove_trace(void **state)
{
    struct written *trace = *state;
    unlink(trace->writer.path);
    free(trace->writer.path);
    ARRAY_FREE(&trace->writer.ring);
    free(trace);
    return 0;
}

static void assert_read_back(const struct written *trace)
{
    struct trace_reader reader;
    assert_true(trace_reader_open(&reader, fopen(trace->writer.path, "rb")));
    uint64_t horizon = trace->writer.header->horizon.ticket, dropped = 0;
    for (uint64_t ticket = 1; ticket <= trace->tickets; ticket++) {
        if (trace->is_kept[ticket] || ticket > horizon)
            assert_int_equal(((const struct text_event *)trace_reader_next(&reader))->time, ticket);
        else
            dropped++;
        if (ticket == horizon) {
            const struct dropped_event *told = (const void *)trace_reader_next(&reader);
            assert_int_equal(told->head.type, EVENT_DROPPED);
            assert_int_equal(told->events, dropped);
        }
    }
    assert_null(trace_reader_next(&reader));
    assert_string_equal(reader.input.problem, "");
    trace_reader_close(&reader);
}

static void kept_events_and_the_latest_others_come_back_in_order(void **state)
{
    struct written *trace = *state;
    uint64_t random = 0x9e3779b97f4a7c15;
    while (trace->tickets < MOST_EVENTS) {
        uint32_t lane = below(&random, 300) ? 1 + !below(&random, 3) + !below(&random, 400) : 0;
        size_t extra = below(&random, 200) ? below(&random, 8)
                                           : below(&random, EVENT_MAX_SIZE / EVENT_WORD - 1);
        write_event(trace, lane, EVENT_REMARK, sizeof(struct text_event) + extra * EVENT_WORD);
        if (!below(&random, 500))
            assert_read_back(trace);
    }
    assert_true(trace->writer.header->horizon.ticket > MOST_EVENTS / 2);
    assert_true(trace->writer.header->end <= LIMIT);
    assert_int_equal(trace->writer.header->end % SMALLEST_CHUNK, 0);
}

static void an_unknown_event_is_skipped_only_if_it_says_so(void **state)
{
    struct written *trace = *state;
    const uint8_t types[] = {EVENT_FIRST_SKIPPABLE, EVENT_REMARK, EVENT_FIRST_SKIPPABLE - 1,
                             EVENT_REMARK};
    for (size_t i = 0; i < sizeof types; i++)
        write_event(trace, 1, types[i], sizeof(struct text_event));
    struct trace_reader reader;
    assert_true(trace_reader_open(&reader, fopen(trace->writer.path, "rb")));
    assert_int_equal(((const struct text_event *)trace_reader_next(&reader))->time, 2);
    assert_null(trace_reader_next(&reader));
    assert_string_equal(reader.input.problem, "is damaged at byte 128");
    trace_reader_close(&reader);
}

static void kept_events_cannot_take_the_whole_ring(void **state)
{
    struct written *trace = *state;
    struct trace_writer second;
    assert_int_equal(trace_writer_open(&second, trace->writer.path, LIMIT), EEXIST);
    while (!trace->writer.header->horizon.ticket)
        write_event(trace, 1, EVENT_REMARK, EVENT_MAX_SIZE);
    int error;
    while (!(error = trace_writer_take(&trace->writer, &trace->chunks[0], SMALLEST_CHUNK, true)))
        trace_writer_give_back(&trace->writer, &trace->chunks[0]);
    assert_int_equal(error, EOVERFLOW);
    assert_true(trace->writer.ring_bytes > LIMIT / 5);
}

static void pass_chunks(struct trace_writer *writer, int count)
{
    for (int i = 0; i < count; i++) {
        struct chunk chunk;
        assert_int_equal(trace_writer_take(writer, &chunk, 1 << 20, false), 0);
        trace_writer_give_back(writer, &chunk);
    }
}

static void only_a_large_trace_is_flushed_and_each_chunk_once(void **state)
{
    struct trace_writer *writer = &((struct written *)*state)->writer;
    struct flush flush;
    writer->limit = 96 << 20;
    pass_chunks(writer, 64);
    assert_false(trace_writer_plan_flush(writer, &flush));
    pass_chunks(writer, 32 + 96 + 96);
    for (uint64_t mib = 0; mib < 96; mib++) {
        if (mib % FLUSHED_AT_ONCE == 0)
            assert_true(trace_writer_plan_flush(writer, &flush));
        assert_int_equal(flush.chunks[mib % FLUSHED_AT_ONCE].offset >> 20, mib);
    }
    assert_false(trace_writer_plan_flush(writer, &flush));
}

static uint64_t file_size(const struct trace_writer *writer)
{
    struct stat status;
    assert_int_equal(stat(writer->path, &status), 0);
    assert_true(status.st_blocks * 512 >= status.st_size);
    return (uint64_t)status.st_size;
}

static uint64_t size_after_flush(struct trace_writer *writer, int chunks)
{
    struct flush flush;
    pass_chunks(writer, chunks);
    assert_true(trace_writer_plan_flush(writer, &flush));
    flush_start(&flush);
    return file_size(writer);
}

static void blocks_are_reserved_ahead_within_the_limit(void **state)
{
    struct trace_writer *writer = &((struct written *)*state)->writer;
    writer->limit = 100 << 20;
    assert_int_equal(size_after_flush(writer, 80), 88 << 20);
    assert_int_equal(size_after_flush(writer, 16), 100 << 20);
    assert_int_equal(trace_writer_finish(writer), 0);
    assert_int_equal(file_size(writer), 96 << 20);
}

static void reserving_ahead_heeds_the_process_s_limit(void **state)
{
    struct trace_writer *writer = &((struct written *)*state)->writer;
    struct rlimit before;
    writer->limit = 100 << 20;
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){84 << 20, before.rlim_max});
    uint64_t size = size_after_flush(writer, 80);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_int_equal(size, 80 << 20);
}

static size_t cached_pages(const char *path, off_t offset, size_t size)
{
    size_t pages = size / (size_t)sysconf(_SC_PAGESIZE), cached = 0;
    unsigned char *states = alloc_zeroed(pages);
    int file = open(path, O_RDONLY);
    void *memory = mmap(NULL, size, PROT_READ, MAP_SHARED, file, offset);
    assert_int_equal(mincore(memory, size, states), 0);
    for (size_t i = 0; i < pages; i++)
        cached += states[i] & 1;
    munmap(memory, size);
    close(file);
    free(states);
    return cached;
}

static void taking_a_chunk_reads_nothing_beyond_it(void **state)
{
    struct trace_writer *writer = &((struct written *)*state)->writer;
    struct chunk chunk;
    writer->limit = 100 << 20;
    assert_int_equal(size_after_flush(writer, 80), 88 << 20);
    size_t before = cached_pages(writer->path, 82 << 20, 6 << 20);
    assert_int_equal(trace_writer_take(writer, &chunk, 2 << 20, false), 0);
    chunk_prefault(&chunk);
    assert_in_range(cached_pages(writer->path, 82 << 20, 6 << 20), 0, before);
    trace_writer_give_back(writer, &chunk);
}

/* Linux has MADV_POPULATE_WRITE since 5.14, and qemu ignores it. */
static bool pages_can_be_faulted_in(void)
{
    struct chunk probe = {
        mmap(NULL, SMALLEST_CHUNK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
        .size = SMALLEST_CHUNK};
    unsigned char page_state = 0;
    chunk_prefault(&probe);
    assert_int_equal(mincore(probe.header, SMALLEST_CHUNK, &page_state), 0);
    munmap(probe.header, SMALLEST_CHUNK);
    return page_state & 1;
}

static void a_large_chunk_is_faulted_in_to_its_end(void **state)
{
    if (!pages_can_be_faulted_in())
        skip();
    struct trace_writer *writer = &((struct written *)*state)->writer;
    struct chunk chunk;
    writer->limit = 8 << 20;
    pass_chunks(writer, 1);
    assert_int_equal(trace_writer_take(writer, &chunk, 600 << 10, false), 0);
    chunk_prefault(&chunk);
    trace_writer_give_back(writer, &chunk);
    assert_int_equal(cached_pages(writer->path, (off_t)chunk.offset, chunk.size),
                     chunk.size / getpagesize());
}

static long blocks_read(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_inblock;
}

static void reusing_a_chunk_that_has_left_memory_does_not_read_it(void **state)
{
    struct trace_writer *writer = &((struct written *)*state)->writer;
    struct chunk chunk;
    writer->limit = 8 << 20;
    for (int i = 0; i < 8; i++) {
        bool is_kept = i == 0; /* its first page stays in memory, with the file's header */
        assert_int_equal(trace_writer_take(writer, &chunk, 1 << 20, is_kept), 0);
        memset(chunk.header + 1, 1, chunk.size - sizeof *chunk.header);
        trace_writer_give_back(writer, &chunk);
    }
    int file = open(writer->path, O_RDONLY);
    assert_int_equal(fdatasync(file), 0);
    assert_int_equal(posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED), 0);
    close(file);
    long before = blocks_read();
    assert_int_equal(trace_writer_take(writer, &chunk, 1 << 20, false), 0);
    for (uint32_t filled = sizeof *chunk.header; filled < chunk.size;) {
        assert_in_range(chunk.ready - filled, EVENT_MAX_SIZE, 32 << 10);
        memset((char *)chunk.header + filled, 2, chunk.ready - filled);
        filled = chunk.ready;
        trace_writer_ready_more(writer, &chunk);
        assert_int_equal(((char *)chunk.header)[filled - 1], 2);
    }
    assert_int_equal(blocks_read() - before, 0);
    trace_writer_give_back(writer, &chunk);
}

static void reusing_a_chunk_heeds_the_process_s_limit(void **state)
{
    struct trace_writer *writer = &((struct written *)*state)->writer;
    struct rlimit before;
    struct chunk chunk;
    writer->limit = 8 << 20;
    pass_chunks(writer, 9);
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, before.rlim_max});
    int error = trace_writer_take(writer, &chunk, 1 << 20, false);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_int_equal(error, 0);
    trace_writer_give_back(writer, &chunk);
}

static void every_type_has_a_schema_that_fits(void **state)
{
    (void)state;
    for (unsigned type = 1; type < EVENT_TYPE_END; type++) {
        assert_non_null(event_schema(type));
        assert_int_equal(event_schema(type)->size % EVENT_WORD, 0);
    }
}

#define WITH_TRACE(test) cmocka_unit_test_setup_teardown(test, open_trace, remove_trace)

int main(void)
{
    const struct CMUnitTest tests[] = {
        /* First, since a process's first reuse is the hardest. */
        WITH_TRACE(reusing_a_chunk_that_has_left_memory_does_not_read_it),
        WITH_TRACE(kept_events_and_the_latest_others_come_back_in_order),
        WITH_TRACE(an_unknown_event_is_skipped_only_if_it_says_so),
        WITH_TRACE(kept_events_cannot_take_the_whole_ring),
        WITH_TRACE(only_a_large_trace_is_flushed_and_each_chunk_once),
        WITH_TRACE(blocks_are_reserved_ahead_within_the_limit),
        WITH_TRACE(reserving_ahead_heeds_the_process_s_limit),
        WITH_TRACE(taking_a_chunk_reads_nothing_beyond_it),
        WITH_TRACE(a_large_chunk_is_faulted_in_to_its_end),
        WITH_TRACE(reusing_a_chunk_heeds_the_process_s_limit),
        cmocka_unit_test(every_type_has_a_schema_that_fits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
