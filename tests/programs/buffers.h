/* Buffers of every kind, and kernels that touch them, for the scenes of the check option. */
#pragma once

#include "scene.h"

/* The kind is plain, pitched (whose size is a multiple of 512), pool, named-pool, managed or
 * pinned. Pools use stream `a`. */
CUdeviceptr new_buffer(const char *kind, size_t size);
void free_buffer(const char *kind, CUdeviceptr buffer);

/* "pokes" and "peeks" write and read the byte of that index, and "chases_pokes" and "chases_peeks"
 * load the pointer first. "fills" writes that many floats. "peeks_volatile" has such a pointer. */
void launch_on(CUstream stream, const char *kernel, CUdeviceptr buffer, int number);
