/* Only the driver's own GOT entry is patched, so the program's calls of ioctl never come here. The
 * driver holds its locks meanwhile, so this takes none, and stays outside the guard. */
#include "tracer/watch/driver_faults.h"

#include "cuda/undocumented/imports.h"
#include "tracer/guard/guard.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/ioctl.h>

enum holding {
    EMPTY,
    IN_USE,
    FULL
};

static struct slot {
    struct fault_record record;
    _Atomic enum holding holding;
} of_warp, of_page;

static bool begin_use(struct slot *slot, enum holding from)
{
    return atomic_compare_exchange_strong(&slot->holding, &from, IN_USE);
}

static void keep_the_first(struct slot *slot, struct fault_record record)
{
    if (record.error && begin_use(slot, EMPTY)) {
        slot->record = record;
        slot->holding = FULL;
    }
}

static int watched_ioctl(int file, unsigned long request, void *argument)
{
    int result = ioctl(file, request, argument), driver_errno = errno;
    struct fault_records records;
    if (result == 0 && tracer_state == TRACER_TRACING &&
        fault_records_read(file, request, argument, &records)) {
        keep_the_first(&of_warp, records.of_warp);
        keep_the_first(&of_page, records.of_page);
    }
    errno = driver_errno;
    return result;
}

void driver_faults_watch(void *library)
{
    void **slot = import_find(library, "ioctl");
    if (slot)
        import_replace(slot, (void *)watched_ioctl);
}

static struct fault_record held_in(struct slot *slot, int error)
{
    struct fault_record record = {0};
    if (begin_use(slot, FULL)) {
        record = slot->record.error == error ? slot->record : record;
        slot->holding = FULL;
    }
    return record;
}

struct fault_record driver_fault(int error)
{
    struct fault_record record = held_in(&of_warp, error);
    return record.error ? record : held_in(&of_page, error);
}

void driver_fault_forget(void)
{
    if (begin_use(&of_warp, FULL))
        of_warp.holding = EMPTY;
    if (begin_use(&of_page, FULL))
        of_page.holding = EMPTY;
}
