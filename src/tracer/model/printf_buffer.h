/* The use of each context's printf buffer, and the launches that may have written to it. */
#pragma once

#include "tracer/model/threads.h"

/* Applies the printf-buffer option to the context, which must be current, and records its size. */
void printf_buffer_read_size(struct context *context);

/* The driver may print a launch's output before its call returns. So a failure of printf is held
 * until the launches that were under way have been added as printers, or the program ends. */
void printf_launch_begins(struct thread *thread);
void printf_launch_ends(struct thread *thread);
void printf_release_failures(void);

/* For work that can print. */
void printf_add_printer(struct stream *stream, const struct queued_work *queued);

/* A sync has printed what finished work wrote. */
void printf_forget_finished_printers(void);

/* The driver has begun, or ended, printing a buffer. */
void printf_drain_begins(void);
void printf_drain_ends(uint64_t lines, uint64_t text_bytes);

/* The driver has printed a format that takes more values than CUDA carries. */
void printf_note_long_format(uint32_t values);

/* Records a phase of the wait at exit, with the output that is still pending. */
void printf_record_exit_wait(enum exit_wait_phase phase);

void printf_restate(void);
