#include "trace/schema.h"

#include "trace/format1_events.h"

/* clang-format off */
#define FIELD(event, member, type) {#member, FIELD_##type, offsetof(struct event, member)}
#define NAMED(name, event, member, type) {name, FIELD_##type, offsetof(struct event, member)}
#define FIELDS(...) (const struct field[]){__VA_ARGS__, {0}}
#define TEXT_FIELDS FIELDS(FIELD(text_event, text, STRING), NAMED("time_ns", text_event, time, U64))
#define DROPPED_FIELDS(event) \
    FIELDS(FIELD(event, events, U64), FIELD(event, launches, U64), FIELD(event, syncs, U64))
#define BUFFER_FIELDS FIELDS(FIELD(buffer_event, origin, ORIGIN), \
    NAMED("address", buffer_event, buffer.base, U64), NAMED("size_bytes", buffer_event, buffer.size, U64))
#define TIME(event) NAMED("time_ns", event, time, U64)

enum {
    ROUTINE = 0,
    KEPT = CLASS_KEPT,
    NEWS = CLASS_KEPT | CLASS_URGENT,
    LATE = CLASS_KEPT | CLASS_AFTER_END,
    DEFINITION = LATE,
    TEXT = DEFINITION | CLASS_ENDS_IN_TEXT | CLASS_OPENS,
    FAILURE = CLASS_FAILURE,
    OLD = CLASS_FORMAT_1,
};

