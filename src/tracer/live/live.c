#include "tracer/live/live.h"

#include "base/threads.h"
#include "present/analyst.h"
#include "present/finding_text.h"
#include "present/totals.h"
#include "protocol/gate.h"
#include "suppress/suppressions.h"
#include "tracer/guard/guard.h"
#include "tracer/host/log_output.h"
#include "tracer/journal/definitions.h"
#include "tracer/journal/trace_file.h"

#include <unistd.h>

struct shown_finding {
    size_t notes;
    bool suppressed;
    uint64_t labels, count; /* of all findings of its mistake; 0 but in the one that was shown */
    size_t first_label;     /* the index of that one */
};

static struct lock lock = LOCK(RANK_ANALYST);
static struct live {
    bool is_open, goes_to_stderr;
    struct analyst analyst;
    struct diagnosis diagnosis;
    struct view view;
    struct symbols symbols;
    struct suppressions suppressions;
    ARRAY(struct shown_finding) shown; /* beside the diagnosis's findings */
    struct map mistakes;               /* -> the index of the finding that was shown */
    struct id_table stored_addresses;
} live GUARDED_BY(lock);
static _Atomic long failing;
static _Atomic bool has_finished;

static void write_and_free(struct text *text)
{
    if (text->length)
        log_output_add(text->bytes);
    text_free(text);
}

static void send_message(void *message)
{
    gate_tell(*(enum gate_message *)message);
}

static void tell_gate(enum gate_message message)
{
    run_file_job(send_message, &message);
}

/* So that the finding reads the same on another machine, or after a rebuild. */
static void record_frames(uint32_t id) NEEDS(lock)
{
    struct stack stack;
    catalog_read_stack(live.view.catalog, id, &stack);
    for (size_t i = 0; i < stack.depth; i++) {
        uint64_t address = stack.addresses[i];
        uint32_t *is_stored =
            id_table_insert(&live.stored_addresses, digest_of(&address, sizeof address));
        const struct positions *positions =
            *is_stored ? NULL : resolve_address(&live.view, address);
        *is_stored = true;
        for (size_t j = 0; positions && j < positions->list.count; j++) {
            const struct position *position = &positions->list.items[j];
            struct frame_event frame = {EVENT_HEAD(EVENT_FRAME, frame_event), position->line,
                                        address};
            frame.function = record_string(position->function);
            frame.file = record_string(position->file);
            record(&frame.head);
        }
    }
}

static void record_frames_of(const struct finding *finding) NEEDS(lock)
{
    FOR_EACH (suspect, &finding->launches)
        record_frames(catalog_site(live.view.catalog, suspect->work.site)->stack);
    record_frames(finding->noticed.stack);
    FOR_EACH (note, &finding->notes)
        record_frames(note->stack);
}

static void show(const struct finding *finding, uint32_t index) NEEDS(lock)
{
    struct text text = {0};
    finding_headline(&text, &live.view, finding);
    if (live.view.catalog->process.rank >= 0) {
        text_add(&text, "  in ");
        describe_process(&text, live.view.catalog);
        text_add(&text, "\n");
    }
    finding_details(&text, &live.view, finding);
    log_history(&live.analyst.log, &live.view, &text);
    write_and_free(&text);
    if (!gate_exists())
        return;
    struct stat file = log_output_file();
    record(&(struct shown_event){EVENT_HEAD(EVENT_SHOWN, shown_event), index, file.st_dev,
                                 file.st_ino, finding->notes.count}
                .head);
}

static void kill_process(void)
{
    log_output_add("launchtrace: killing this process, as on-hang says\n");
    log_output_flush_at_end();
    tell_gate(GATE_KILL_JOB);
    kill(getpid(), SIGKILL);
}

static size_t first_of_its_mistake(const struct finding *finding, size_t index) NEEDS(lock)
{
    const size_t *first = MAP_FIND(&live.mistakes, finding->mistake);
    return first ? *first : (*MAP_INSERT(&live.mistakes, finding->mistake, size_t) = index);
}

