/* Where a new buffer goes under check=memory. */
#pragma once

#include "tracer/checks/buffers.h"

/* Gives a new buffer its backing and its base, and lists it as claimed. Returns false if the
 * program's call must go ahead as it is. The buffer's context must be current. */
bool place_buffer(struct buffer *buffer, const struct details *request);

/* The device may use the others' memory from now on. */
void placement_open_to(CUdevice peer);
