/* What a run's processes tell the gate themselves, whatever their user, environment or folder. */
#pragma once

#include "base/array.h"
#include "cli/ctest.h"

#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

struct member_trace {
    char *path;
    int file; /* negative if none could be kept */
    dev_t device;
    ino_t inode;
};

struct members {
    int listener; /* negative if there is none */
    pid_t command;
    const struct ctest_list *tests;
    ARRAY(struct member_trace) traces;
    char *spare_folder;
    bool lost_a_trace, asks_for_kill;
};

/* Without a socket, the run still has its folder and its signal. */
void members_listen(struct members *members, const struct ctest_list *tests);

/* Answers those that are waiting. */
void members_serve(struct members *members);

/* Null, with errno set, if it cannot be read. */
FILE *member_trace_open(const struct member_trace *trace);

void members_close(struct members *members);
