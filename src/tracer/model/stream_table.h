/* From the program's handles to streams, and the streams that are worth a look. A launch on a
 * stream that its thread has used before takes no lock here. */
#pragma once

#include "tracer/model/threads.h"

/* Null if the call's stream has had no work. */
struct stream *stream_find(struct thread *thread, const struct cuda_call *call);

/* Defines the call's stream on first use. Null if there is no usable context. */
struct stream *stream_for(struct thread *thread, const struct cuda_call *call);

/* The context that a call's stream belongs to, which need not be the current one. */
CUcontext stream_context_of(struct thread *thread, const struct cuda_call *call);

/* For a stream that has just got a submitter, before its call goes ahead. */
void stream_enlist(struct stream *stream);

/* Records what the stream's next work waits for through the default stream. */
void stream_note_implicit_order(struct stream *stream);

/* It is called with the stream's lock, and returns whether the stream had news. */
typedef bool stream_visitor(struct stream *stream, void *data);

/* Visits every stream with unfinished work or a submitter, or with launches that no sync has
 * counted. */
void streams_visit(enum stream_list list, stream_visitor *visit, void *data);

/* Learns how far their events have got. It calls CUDA. Context null means all. */
void streams_query_events(const struct context *context);

/* Records every stream's progress, and lets go of those that are gone and finished. */
void streams_advance(void);

/* Does both, but stops once many streams have shown none. The next call goes on from there. */
void streams_advance_while_fruitful(void);

/* On any stream but this one, which may be null. */
bool context_has_unfinished_work(const struct context *context, const struct stream *except);

/* Context null means all. The markers count as they were last read. */
struct work_list streams_list_work(const struct context *context, enum work_choice choice);

void stream_created(CUstream handle, CUcontext context, CUcontext green, bool is_blocking);

/* Waits for the tracer's queries. Returns whether the handle was known. */
bool stream_destroyed(CUstream handle);

void streams_thread_ended(uint32_t thread);
void streams_context_destroyed(CUcontext handle);

/* Before the context's markers are unmapped. */
void streams_release_all(struct context *context);
