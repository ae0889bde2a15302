/* A stand-in for the driver, CUPTI and the runtime, so that the real shim can run without a GPU.
 * It imitates what docs/cuda-behaviour.md records, and proves nothing about real CUDA.
 *
 * A kernel does what its name starts with: "faulty" kills the context, "printer" prints a line for
 * each thread, "spinner" runs for grid.x milliseconds, and any other finishes at once.
 *
 * STANDIN in the environment may hold these words:
 *   old-driver, no-device, cupti-taken, no-markers, no-counters, no-context-events,
 *   stuck-registration (pinning memory waits until another thread has launched) */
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
