/* The pieces of text that the log, findings and tables share. All of it is safe for a terminal. */
#pragma once

#include "diagnose/diagnosis.h"
#include "options/options.h"
#include "symbols/frames.h"

#define LOG_PREFIX "launchtrace: "

/* The stack that a finding points at: its first launch's, else the noticing call's. */
struct frames frames_of_finding(const struct view *view, const struct finding *finding);

/* Shortened to fit a line. */
void describe_name(struct text *out, const char *name);

/* "fill(int*, int)", "graph 2" or "cudaMemcpyAsync" */
void describe_site(struct text *out, const struct view *view, const struct site *site);

/* "<<<(4,1,1), (64,1,1), 1024>>> cluster (2,1,1)" */
void describe_shape(struct text *out, const struct site *site, const struct work_event *work);

/* The site, then its shape if it has one. */
void describe_work(struct text *out, const struct view *view, const struct work_event *work);

/* "stream 1", with the device where that is not 0. */
void describe_stream(struct text *out, const struct view *view, uint32_t stream);

/* "solver.cu:88" or "app+0x1234" */
void describe_place(struct text *out, const struct view *view, const struct frame *frame);

/* "main (app.cu:31)" */
void describe_call_site(struct text *out, const struct view *view, uint32_t stack, uint32_t kernel);

/* "rank 2 (process 41 on n1)" */
void describe_process(struct text *out, const struct catalog *catalog);

/* "printf used 2,560 of 8,650,752 bytes, printed 10 lines" */
void describe_printf(struct text *out, const struct printf_figures *figures, uint64_t capacity);

/* A whole line, for something the tracer has to say that is no finding. */
void describe_remark(struct text *out, const char *remark);

/* Continues a sentence, if the finding has a label. */
void describe_label(struct text *out, const struct view *view, const struct finding *finding);

/* A whole indented line: "happened 12 times, under 3 labels" */
void describe_repeats(struct text *out, uint64_t count, uint64_t labels);
