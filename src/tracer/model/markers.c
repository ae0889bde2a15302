#include "tracer/model/markers.h"

#include "cuda/driver.h"
#include "tracer/guard/guard.h"
#include "tracer/journal/definitions.h"

#include <stdatomic.h>
#include <sys/mman.h>

enum {
    SLOTS_FOR_STREAMS = 16 << 10,
    SLOTS_WITH_GRAPHS = 1 << 20
};

static struct lock lock = LOCK(RANK_DETAIL);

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
    lock_take(&lock);
    struct marker_memory old = *memory;
    *memory = (struct marker_memory){0};
    lock_release(&lock);
    if (old.size)
        munmap((void *)old.first.host, old.size * sizeof(uint32_t));
    ARRAY_FREE(&old.spare);
}

static struct marker_slot take(struct marker_memory *memory, size_t count) NEEDS(lock)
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

struct marker_slot markers_take(struct marker_memory *memory, size_t count)
{
    lock_take(&lock);
    struct marker_slot slots = take(memory, count);
    lock_release(&lock);
    return slots;
}

void markers_return(struct marker_memory *memory, struct marker_slot slot)
{
    lock_take(&lock);
    if (slot.host && memory->size) {
        *slot.host = 0;
        ARRAY_APPEND(&memory->spare, slot);
    }
    lock_release(&lock);
}

uint32_t *markers_copy(const struct marker_memory *memory, struct marker_slot slots, size_t count)
{
    lock_take(&lock);
    uint32_t *values = memory->size ? alloc_zeroed(count * sizeof *values) : NULL;
    for (size_t i = 0; values && i < count; i++)
        values[i] = __atomic_load_n(&slots.host[i], __ATOMIC_ACQUIRE);
    lock_release(&lock);
    return values;
}

void markers_are_missing(const char *cause)
{
    static _Atomic bool was_said;
    if (atomic_exchange(&was_said, true))
        return;
    char *remark = alloc_format(
        "%s, so a fault there will have several suspects, and a hang may go unseen", cause);
    record_text(EVENT_REMARK, remark);
    free(remark);
}
