/* Processes' parents. It does not allocate. */
#pragma once

#include <sys/types.h>

/* 0 if unknown. */
pid_t parent_of(pid_t process);