static void on_finding(struct analyst *analyst, size_t index) NEEDS(lock)
{
    const struct finding *finding = analyst->diagnosis->findings.items[index];
    record_frames_of(finding);
    bool suppressed = suppressions_match(&live.suppressions, &live.view, finding);
    bool fails = !suppressed && severity_fails(finding->severity, &tracer_options);
    if (fails && !failing++)
        gate_note_failure();
    size_t first = suppressed ? index : first_of_its_mistake(finding, index);
    if (!suppressed && first == index)
        show(finding, (uint32_t)index);
    ARRAY_APPEND(&live.shown,
                 (struct shown_finding){finding->notes.count, suppressed, .first_label = first});
    if (fails && finding->kind == FINDING_KERNEL_HANG && tracer_options.on_hang == ON_HANG_KILL)
        kill_process();
}

static void on_line(struct analyst *analyst, const char *line)
{
    (void)analyst;
    log_output_add_routine(line);
}

static void open_log(void) NEEDS(lock)
{
    struct text problems = {0};
    live.is_open = true;
    /* A gate in a notebook's cell shows the findings itself. */
    const char *cell_log = gate_exists() ? NULL : getenv(CELL_LOG_VARIABLE);
    live.goes_to_stderr =
        log_output_open(tracer_options.log_file ? tracer_options.log_file : cell_log, &problems);
    live.symbols.library_paths = tracer_options.library_path;
    live.view = (struct view){&live.diagnosis.catalog, &live.symbols, &tracer_options,
                              live.goes_to_stderr && wants_colour(STDERR_FILENO)};
    live.analyst = (struct analyst){&live.diagnosis, &live.view, on_line, on_finding};
    suppressions_load(&live.suppressions, &tracer_options, &problems);
    write_and_free(&problems);
}

/* Its own frame events say nothing new, and other threads' findings could come between them. */
static bool is_own_frame(const struct event *event)
{
    return event->type == EVENT_FRAME &&
           ((const struct frame_event *)event)->address >> ADDRESS_MODULE_SHIFT != PYTHON_MODULE;
}

static void consume(const struct event *event) NEEDS(lock)
{
    if (!is_own_frame(event))
        analyst_feed(&live.analyst, event);
    if ((event->type == EVENT_REMARK || event->type == EVENT_BLIND_SPOT) && !gate_exists()) {
        struct text line = {0};
        describe_remark(
            &line, catalog_string(live.view.catalog, ((const struct text_event *)event)->text));
        write_and_free(&line);
    }
}

static void tell_of_lost_trace(void) NEEDS(lock)
{
    char *problem = trace_file_take_problem();
    if (!problem)
        return;
    tell_gate(GATE_TRACE_LOST);
    diagnosis_not_traced(&live.diagnosis, problem,
                         "make room, or choose another folder with the dir option");
    free(problem);
    analyst_tell_new_findings(&live.analyst);
}

static void catch_up(void) NEEDS(lock)
{
    if (has_finished)
        return;
    if (!live.is_open)
        open_log();
    journal_drain(consume);
    tell_of_lost_trace();
    journal_set_log_interest(!log_may_show_more(&live.analyst.log, &tracer_options)
                                 ? LOG_WANTS_NOTHING
                             : tracer_options.log == LOG_ALL ? LOG_WANTS_ALL
                                                             : LOG_WANTS_NEWS);
}

void live_serve_thread(void)
{
    enum urgency urgency = journal_take_urgency();
    if (urgency == URGENCY_NOW) {
        lock_take(&lock);
        catch_up();
        lock_release(&lock);
        log_output_flush();
    } else if (urgency && lock_take_if_free(&lock)) {
        catch_up();
        lock_release(&lock);
        log_output_flush();
    }
}

/* Repeats and notes that came after a finding was shown. */
static void add_afterthoughts(struct text *out, const struct finding *finding,
                              const struct shown_finding *shown) NEEDS(lock)
{
    if (shown->count == 1 && finding->notes.count == shown->notes)
        return;
    text_format(out, LOG_PREFIX "about the %s above", KINDS[finding->kind].name);
    if (finding->launches.count && finding->launches.items[0].work.number)
        text_format(out, ", of launch #%llu",
                    (unsigned long long)finding->launches.items[0].work.number);
    describe_label(out, &live.view, finding);
    text_add(out, ":\n");
    if (shown->count > 1)
        describe_repeats(out, shown->count, shown->labels);
    finding_notes(out, &live.view, finding, shown->notes);
}

