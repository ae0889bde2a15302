#include "diagnose/finding.h"

#include <strings.h>

/* clang-format off */
const struct kind_info KINDS[FINDING_KIND_COUNT] = {
    [FINDING_LAUNCH_REJECTED] = {"launch-rejected", SEVERITY_ERROR,
        "The kernel never ran: CUDA refused the launch.",
        "`<<<>>>` returns nothing, and a later `cudaDeviceSynchronize` returns success, so only\n"
        "`cudaGetLastError` shows a refusal. The finding names the limit that broke, with a value that fits.\n"
        "A graph node that CUDA refuses to add or to change is reported too, since the graph then runs without it.\n"
        "\n"
        "Usual causes:\n"
        "\n"
        "- more than 1,024 threads in a block, as in `dim3(32, 32, 32)`, or grid and block swapped\n"
        "- `grid.y` or `grid.z` above 65,535, or a grid of 0 from an empty input or a division\n"
        "- more threads than the kernel's registers or its `__launch_bounds__` allow\n"
        "- more than 48 KiB of shared memory without opting in\n"
        "- a grid that its clusters do not divide, or a cooperative grid that cannot be resident at once\n"},
    [FINDING_NO_KERNEL_IMAGE] = {"no-kernel-image", SEVERITY_ERROR,
        "The kernel never ran: the program has no code that this GPU can use.",
        "A program holds machine code for some GPU architectures, and often PTX that the driver can compile\n"
        "for newer ones. All such launches from one binary count as one finding.\n"
        "\n"
        "Usual causes:\n"
        "\n"
        "- `-arch` or `CMAKE_CUDA_ARCHITECTURES` names a newer GPU than this one\n"
        "- a wheel or container built before this GPU existed, without PTX\n"
        "- PTX from a toolkit that is newer than the driver\n"},
    [FINDING_KERNEL_FAULT] = {"kernel-fault", SEVERITY_ERROR,
        "A kernel, copy or memset crashed on the GPU.",
        "Launches return before their kernels run, so CUDA hands the error to whichever call comes later, and\n"
        "then to every call after that. The finding names the launch that was running, apart from the call that\n"
        "noticed. Where several could have been running it lists them all as suspects, less those whose code\n"
        "cannot hold the failed assert or instruction. If the process dies before any call returns the error, the\n"
        "finding comes from what had been seen by then.\n"
        "\n"
        "For unmapped memory the GPU records the kind of access and its address, to within 4 KiB, but not the\n"
        "instruction. Notes say what was there, and which argument leads there, also from inside a struct, a closure\n"
        "or a graph node. Suspects with such an argument come first. For an address that is misaligned, in the wrong\n"
        "memory space or outside shared or local memory, it records the instruction, and `-lineinfo` then gives\n"
        "the line inside the kernel.\n"
        "\n"
        "Usual causes:\n"
        "\n"
        "- an index far out of range, or a missing bounds check in the last block\n"
        "- a pointer from `malloc`, from a failed `cudaMalloc`, or to memory that was freed\n"
        "- a cast to a wider type, such as `float4`, at an address that is not a multiple of its size\n"
        "- a failed device `assert`, which is how PyTorch reports an index or class label out of range\n"
        "- an `extern __shared__` array whose size the launch does not give\n"
        "- an offset that is computed in 32 bits, in a buffer of more than 2^31 elements\n"
        "- `malloc` in a kernel, once the device's heap is used up\n"
        "- recursion deeper than the stack limit\n"
        "\n"
        "An access that stays inside some allocation does not fault. `check=memory` finds most of those.\n"},
    [FINDING_KERNEL_HANG] = {"kernel-hang", SEVERITY_ERROR,
        "The GPU made no progress for `hang-timeout-s`.",
        "Progress means that some work of the context finished. A graph replay counts as one\n"
        "step, and so does a chain of up to 1,024 programmatic dependent launches: set the timeout above the longest.\n"
        "The finding names what holds each stream, and the threads that wait in CUDA calls. A context that only waits\n"
        "for another is not reported.\n"
        "\n"
        "Usual causes:\n"
        "\n"
        "- a loop whose condition never changes, or a barrier that some threads do not reach\n"
        "- a kernel that spins on a flag which another block, kernel or rank never sets\n"
        "- a collective that another rank never joined\n"
        "- a host function that blocks, or a wait for a value, a semaphore or another process's event\n"},
    [FINDING_PRINTF_OVERFLOW] = {"printf-overflow", SEVERITY_WARNING,
        "Device printf output was overwritten before the driver printed it.",
        "Device `printf` writes 256-byte records to a ring buffer: one for each call, or more with long strings.\n"
        "The driver prints the buffer at each sync and about every 100 ms. The amount lost is exact unless the\n"
        "driver was printing while kernels wrote, and then the finding says \"at least\".\n"
        "\n"
        "Usual causes:\n"
        "\n"
        "- every thread of a large grid prints\n"
        "- many printing launches in quick succession, with no sync between them\n"},
    [FINDING_PRINTF_UNFLUSHED] = {"printf-unflushed", SEVERITY_WARNING,
        "The program was exiting with device printf output still pending.",
        "CUDA does not wait for kernels at exit, and drops their output. launchtrace waits up to `exit-wait-s`,\n"
        "so under it the output appears, and without it the output does not.\n"
        "\n"
        "Usual cause:\n"
        "\n"
        "- no `cudaDeviceSynchronize` between the last launch and the end of the program\n"},
    [FINDING_NO_DRIVER] = {"no-driver", SEVERITY_WARNING,
        "The program carries kernels, but the driver is missing, too old or has no device.",
        "Every CUDA call then fails, and a program that checks none of them runs to its end. Only kernels in the\n"
        "executable and the libraries that it was linked with count, so importing a framework is no finding.\n"
        "\n"
        "Usual causes:\n"
        "\n"
        "- a machine or notebook without a GPU, or a container started without `--gpus`\n"
        "- a driver library whose kernel module is not loaded\n"
        "- a program built with a newer major version of CUDA than the driver supports\n"
        "- `CUDA_VISIBLE_DEVICES` that is empty or names no device\n"},
    [FINDING_API_ERROR] = {"api-error", SEVERITY_WARNING,
        "A CUDA call failed.",
        "It is an error where work was not done: a copy, a memset or a graph launch. It is a warning for a free, for\n"
        "setting an attribute or a limit, and for syncs and event calls. Failed allocations and queries are no\n"
        "findings, since programs provoke and handle them.\n"
        "\n"
        "Usual causes:\n"
        "\n"
        "- a copy whose direction does not match its pointers, or that runs past an allocation\n"
        "- a copy to or from a symbol that is given `&variable`, or its name as a string\n"
        "- freeing twice, or freeing a pointer that is not the start of an allocation\n"
        "- opting in to more shared memory than the GPU has\n"
        "- setting the printf buffer's size after a kernel has printed\n"},
    [FINDING_STALE_ERROR] = {"stale-error", SEVERITY_WARNING,
        "`cudaGetLastError` returned an error left by an earlier, unrelated call.",
        "The runtime keeps a thread's last error until it is read, and successful calls do not clear it. The\n"
        "finding is raised when a launch or copy succeeded in between, which the check then seems to blame.\n"
        "\n"
        "Usual cause:\n"
        "\n"
        "- a failure that was handled through its return value, but not cleared with `cudaGetLastError`\n"},
    [FINDING_CAPTURE_ESCAPE] = {"capture-escape", SEVERITY_WARNING,
        "A kernel ran at once on another stream while its thread was capturing a graph.",
        "The kernel is not in the graph, so replays skip it and use the result of that one run.\n"
        "\n"
        "Usual cause:\n"
        "\n"
        "- an extension or library that launches on the default stream, or its own, instead of the current one\n"},
    [FINDING_USED_AFTER_FORK] = {"used-after-fork", SEVERITY_ERROR,
        "A child process used CUDA that its parent had initialised.",
        "CUDA does not survive `fork`: the child's calls fail with `cudaErrorInitializationError`. Queries and\n"
        "clean-up calls in a child are no finding.\n"
        "\n"
        "Usual causes:\n"
        "\n"
        "- `multiprocessing` or a data loader with the `fork` start method\n"
        "- asking for the device count before forking workers, which already initialises CUDA\n"},
    [FINDING_NOT_TRACED] = {"not-traced", SEVERITY_ERROR,
        "launchtrace cannot say that this run was clean.",
        "Usual causes:\n"
        "\n"
        "- CUPTI is missing, or another tool holds it; `launchtrace doctor` says which\n"
        "- CUPTI stopped its callbacks, because the program finalised it\n"
        "- the trace could not be written or read\n"
        "- the tracer gave up, because memory ran out or one of its threads was stuck\n"
        "- a check that was asked for could not run, or kept a call from working\n"
        "- the process ended with launches that are not known to have finished\n"
        "- `launchtrace run` saw no launch; `--allow-no-launches` accepts that\n"},
    [FINDING_HOST_ACCESS] = {"host-access", SEVERITY_ERROR,
        "Host code touched device memory, and crashed.",
        "The host cannot use memory from `cudaMalloc`, so the process gets a segmentation fault. The finding gives\n"
        "the line and the allocation. The program's own signal handler, its exit signal and its core dump stay as\n"
        "they are. Where a handler takes the signal and does not raise it again, it may have recovered. That is only a\n"
        "warning, and none if the thread launches or waits again, or the process ends well.\n"
        "\n"
        "Usual causes:\n"
        "\n"
        "- printing or checking a result without copying it back\n"
        "- a device pointer given to `memcpy`, `free` or an MPI library that is not built for CUDA\n"},
    [FINDING_PRINTF_ARGUMENTS] = {"printf-arguments", SEVERITY_WARNING,
        "A device printf has more than the 32 values that CUDA carries.",
        "The rest print as garbage, so good data looks corrupt. The finding comes when the driver prints the line,\n"
        "and lists the launches that could have printed it.\n"
        "\n"
        "Usual cause:\n"
        "\n"
        "- a whole matrix or struct in one format\n"},
    [FINDING_EMPTY_KERNEL] = {"empty-kernel", SEVERITY_WARNING,
        "A kernel with parameters has no body, having been compiled for an older GPU.",
        "The launch succeeds and does nothing. A kernel that is empty on purpose is reported too, unless it has no\n"
        "parameters or was compiled for this GPU. Code that is compiled with `-G` is never quite empty.\n"
        "\n"
        "Usual cause:\n"
        "\n"
        "- a body inside `#if __CUDA_ARCH__ >= 800`, and a build without `-arch`\n"},
    [FINDING_OUT_OF_BOUNDS] = {"out-of-bounds", SEVERITY_ERROR,
        "Work touched memory just outside an allocation. It needs `check=memory`.",
        "Each device allocation ends against unmapped memory, so the launch that overruns it faults, and is named.\n"
        "A write to the few bytes between, or just before the start, changes pattern bytes instead. That is seen at\n"
        "the free or at exit, and the finding lists the launches that were given the buffer to write.\n"
        "\n"
        "Usual causes:\n"
        "\n"
        "- no `if (i < n)` in the last block, or `<=` in its place\n"
        "- a number of elements given to `cudaMalloc`, which takes bytes\n"
        "- a stencil that reaches past an edge\n"},
    [FINDING_USE_AFTER_FREE] = {"use-after-free", SEVERITY_ERROR,
        "Work touched an allocation after its free. It needs `check=memory`.",
        "CUDA hands freed memory out again at once, so a stale pointer usually reaches another buffer. Under the check,\n"
        "the address stays unmapped. The finding names the launch, the free and the allocation.\n"
        "\n"
        "Usual causes:\n"
        "\n"
        "- a buffer that was enlarged while a struct or a graph kept the old pointer\n"
        "- a copied object whose destructor frees the memory of both\n"
        "- `cudaFreeAsync` on one stream while another still uses the memory\n"},
    [FINDING_UNWRITTEN_MEMORY] = {"unwritten-memory", SEVERITY_WARNING,
        "A copy to the host brought bytes that nothing had written. It needs `check=unwritten`.",
        "New device memory is filled with a pattern, which is NaN as a float and 2,146,795,509 as an int. The finding\n"
        "gives the elements that still hold it, and the last launch that was given the buffer to write. A kernel that\n"
        "computes with the pattern leaves no finding, but gives a wrong result in every run.\n"
        "\n"
        "Usual causes:\n"
        "\n"
        "- a grid of `n / 256` blocks, which rounds down\n"
        "- a sum or a counter that was not set to zero\n"
        "- the padding of a struct, or the unused end of a buffer, which do no harm\n"},
    [FINDING_STREAM_RACE] = {"stream-race", SEVERITY_WARNING,
        "Work on two streams used one buffer, and nothing ordered them. It needs `check=streams`.",
        "No event, sync or rule of the default stream makes one wait for the other, whichever came first in this run.\n"
        "The later one is listed first. launchtrace cannot see which bytes a kernel touches, so it reports only a copy\n"
        "or memset of a whole allocation against a launch that points into it, and a launch that is given as `const`\n"
        "the very pointer that another was given to write.\n"
        "\n"
        "Usual causes:\n"
        "\n"
        "- a library that launches on the default stream, which does not wait for a non-blocking one\n"
        "- `cudaMemset` or `cudaMemcpy` beside work on a non-blocking stream\n"
        "- an event that is recorded before the work that it should follow\n"},
};
/* clang-format on */

int kind_named(const char *name)
{
    for (int kind = 0; kind < FINDING_KIND_COUNT; kind++)
        if (strcasecmp(KINDS[kind].name, name) == 0)
            return kind;
    return -1;
}

const char *severity_name(enum severity severity)
{
    return severity == SEVERITY_ERROR ? "error" : "warning";
}
