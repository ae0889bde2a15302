/* The frameworks' switches for their memory pools. The preload sets them for the checks that need
 * to see each array, and the tracer reads them. */
#pragma once

#define TORCH_POOL_VARIABLE "PYTORCH_NO_CUDA_MEMORY_CACHING"
#define TORCH_POOL_OFF "1"
#define JAX_POOL_VARIABLE "XLA_PYTHON_CLIENT_ALLOCATOR"
#define JAX_POOL_OFF "platform"
