/* Who makes an allocation: a library that check=memory leaves alone, or a framework whose pool
 * hides its arrays. */
#pragma once

#include "tracer/model/threads.h"

enum caller {
    CALLER_PROGRAM = 1,
    CALLER_EXEMPT,
    CALLER_TORCH /* with its pool off */
};

/* Reads the options and the environment. */
void allocators_start(void);

/* Of the thread's current call. It remarks on a framework's pool when it first sees one. */
enum caller caller_of(struct thread *thread);

bool size_is_exempt(uint64_t size);

/* These say what PyTorch does otherwise while its pool is off. */
void allocators_see_capture(void);
void allocators_see_tensor_refused(void);
