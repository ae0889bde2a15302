/* A thread that copies the markers into the trace at intervals, and looks for hangs. */
#pragma once

/* Starts it once. Needs the set-up lock. */
void watcher_start(void);