static void print_summary(void) NEEDS(lock)
{
    const struct diagnosis *diagnosis = &live.diagnosis;
    struct shown_finding *shown = live.shown.items;
    struct totals totals = {0};
    struct text text = {0};
    totals_add_process(&totals, diagnosis);
    for (size_t i = 0; i < live.shown.count; i++) {
        totals_add_finding(&totals, diagnosis->findings.items[i], shown[i].suppressed);
        shown[shown[i].first_label].labels++;
        shown[shown[i].first_label].count += diagnosis->findings.items[i]->count;
    }
    for (size_t i = 0; i < live.shown.count; i++)
        if (!shown[i].suppressed && shown[i].labels)
            add_afterthoughts(&text, diagnosis->findings.items[i], &shown[i]);
    totals_summary(&text, &totals, "LAUNCHTRACE_CHECK=all");

    /* A gate prints one summary for all its processes. */
    if ((diagnosis->launches || diagnosis->findings.count) &&
        (!live.goes_to_stderr || !gate_exists()))
        log_output_add(text.bytes);
    text_free(&text);
}

void live_finish(int status)
{
    lock_take(&lock);
    if (!has_finished) {
        journal_end(status);
        catch_up();
        /* Notes may have come after their findings were shown. */
        for (size_t i = 0; i < live.shown.count; i++)
            if (live.diagnosis.findings.items[i]->notes.count > live.shown.items[i].notes)
                record_frames_of(live.diagnosis.findings.items[i]);
        diagnosis_finish(&live.diagnosis);
        analyst_tell_new_findings(&live.analyst);
        trace_file_close();
        tell_of_lost_trace();
        has_finished = true;
        print_summary();
    }
    lock_release(&lock);
}

void live_give_up(const char *reason)
{
    log_output_flush();
    if (has_finished)
        return;
    trace_file_abandon();
    tell_gate(GATE_TRACE_LOST);
    char line[256];
    snprintf(line, sizeof line,
             LOG_PREFIX "error[not-traced]: %s, and the program goes on without it\n", reason);
    log_output_write(line);
}

long live_count(void)
{
    return failing;
}

char *live_describe(long first)
{
    struct text text = {0};
    lock_take(&lock);
    struct view plain = live.view;
    plain.colour = false;
    for (size_t i = 0; i < live.shown.count; i++) {
        const struct finding *finding = live.diagnosis.findings.items[i];
        if (!live.shown.items[i].suppressed && severity_fails(finding->severity, &tracer_options) &&
            first-- <= 0) {
            finding_headline(&text, &plain, finding);
            finding_details(&text, &plain, finding);
        }
    }
    lock_release(&lock);
    return text.bytes;
}

static void add_field(struct text *out, const char *name, const char *value)
{
    text_format(out, "%s=", name);
    text_add_printable(out, value);
    text_add(out, "\n");
}

static void add_record(struct text *out, size_t index) NEEDS(lock)
{
    const struct finding *finding = live.diagnosis.findings.items[index];
    const struct shown_finding *shown = &live.shown.items[index];
    struct view plain = live.view;
    plain.colour = false;
    struct frames frames = frames_of_finding(&plain, finding);
    struct frame place = innermost_own_frame(&frames);
    bool has_place = place.own && !finding_has_suspects(finding);
    add_field(out, "kind", KINDS[finding->kind].name);
    add_field(out, "severity", severity_name(finding->severity));
    add_field(out, "message", finding->message);
    add_field(out, "label", catalog_string(plain.catalog, finding->label));
    add_field(out, "file", has_place ? place.file : "");
    text_format(out, "line=%u\ncount=%llu\nfault=%d\nsuppressed=%d\nlogged=%d\n\n",
                has_place ? place.line : 0, (unsigned long long)finding->count,
                finding_is_fault(finding), shown->suppressed, shown->first_label == index);
    ARRAY_FREE(&frames.list);
    finding_headline(out, &plain, finding);
    finding_details(out, &plain, finding);
}

char *live_record(size_t index)
{
    struct text text = {0};
    lock_take(&lock);
    if (index < live.shown.count)
        add_record(&text, index);
    lock_release(&lock);
    return text.bytes;
}

UNCHECKED void live_forget(void)
{
    lock = (struct lock)LOCK(RANK_ANALYST);
    live = (struct live){0};
    failing = 0;
    has_finished = false;
    log_output_forget();
}
