/* Running a command with all its descendants, as transparently as a shell would. */
#pragma once

#include "cli/members.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct job {
    char **command;
    bool is_quiet;     /* its standard streams go to /dev/null */
    uint64_t patience; /* nanoseconds to wait for descendants that outlive the command */
    /* Called once if the job is still there a while after a signal asked it to end. May be null. */
    void (*lingers)(void *data);
    /* Asked often. Once it says yes, the job is killed. May be null. */
    bool (*has_served)(void *data);
    void *data;
    struct members *members; /* served meanwhile; may be null */

    int status;       /* as a shell gives it */
    int fatal_signal; /* that ended the command, or 0 */
    int interruption; /* the signal that asked this process to end, or 0 */
    bool could_not_start;
    bool lost_a_trace;
    bool told_of_failure; /* by a process whose trace may be out of reach */
    bool killed_for_hang;
};

/* Takes over the signals that jobs need, for the rest of this process's life. */
void job_run(struct job *job);

bool job_has_descendant(pid_t process);
void job_visit_descendants(void (*visit)(pid_t process, void *data), void *data);

/* Ends this process by the signal, so that a shell's loop stops at Ctrl-C. */
void die_by_signal(int number);
