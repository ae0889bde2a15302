#include "cuda/undocumented/fault_record.h"

#include "base/array.h"
#include "base/peek.h"
#include "trace/errors.h"

#include <sys/ioctl.h>

struct control {
    uint32_t client, object, command, flags;
    uint64_t parameters;
    uint32_t size, status;
};

struct multiprocessor_state {
    uint32_t global_error, warp_error, short_instruction, masks[2];
    uint64_t address, instruction;
    uint32_t cluster_error, cluster_mask;
};

struct error_states {
    uint32_t channel, count;
    struct multiprocessor_state states[100];
    uint32_t unused;
    uint8_t has_page_fault;
    uint32_t page_fault_info, first;
};

struct page_faults {
    struct page_fault {
        uint64_t address;
        uint32_t type, access;
    } faults[4];
    uint32_t count;
};

#define CONTROL _IOWR('F', 0x2a, struct control)
#define READ_ERROR_STATES 0x83de030cU
#define READ_PAGE_FAULTS 0x83de0328U

enum {
    /* In a warp's error: the cause, and above it the kind of memory. */
    CAUSE_MASK = 0xffff,
    OUT_OF_RANGE = 0xe,
    MISALIGNED = 0xf,
    WRONG_SPACE = 0x10,
    SPACE_SHIFT = 24,
    IN_GLOBAL = 0x1,
    IN_SHARED = 0xc,
    IN_LOCAL = 0x2,

    LAST_FAULT_TYPE = 0xf,
    INSTRUCTION_SIZE = 16,
    CODE_ALIGNMENT = 128,
    ENTRY_OFFSET = 104
};

static enum access_kind kind_of(uint32_t access)
{
    static const enum access_kind KINDS[] = {
        [0] = ACCESS_READ, [1] = ACCESS_WRITE, [2] = ACCESS_ATOMIC, [4] = ACCESS_ATOMIC};
    return access < COUNT_OF(KINDS) ? KINDS[access] : ACCESS_UNKNOWN;
}

static bool makes_sense(const struct page_faults *answer)
{
    if (!answer->count || answer->count > COUNT_OF(answer->faults))
        return false;
    for (uint32_t i = 0; i < answer->count; i++)
        if (answer->faults[i].address % FAULT_PAGE || answer->faults[i].type > LAST_FAULT_TYPE ||
            !kind_of(answer->faults[i].access))
            return false;
    return true;
}

static struct fault_record read_page_fault(int file, const struct control *seen)
{
    struct page_faults answer = {0};
    struct control question = {seen->client, seen->object, READ_PAGE_FAULTS,
                               .parameters = (uintptr_t)&answer, .size = sizeof answer};
    if (ioctl(file, CONTROL, &question) != 0 || question.status || !makes_sense(&answer))
        return (struct fault_record){0};
    return (struct fault_record){ERROR_ILLEGAL_ADDRESS, kind_of(answer.faults[0].access),
                                 SPACE_GLOBAL, FAULT_PAGE, answer.faults[0].address};
}

static struct fault_record read_warp_error(const struct multiprocessor_state *state)
{
    uint32_t cause = state->warp_error & CAUSE_MASK, space = state->warp_error >> SPACE_SHIFT;
    struct fault_record record = {cause == OUT_OF_RANGE  ? ERROR_ILLEGAL_ADDRESS
                                  : cause == MISALIGNED  ? ERROR_MISALIGNED
                                  : cause == WRONG_SPACE ? ERROR_WRONG_SPACE
                                                         : 0,
                                  .space = space == IN_SHARED  ? SPACE_SHARED
                                           : space == IN_LOCAL ? SPACE_LOCAL
                                                               : SPACE_UNKNOWN,
                                  .instruction = state->instruction};
    if (!record.error || state->instruction % INSTRUCTION_SIZE ||
        (cause == MISALIGNED && state->address % INSTRUCTION_SIZE == 0))
        return (struct fault_record){0};
    /* An address in the other spaces is an offset of 32 bits. */
    if (!record.space && state->address > UINT32_MAX &&
        (cause != OUT_OF_RANGE || space == IN_GLOBAL)) {
        record.space = SPACE_GLOBAL;
        record.granularity = 1;
        record.address = state->address;
    }
    return record;
}

bool fault_records_read(int file, unsigned long request, const void *argument,
                        struct fault_records *records)
{
    /* The kernel has just read and written this much. */
    const struct control *seen = argument;
    struct error_states answer;
    if ((uint32_t)request != CONTROL || !seen || seen->command != READ_ERROR_STATES ||
        seen->status || seen->size != sizeof answer ||
        !peek(&answer, seen->parameters, sizeof answer) || answer.count > COUNT_OF(answer.states) ||
        answer.has_page_fault > 1)
        return false;
    *records = (struct fault_records){0};
    if (answer.has_page_fault)
        records->of_page = read_page_fault(file, seen);
    for (uint32_t i = 0; i < answer.count && !records->of_warp.error; i++)
        records->of_warp = read_warp_error(&answer.states[i]);
    return records->of_page.error || records->of_warp.error;
}

uint64_t function_entry(const void *function)
{
    uint64_t entry = 0;
    return peek(&entry, (uintptr_t)function + ENTRY_OFFSET, sizeof entry) &&
                   entry % CODE_ALIGNMENT == 0
               ? entry
               : 0;
}
