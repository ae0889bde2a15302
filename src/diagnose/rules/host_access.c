/* host-access: host code touched device memory, and crashed. */
#include "diagnose/rules/rules.h"

#include <inttypes.h>

static void raise_crash(struct diagnosis *diagnosis, const struct host_access_event *crash)
{
    static const char *const DEEDS[] = {[ACCESS_READ] = "read", [ACCESS_WRITE] = "wrote to"};
    const struct pointer_facts *memory = &crash->memory;
    diagnosis->time = crash->origin.time;
    struct finding *finding = raise_finding(diagnosis, FINDING_HOST_ACCESS, 0, "crash");
    if (finding->message)
        return;
    bool is_known = crash->kind == ACCESS_READ || crash->kind == ACCESS_WRITE;
    bool is_before = memory->address < memory->base;
    finding->message = alloc_format("host code %s device memory, and %s",
                                    is_known ? DEEDS[crash->kind] : "touched",
                                    crash->is_fatal ? "crashed" : "may have crashed");
    finding->severity = crash->is_fatal ? finding->severity : SEVERITY_WARNING;
    finding->noticed =
        (struct note){alloc_string("the segmentation fault was here"), crash->origin.stack};
    finding->access = (struct access){is_known ? crash->kind : ACCESS_UNKNOWN, memory->address, 1};
    uint64_t distance = is_before ? memory->base - memory->address : memory->address - memory->base;
    finding_note(finding, memory->allocated_stack,
                 "0x%" PRIx64 " is %s%s %s of device memory, allocated here", memory->address,
                 distance ? counted(distance, "byte", "bytes").text : "the start",
                 !distance   ? " of"
                 : is_before ? " before"
                             : " into",
                 byte_size(memory->size).text);
    if (!crash->is_fatal)
        finding_note(
            finding, 0,
            "a signal handler of the program's ran, that thread launched and awaited nothing more, "
            "and the process was not seen to end well");
    finding->help = alloc_string(
        is_before ? "was the pointer given to free or delete? Device memory needs cudaFree"
                  : "copy the data with cudaMemcpy, or allocate it with cudaMallocManaged");
}

void rule_host_access(struct diagnosis *diagnosis, const void *event)
{
    const struct host_access_event *crash = event;
    diagnosis->handled_crash = crash->is_fatal ? (struct host_access_event){0} : *crash;
    if (crash->is_fatal)
        raise_crash(diagnosis, crash);
}

void note_survival(struct diagnosis *diagnosis, const void *event)
{
    const struct work_event *work = event;
    const struct sync_event *sync = event;
    if ((work->head.type == EVENT_WORK ? work->thread : sync->origin.thread) ==
        diagnosis->handled_crash.origin.thread)
        diagnosis->handled_crash.head.type = 0;
}

/* The handler may have recovered, as where a library tests what a pointer is. */
void rule_handled_crash(struct diagnosis *diagnosis)
{
    if (diagnosis->handled_crash.head.type && (!diagnosis->complete || diagnosis->status))
        raise_crash(diagnosis, &diagnosis->handled_crash);
}
