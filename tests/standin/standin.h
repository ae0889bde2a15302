/* A stand-in for the driver, CUPTI and the runtime, so that the real tracer can run without a GPU.
 * It imitates what docs/cuda-behaviour.md records, and proves nothing about real CUDA.
 *
 * A kernel does what its name holds: "faulty" kills the context, "asserts" fails an assert,
 * "printer" prints a line for each thread, and "spinner" runs for grid.x milliseconds. "innocent"
 * and "guilty" take a pointer and a time in microseconds, and then add 1 to the int there, or
 * fault. Any other finishes at once.
 *
 * STANDIN in the environment may hold these words:
 *   old-driver, no-device, no-counters, no-context-events, mps, hmm, volta, no-jit
 *   no-markers (pinning memory fails), no-writes (value writes fail), no-events (recording fails)
 *   shifted, scrambled=SEED, unreadable-events (the layout of events in memory)
 *   barriers (a launch's event lists its channel first, as a graph's does)
 *   stuck-registration (pinning memory waits until another thread has launched)
 *   cupti-taken, cupti-needs-device, cupti-refuses, cupti-holds-on (finalising does not detach),
 *   slow-finalise
 *   jitter (calls take random times), slow-return (a guilty launch returns long after it is queued)
 */
#pragma once

#include <stdint.h>

/* The "runtime". Streams are numbered, and 0 is the default one. Results are CUDA's error codes. */
int launch(const char *kernel, unsigned grid, unsigned block, unsigned stream);
int launch_with(const char *kernel, unsigned stream, void *pointer, int number);
int synchronise(void);
void *allocate(uint64_t bytes);
int release(void *pointer);
int last_error(void);
int reset(void);

/* A call that is newer than the tracer, and launches the kernel without a call to the driver. */
int future_call(const char *kernel);
