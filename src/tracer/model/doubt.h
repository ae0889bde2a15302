/* Whether calls that the tracer does not understand, or cannot see, may have been made. Any of them
 * could have recorded an event or begun a capture. */
#pragma once

#include <stdbool.h>

bool model_is_doubted(void);
void doubt_model(void);
