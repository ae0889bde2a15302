/* The driver's kernel module, as far as a fault's record goes. Its ioctl takes the place of the C
 * library's only in a program that is linked with libcuda.so.1 itself. */
#include "gpu.h"

#include <errno.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct fault latest;

static uint32_t next_random(void)
{
    static uint64_t state;
    const char *switches = getenv("STANDIN"), *seed = switches ? strstr(switches, "record=") : NULL;
    if (!state && seed)
        state = strtoul(seed + strlen("record="), NULL, 10) + 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)(state >> 33);
}

static void scramble(uint32_t *words, size_t count)
{
    for (size_t i = 0; standin_has("scrambled-record=") && i < count; i++)
        words[i] = next_random();
}

static void answer_with_states(uint32_t *words)
{
    uint32_t *state = &words[2 + 7 * STATE_WORDS];
    words[1] = STATES;
    words[2 + STATES * STATE_WORDS + 1] = !latest.warp_error || latest.has_page_fault_too;
    state[1] = latest.warp_error;
    memcpy(state + 6, &latest.address, sizeof latest.address);
    memcpy(state + 8, &latest.instruction, sizeof latest.instruction);
    scramble(words + 2, (size_t)STATES * STATE_WORDS);
}

static void answer_with_page(uint32_t *words)
{
    memcpy(words, &(uint64_t){latest.address & ~UINT64_C(4095)}, sizeof(uint64_t));
    words[3] = latest.access;
    words[16] = 1;
    scramble(words, 16);
}

void kernel_module_note(struct fault fault)
{
    latest = fault;
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    struct control *control = va_arg(rest, struct control *);
    va_end(rest);
    if (fd != CONTROL_FILE)
        return (int)syscall(SYS_ioctl, fd, request, control);
    if (control->command == READ_STATES) {
        answer_with_states(control->parameters);
    } else if (standin_has("record-withheld")) {
        errno = EPERM;
        return -1;
    } else if (control->command == READ_PAGE && control->size == 72 && control->object == 2) {
        answer_with_page(control->parameters);
    } else {
        control->status = 1;
    }
    return 0;
}
