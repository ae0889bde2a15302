/* The rules, and what they share. diagnosis.c has the table that says which sees which event. */
#pragma once

#include "diagnose/diagnosis.h"
#include "trace/errors.h"

/* Returns the finding for this cause, with its count raised. Only a new one, which has no
 * message yet, needs filling in. */
FORMATS(4)
struct finding *raise_finding(struct diagnosis *diagnosis, enum finding_kind kind, int error,
                              const char *cause, ...);

/* "`scatter`", "the copy by cudaMemcpyAsync" or "replay 3 of graph 1". The caller frees it. */
char *subject_of(const struct catalog *catalog, const struct work_event *work);

/* Adds the work to the finding, and frees the list. */
void add_suspects(struct finding *finding, struct work_list *list);

/* Null for an id that the trace has not defined. */
struct failure *failure_numbered(const struct diagnosis *diagnosis, uint32_t id);

/* Hands over the list that the trace gave for the event at hand. Returns false if it gave none, as
 * format 1 never does, or the process died while writing it. */
bool take_listed_suspects(struct diagnosis *diagnosis, enum suspicion suspicion,
                          struct work_list *list);

/* For a refusal, so that it can be said whether the program read its error. */
void expect_error_read(struct diagnosis *diagnosis, const struct refusal_event *refusal,
                       struct finding *rejection);

/* Shows the suspects' arguments, and says what the fault's address was and which of them leads
 * there. Their launches move to the front. Returns whether it found a cause. */
bool explain_fault(struct diagnosis *diagnosis, struct finding *finding, uint32_t context);

/* Drops the suspects whose code cannot hold the fault's instruction or assert. */
void narrow_by_code(struct diagnosis *diagnosis, struct finding *finding);

/* Replaces each suspect graph replay by those of its nodes that could be running and could cause
 * the finding, and says what the list may lack. */
void complete_suspects(struct diagnosis *diagnosis, struct finding *finding);

/* For a graph's replay, its node. */
struct work_event work_of_use(const struct catalog *catalog, const struct buffer_use *use);

/* Which kind of finding the coming fault is, by what check=memory knows of its address. */
enum finding_kind kind_of_fault(const struct evidence *evidence, int error);

/* For such a fault, "wrote past the end of a buffer of 4,400 bytes". The caller frees it. */
char *guard_deed(const struct evidence *evidence, enum finding_kind kind);

/* Adds what the fault's other notes have not said of that buffer. */
void note_guard(const struct diagnosis *diagnosis, struct finding *finding);

typedef void rule(struct diagnosis *diagnosis, const void *event);

rule rule_launch_rejected, rule_no_kernel_image;
rule collect_argument, collect_running_node, collect_assert, collect_fault_sign, rule_kernel_fault;
rule collect_access, collect_instruction, collect_device_frame, collect_assert_holder;
rule rule_host_access, note_survival;
rule begin_suspects, collect_suspect;
rule collect_waiter, note_stall, note_hung, rule_kernel_hang;
rule printf_note_buffer, printf_note_launch, printf_note_output, printf_note_sync;
rule printf_note_drain, printf_note_totals;
rule rule_printf_overflow, rule_printf_unflushed, rule_printf_arguments;
rule rule_empty_kernel;
rule collect_guard, rule_overrun, rule_unwritten_memory, rule_stream_race;
rule rule_no_driver, rule_not_traced;
rule rule_api_error, rule_stale_error, rule_capture_escape, rule_used_after_fork;
rule restore_totals;
rule restore_finding, restore_finding_launch, restore_finding_text;

void rule_unreported_fault(struct diagnosis *diagnosis);
void rule_handled_crash(struct diagnosis *diagnosis);
void rule_provisional_failure(struct diagnosis *diagnosis);
void rule_unfinished_launches(struct diagnosis *diagnosis);
void note_unread_errors(struct diagnosis *diagnosis);