static const struct event_schema SCHEMAS[EVENT_TYPE_END] = {
    [EVENT_PROCESS] = {"process", sizeof(struct process_event), NEWS | CLASS_OPENS, FIELDS(
        FIELD(process_event, host, STRING), FIELD(process_event, rank, I32),
        NAMED("start_unix_ns", process_event, start, U64))},
    [EVENT_STRING] = {"string", sizeof(struct string_event) + EVENT_WORD, TEXT, NULL},
    [EVENT_COMMAND_WORD] = {"command-word", sizeof(struct text_event), DEFINITION, NULL},
    [EVENT_MODULE] = {"module", sizeof(struct module_event), DEFINITION, NULL},
    [EVENT_STACK] = {"stack", sizeof(struct stack_event), DEFINITION, NULL},
    [EVENT_FRAME] = {"frame", sizeof(struct frame_event), DEFINITION, NULL},
    [EVENT_KERNEL] = {"kernel", sizeof(struct kernel_event), DEFINITION, NULL},
    [EVENT_CONTEXT] = {"context", sizeof(struct context_event), DEFINITION, FIELDS(
        NAMED("context", context_event, id, U32), FIELD(context_event, device, U32),
        FIELD(context_event, name, STRING), FIELD(context_event, architecture, U32),
        FIELD(context_event, driver_version, U32))},
    [EVENT_STREAM] = {"stream", sizeof(struct stream_event), DEFINITION, NULL},
    [EVENT_SITE] = {"site", sizeof(struct site_event), DEFINITION, NULL},
    [EVENT_WORK] = {"work", sizeof(struct work_event), ROUTINE, FIELDS({"", FIELD_WORK, 0})},
    [EVENT_REFUSAL] = {"refused-launch", sizeof(struct refusal_event), FAILURE, FIELDS(
        FIELD(refusal_event, launch, WORK), FIELD(refusal_event, error, ERROR),
        FIELD(refusal_event, reason, STRING))},
    [EVENT_PROGRESS] = {"progress", sizeof(struct progress_event), ROUTINE, FIELDS(
        FIELD(progress_event, stream, U32), FIELD(progress_event, marker, U64),
        FIELD(progress_event, finished, U64))},
    [EVENT_SYNC] = {"sync", sizeof(struct sync_event), ROUTINE, FIELDS(
        FIELD(sync_event, origin, ORIGIN), FIELD(sync_event, error, ERROR),
        NAMED("duration_ns", sync_event, duration, U64), FIELD(sync_event, launches, U64),
        FIELD(sync_event, context, U32), FIELD(sync_event, stream, U32))},
    [EVENT_FAULT] = {"fault", sizeof(struct fault_event), NEWS, FIELDS(
        FIELD(fault_event, origin, ORIGIN), FIELD(fault_event, error, ERROR),
        FIELD(fault_event, context, U32))},
    [EVENT_PRINTF_BUFFER] = {"printf-buffer", sizeof(struct printf_buffer_event), KEPT, FIELDS(
        FIELD(printf_buffer_event, context, U32),
        NAMED("capacity_bytes", printf_buffer_event, capacity, U64))},
    [EVENT_PRINTF_DRAIN] = {"printf-drain", sizeof(struct printf_drain_event), FAILURE, FIELDS(
        FIELD(printf_drain_event, context, U32), TIME(printf_drain_event),
        FIELD(printf_drain_event, written_before, I64),
        FIELD(printf_drain_event, written_after, I64))},
    [EVENT_PRINTED] = {"printed", sizeof(struct printed_event), ROUTINE, FIELDS(
        FIELD(printed_event, lines, U64), FIELD(printed_event, text_bytes, U64))},
    [EVENT_ASSERT] = {"assert", sizeof(struct text_event), KEPT, TEXT_FIELDS},
    [EVENT_NO_DRIVER] = {"no-driver", sizeof(struct no_driver_event), NEWS, FIELDS(
        FIELD(no_driver_event, problem, U32))},
    [EVENT_NOT_TRACED] = {"not-traced", sizeof(struct not_traced_event), NEWS | LATE, FIELDS(
        FIELD(not_traced_event, reason, STRING), TIME(not_traced_event))},
    [EVENT_EXIT_WAIT] = {"exit-wait", sizeof(struct exit_wait_event), NEWS, FIELDS(
        FIELD(exit_wait_event, phase, U32), TIME(exit_wait_event))},
    [EVENT_END] = {"end", sizeof(struct end_event), LATE, FIELDS(
        FIELD(end_event, status, I32), TIME(end_event))},
    [EVENT_LABEL] = {"label", sizeof(struct text_event), KEPT, TEXT_FIELDS},
    [EVENT_WAITER] = {"waiter", sizeof(struct waiter_event), KEPT, FIELDS(
        FIELD(waiter_event, origin, ORIGIN))},
    [EVENT_STALL] = {"stall", sizeof(struct stall_event), FAILURE, FIELDS(
        FIELD(stall_event, context, U32), TIME(stall_event),
        NAMED("duration_ns", stall_event, duration, U64))},
    [EVENT_SHOWN] = {"shown", sizeof(struct shown_event), LATE, NULL},
    [EVENT_GRAPH] = {"graph", sizeof(struct graph_event), DEFINITION, FIELDS(
        NAMED("graph", graph_event, number, U32), FIELD(graph_event, stack, STACK))},
    [EVENT_GRAPH_NODE] = {"graph-node", sizeof(struct graph_node_event), DEFINITION, NULL},
    [EVENT_NODE_RUNNING] = {"node-running", sizeof(struct node_running_event), KEPT, FIELDS(
        FIELD(node_running_event, sequence, U64), FIELD(node_running_event, node, U32))},
    [EVENT_CAPTURE_ESCAPE] = {"capture-escape", sizeof(struct capture_escape_event), FAILURE, FIELDS(
        FIELD(capture_escape_event, launch, WORK))},
    [EVENT_REMARK] = {"remark", sizeof(struct text_event), NEWS, TEXT_FIELDS},
    [EVENT_DEPENDENCY] = {"dependency", sizeof(struct dependency_event), ROUTINE, FIELDS(
        FIELD(dependency_event, stream, U32), FIELD(dependency_event, other_stream, U32),
        FIELD(dependency_event, marker, U64))},
    [EVENT_ARGUMENT] = {"argument", sizeof(struct argument_event), KEPT, FIELDS(
        FIELD(argument_event, sequence, U64), FIELD(argument_event, index, U32),
        FIELD(argument_event, size, U32), NAMED("value", argument_event, value.address, U64),
        FIELD(argument_event, node, U32))},
    [EVENT_API_ERROR] = {"api-error", sizeof(struct api_error_event), FAILURE, FIELDS(
        FIELD(api_error_event, origin, ORIGIN), FIELD(api_error_event, error, ERROR),
        FIELD(api_error_event, reason, STRING), FIELD(api_error_event, kernel, KERNEL))},
    [EVENT_ERROR_READ] = {"error-read", sizeof(struct error_read_event), FAILURE, FIELDS(
        FIELD(error_read_event, origin, ORIGIN), FIELD(error_read_event, error, ERROR))},
    [EVENT_FORKED_USE] = {"forked-use", sizeof(struct forked_use_event), FAILURE, FIELDS(
        FIELD(forked_use_event, origin, ORIGIN), FIELD(forked_use_event, error, ERROR),
        FIELD(forked_use_event, parent_pid, U32))},
    [EVENT_CHECKPOINT] = {"dropped", sizeof(struct checkpoint_event), OLD, DROPPED_FIELDS(checkpoint_event)},
    [EVENT_PRINTF_POSITION] = {"printf-position", sizeof(struct printf_position_event), OLD, NULL},
    [EVENT_FINDING] = {"finding", sizeof(struct finding_event), OLD, NULL},
    [EVENT_FINDING_LAUNCH] = {"finding-launch", sizeof(struct finding_launch_event), OLD, NULL},
    [EVENT_FINDING_TEXT] = {"finding-text", sizeof(struct finding_text_event) + EVENT_WORD, OLD | CLASS_ENDS_IN_TEXT, NULL},
    [EVENT_FAULT_SIGN] = {"fault-sign", sizeof(struct fault_sign_event), KEPT, FIELDS(
        FIELD(fault_sign_event, error, ERROR), TIME(fault_sign_event),
        FIELD(fault_sign_event, context, U32))},
    [EVENT_BLIND_SPOT] = {"blind-spot", sizeof(struct text_event), NEWS, TEXT_FIELDS},
    [EVENT_TICKET] = {"ticket", sizeof(struct ticket_event), ROUTINE, NULL},
    [EVENT_STRING_PIECE] = {"string-piece", sizeof(struct string_event) + EVENT_WORD, TEXT, NULL},
    [EVENT_STREAM_END] = {"stream-end", sizeof(struct stream_end_event), ROUTINE, NULL},
    [EVENT_SUSPECTS] = {"suspects", sizeof(struct suspects_event), KEPT, NULL},
    [EVENT_SUSPECT] = {"suspect", sizeof(struct suspect_event), KEPT, NULL},
    [EVENT_DROPPED] = {"dropped", sizeof(struct dropped_event), ROUTINE, DROPPED_FIELDS(dropped_event)},
    [EVENT_TALLY] = {"tally", sizeof(struct tally_event), ROUTINE, NULL},
    [EVENT_UNFINISHED] = {"unfinished", sizeof(struct unfinished_event), ROUTINE, NULL},
    [EVENT_QUEUE] = {"queue", sizeof(struct queue_event), ROUTINE, NULL},
    [EVENT_PRINTF_TOTALS] = {"printf-totals", sizeof(struct printf_totals_event), ROUTINE, NULL},
    [EVENT_HUNG] = {"hung", sizeof(struct hung_event), ROUTINE, NULL},
    [EVENT_ACCESS] = {"access", sizeof(struct access_event), KEPT, NULL},
    [EVENT_INSTRUCTION] = {"instruction", sizeof(struct instruction_event), KEPT, FIELDS(
        FIELD(instruction_event, kernel, KERNEL), FIELD(instruction_event, offset, U32))},
    [EVENT_DEVICE_FRAME] = {"device-frame", sizeof(struct frame_event), KEPT, NULL},
    [EVENT_ASSERT_HOLDER] = {"assert-holder", sizeof(struct assert_holder_event), KEPT, NULL},
    [EVENT_INNER_POINTER] = {"inner-pointer", sizeof(struct argument_event), KEPT, FIELDS(
        FIELD(argument_event, sequence, U64), FIELD(argument_event, index, U32),
        FIELD(argument_event, offset, U32), NAMED("value", argument_event, value.address, U64),
        FIELD(argument_event, node, U32))},
    [EVENT_RANGES] = {"ranges", sizeof(struct ranges_event) + sizeof(uint32_t), ROUTINE | CLASS_ENDS_IN_TEXT, NULL},
    [EVENT_OCCASION] = {"occasion", sizeof(struct occasion_event), KEPT | CLASS_ENDS_IN_TEXT, NULL},
    [EVENT_HOST_ACCESS] = {"host-access", sizeof(struct host_access_event), NEWS, FIELDS(
        FIELD(host_access_event, origin, ORIGIN), NAMED("address", host_access_event, memory.address, U64))},
    [EVENT_LONG_PRINTF] = {"long-printf", sizeof(struct long_printf_event), FAILURE, FIELDS(
        FIELD(long_printf_event, values, U32), TIME(long_printf_event))},
    [EVENT_EMPTY_KERNEL] = {"empty-kernel", sizeof(struct empty_kernel_event), FAILURE, FIELDS(
        FIELD(empty_kernel_event, launch, WORK), FIELD(empty_kernel_event, compiled_for, U32))},
    [EVENT_CHECKS] = {"checks", sizeof(struct checks_event), ROUTINE, NULL},
    [EVENT_GUARD] = {"guard", sizeof(struct guard_event), KEPT, NULL},
    [EVENT_OVERRUN] = {"overrun", sizeof(struct buffer_event), FAILURE, BUFFER_FIELDS},
    [EVENT_UNWRITTEN] = {"unwritten", sizeof(struct buffer_event), FAILURE, BUFFER_FIELDS},
    [EVENT_RACE] = {"race", sizeof(struct buffer_event), FAILURE, BUFFER_FIELDS},
};
/* clang-format on */

const struct event_schema *event_schema(unsigned type)
{
    return type < EVENT_TYPE_END && SCHEMAS[type].name ? &SCHEMAS[type] : NULL;
}

bool event_is_well_formed(const struct event *event)
{
    const struct event_schema *schema = event_schema(event->type);
    size_t size = event_size(event);
    if (!schema || size < schema->size)
        return false;
    return !(schema->classes & CLASS_ENDS_IN_TEXT) || ((const char *)event)[size - 1] == '\0';
}

const struct tally *event_tally(const struct event *event)
{
    const struct event_schema *schema = &SCHEMAS[event->type];
    return schema->classes & CLASS_FAILURE
               ? (const struct tally *)((const char *)event + schema->size) - 1
               : NULL;
}
