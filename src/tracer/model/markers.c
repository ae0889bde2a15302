#include "tracer/model/markers.h"

#include "cuda/driver.h"
#include "trace/errors.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/definitions.h"
#include "tracer/model/contexts.h"
#include "tracer/model/streams.h"

#include <sys/mman.h>

enum {
    SLOTS_FOR_STREAMS = 16 << 10,
    SLOTS_WITH_GRAPHS = 1 << 20
};

bool markers_map(struct marker_memory *memory)
{
    size_t slots = tracer_options.markers == MARKERS_ALL ? SLOTS_WITH_GRAPHS : SLOTS_FOR_STREAMS;
    size_t bytes = slots * sizeof(uint32_t);
    void *host = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (host == MAP_FAILED)
        return false;
    /* Copy-on-write after a fork would part this process's pages from the GPU's. */
    madvise(host, bytes, MADV_DONTFORK);
    if (driver.cuMemHostRegister(host, bytes, CU_MEMHOSTREGISTER_DEVICEMAP) != CUDA_SUCCESS) {
        munmap(host, bytes);
        return false;
    }
    CUdeviceptr device = 0;
    if (driver.cuMemHostGetDevicePointer(&device, host, 0) != CUDA_SUCCESS)
        return false;
    *memory = (struct marker_memory){.first = {host, device}, .size = slots};
    return true;
}

void markers_unmap(struct marker_memory *memory)
{
    if (memory->size)
        munmap((void *)memory->first.host, memory->size * sizeof(uint32_t));
    ARRAY_FREE(&memory->spare);
    *memory = (struct marker_memory){0};
}

struct marker_slot markers_take(struct marker_memory *memory, size_t count)
{
    if (count == 1 && memory->spare.count)
        return memory->spare.items[--memory->spare.count];
    /* Graphs must not use up the slots that streams need. */
    size_t kept_back = count > 1 ? SLOTS_FOR_STREAMS : 0;
    if (memory->used + count + kept_back > memory->size)
        return (struct marker_slot){0};
    size_t index = memory->used;
    memory->used += count;
    return (struct marker_slot){memory->first.host + index,
                                memory->first.device + index * sizeof(uint32_t)};
}

void markers_return(struct marker_memory *memory, struct marker_slot slot)
{
    if (slot.host && memory->size) {
        *slot.host = 0;
        ARRAY_APPEND(&memory->spare, slot);
    }
}

static void say_once_that_markers_are_missing(const char *cause)
{
    static bool was_said;
    if (was_said)
        return;
    was_said = true;
    char *remark = alloc_format(
        "%s, so a fault there will have several suspects, and a hang may go unseen", cause);
    record_text(EVENT_REMARK, remark);
    free(remark);
}

void marker_give_slot(struct stream *stream)
{
    stream->slot = markers_take(&stream->context->markers, 1);
    if (!stream->slot.host && stream->context->markers.size)
        say_once_that_markers_are_missing("a context has more streams than slots for markers");
}

/* One thread at a time queues a stream's markers, so their values only ever rise. */
void marker_queue(struct stream *stream)
{
    enum {
        MOST_ROUNDS = 2
    };
    stream->marker_wanted = stream->last_sequence;
    if (stream->is_marking || !stream->slot.host)
        return;
    stream->is_marking = true;
    for (int round = 0; round < MOST_ROUNDS && stream->marker_wanted > stream->marker_queued &&
                        !stream->refuses_markers;
         round++) {
        uint64_t value = stream->marker_newest = stream->marker_wanted;
        tracer_unlock();
        CUresult result =
            driver.cuStreamWriteValue32(stream->handle, stream->slot.device, (cuuint32_t)value, 0);
        tracer_lock();
        if (result == CUDA_SUCCESS) {
            stream->marker_queued = value;
            stream->unmarked = 0;
            stream->context->blocking_stream_marked |= stream_is_blocking(stream);
        } else {
            stream->refuses_markers = true;
            if (!error_kills_context((int)result) && result != CUDA_ERROR_DEINITIALIZED)
                say_once_that_markers_are_missing("the driver refused a marker on a stream");
        }
    }
    stream->is_marking = false;
}

uint64_t marker_read(struct stream *stream)
{
    /* The slot holds the low half of a number that is at most the newest marker's. */
    uint32_t low = stream->slot.host ? __atomic_load_n(stream->slot.host, __ATOMIC_ACQUIRE) : 0;
    if (stream->slot.host && low != (uint32_t)stream->marker_seen) {
        stream->marker_seen = stream->marker_newest - ((uint32_t)stream->marker_newest - low);
        stream->context->advances++;
        if (stream->marker_seen > stream->context->newest_marker_seen)
            stream->context->newest_marker_seen = stream->marker_seen;
    }
    return stream->marker_seen;
}
