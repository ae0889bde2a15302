/* For a function that few launches call. The driver's code pushes the tracer's out of the
 * processor's first cache on every launch, so the usual path is kept short and in one piece. */
#pragma once

#define RARE __attribute__((cold, noinline))
