/* A stand-in for the driver, CUPTI and the runtime, so that the real tracer can run without a GPU.
 * It imitates what docs/cuda-behaviour.md records, and proves nothing about real CUDA.
 *
 * A kernel does what its name holds: "faulty" kills the context, "asserts" fails an assert,
 * "printer" prints a line for each thread, and "spinner" runs for grid.x milliseconds. "innocent"
 * and "guilty" take a pointer and a time in microseconds, and then add 1 to the int there, or
 * fault. Any other finishes at once.
 *
 * Every kernel takes a pointer and an int. "reads", "writes" and "adds" touch what the pointer
 * points to, and with "indexed" the float of that index. "closure" takes a struct in the pointer's
 * place, and writes to its cells. "misaligns" and "overshares" fault in the instruction at the
 * offset that the int gives. STANDIN_ASSERT in the environment replaces an assert's message.
 *
 * "pokes" and "peeks" touch the byte of that index, and with "chases" they load the pointer first.
 * "fills" writes that many floats.
 *
 * STANDIN in the environment may hold these words:
 *   old-driver, no-device, no-counters, no-context-events, mps, hmm, volta, no-jit, old-ptx
 *   no-markers (pinning memory fails), no-writes (value writes fail), no-events (recording fails)
 *   shifted, scrambled=SEED, unreadable-events (the layout of events in memory)
 *   no-record, record-withheld, scrambled-record=SEED (what the driver learns of a fault)
 *   contents (all memory holds values, and copies move all their bytes), small-gpu (of 256 MiB)
 *   ignores-changes (to a call's arguments, by its callback), no-mappings, no-host-mappings
 *   tells-of-access (prints when a second device is let into a mapping), long-printf (of 36 values)
 *   tells-of-questions (prints when it is asked whether a stream is capturing)
 *   barriers (a launch's event lists its channel first, as a graph's does)
 *   stuck-registration (pinning memory waits until another thread has launched)
 *   cupti-taken, cupti-needs-device, cupti-refuses, cupti-holds-on (finalising does not detach),
 *   slow-finalise
 *   jitter (calls take random times), slow-return (a "guilty" or "late_" launch returns long
 *   after it is queued)
 */
#pragma once

#include <stdint.h>

struct closure {
    const void *label, *cells, *other;
    uint64_t number;
};

/* The "runtime". Streams are numbered, and 0 is the default one. Results are CUDA's error codes. */
int launch(const char *kernel, unsigned grid, unsigned block, unsigned stream);
int launch_with(const char *kernel, unsigned stream, void *pointer, int number);
int launch_closure(const char *kernel, struct closure closure);
int synchronise(void);
void *allocate(uint64_t bytes);
int release(void *pointer);
int load(const char *cubin); /* later launches take their kernels from it */
int last_error(void);
int reset(void);

/* A call that is newer than the tracer, and launches the kernel without a call to the driver. */
int future_call(const char *kernel);
