/* Whether CUPTI still tells of calls. A profiler can finalise it at any moment. */
#pragma once

/* Once the call that the check makes is followed. */
void heartbeat_enable(void);

/* A call of the tracer's own has come back as a callback. */
void heartbeat_heard(void);

/* Records a failure if callbacks have stopped. Not for use inside one. */
void heartbeat_check(void);
