/* Contexts that have stopped making progress. */
#pragma once

/* Needs the lock, and fresh markers. It returns with the lock held, unless it kills the process. */
void look_for_hangs(void);
