/* For doctor: whether this driver's memory shows which launch an event has reached. */
#pragma once

#include <stdbool.h>

/* It runs a few empty kernels on the first device, and returns CUDA's error or 0. */
int try_reading_events(void *driver_library, bool *are_readable);
