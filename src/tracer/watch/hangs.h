/* Contexts that have stopped making progress. */
#pragma once

/* For the tracer's thread, with fresh markers. */
void look_for_hangs(void);
