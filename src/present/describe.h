/* The pieces of text that the log, findings and tables share. All of it is safe for a terminal. */
#pragma once

#include "diagnose/diagnosis.h"
#include "options/options.h"
#include "symbols/frames.h"

#define LOG_PREFIX "launchtrace: "

/* The stack that a finding points at: its first launch's, else the noticing call's. */
struct frames frames_of_finding(const struct view *view, const struct finding *finding);

struct frames frames_in_kernel(const struct view *view, const struct finding *finding);

/* With the advice on locating a fault. The caller frees it, and it may be null. */
char *help_for(const struct view *view, const struct finding *finding);

/* A node has the ranges of its graph's replay, and no count of its own. */
struct occasion occasion_of_work(const struct view *view, const struct work_event *work);

/* "step 17 > forward" */
void describe_ranges(struct text *out, const struct occasion *occasion);

/* " of 4,096 bytes from host to device", as far as that is known. */
void describe_transfer(struct text *out, struct transfer transfer);

/* Shortened to fit a line. */
void describe_name(struct text *out, const char *name);

/* "fill(int*, int)", "graph 2" or "cudaMemcpyAsync" */
void describe_site(struct text *out, const struct view *view, const struct site *site);

/* "<<<(4,1,1), (64,1,1), 1024>>> cluster (2,1,1)" */
void describe_shape(struct text *out, const struct site *site, const struct work_event *work);

/* The site, then its shape if it has one. */
void describe_work(struct text *out, const struct view *view, const struct work_event *work);

/* "stream 2" or "the default stream", with the device where that is not 0. */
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
