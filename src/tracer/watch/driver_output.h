/* Watches what the driver prints for the device: printf output, and asserts' messages. */
#pragma once

#include <stdbool.h>

/* Takes the driver's handle from dlopen. Returns false if its printing cannot be watched. */
bool driver_output_watch(void *library);
