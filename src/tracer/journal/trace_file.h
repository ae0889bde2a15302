/* This process's trace file, if the options ask for one. After a failure nothing more is written.
 */
#pragma once

#include "trace/writer.h"

void trace_file_open(const char *host);
bool trace_file_is_open(void);

/* On failure the chunk stays empty. */
void trace_file_take(struct chunk *chunk, uint32_t size, bool is_kept);
void trace_file_ready_more(struct chunk *chunk);
void trace_file_give_back(struct chunk *chunk);

/* Sends some full chunks of a large trace to the disk, and makes room for more. It may block. */
void trace_file_flush(void);

/* Why writing has stopped, once; else null. The caller frees it. */
char *trace_file_take_problem(void);

void trace_file_close(void);

/* These neither allocate nor take a lock. The first takes enum trace_flag. */
void trace_file_mark(uint32_t flag);
void trace_file_abandon(void);

void trace_file_forget(void);
