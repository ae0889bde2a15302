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

static struct fault_record held;
static _Atomic enum holding holding;

static bool begin_use(enum holding from)
{
    return atomic_compare_exchange_strong(&holding, &from, IN_USE);
}

static int watched_ioctl(int file, unsigned long request, void *argument)
{
    int result = ioctl(file, request, argument), driver_errno = errno;
    struct fault_record record;
    if (result == 0 && holding == EMPTY && tracer_state == TRACER_TRACING &&
        fault_record_read(file, request, argument, &record) && begin_use(EMPTY)) {
        held = record;
        holding = FULL;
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

struct fault_record driver_fault(int error)
{
    struct fault_record record = {0};
    if (begin_use(FULL)) {
        record = held.error == error ? held : record;
        holding = FULL;
    }
    return record;
}

void driver_fault_forget(void)
{
    if (begin_use(FULL))
        holding = EMPTY;
}
