/* What the tracer has reason not to trust. */
#pragma once

#include <stdbool.h>

/* Whether calls that the tracer does not understand, or cannot see, may have been made. Any of them
 * could have recorded an event or begun a capture. */
bool model_is_doubted(void);
void doubt_model(void);

/* Doubts the model, and records why calls may be missing, if that is the first such reason. */
void doubt_model_because(const char *blind_spot);

/* Whether another run, or another tool, could number the launches otherwise. */
bool launch_numbers_may_vary(void);
void doubt_launch_numbers(void);
