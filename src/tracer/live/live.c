#include "tracer/live/live.h"

#include "present/finding_text.h"
#include "present/log.h"
#include "present/totals.h"
#include "protocol/gate.h"
#include "suppress/suppressions.h"
#include "tracer/guard/guard.h"
#include "tracer/host/log_output.h"
#include "tracer/journal/definitions.h"

#include <unistd.h>

struct shown_finding {
    size_t notes;
    bool suppressed;
};

static struct live_log {
    bool goes_to_stderr;
    struct view view;
    struct symbols symbols;
    struct suppressions suppressions;
    struct event_log events;
    ARRAY(struct shown_finding) shown; /* beside the diagnosis's findings */
    _Atomic long failing;
} live;

static void write_and_free(struct text *text)
{
    if (text->length)
        log_output_add(text->bytes);
    text_free(text);
}

void live_log_open(void)
{
    struct text problems = {0};
    live.goes_to_stderr = log_output_open(&problems);
    live.view = (struct view){&recorded()->catalog, &live.symbols, &tracer_options,
                              live.goes_to_stderr && wants_colour(STDERR_FILENO)};
    suppressions_load(&live.suppressions, &tracer_options, &problems);
    write_and_free(&problems);
}

void live_log_forget(void)
{
    live = (struct live_log){0};
    log_output_forget();
}

void live_log_event(const struct event *event)
{
    struct text line = {0};
    log_feed(&live.events, &live.view, recorded(), event, &line);
    if ((event->type == EVENT_REMARK || event->type == EVENT_BLIND_SPOT) && !gate_exists())
        describe_remark(
            &line, catalog_string(live.view.catalog, ((const struct text_event *)event)->text));
    if (line.bytes) {
        log_output_add_routine(line.bytes);
        text_free(&line);
    }
}

/* So that the finding reads the same on another machine, or after a rebuild. */
static void record_frames(uint32_t id)
{
    const struct stack stack = *catalog_stack(live.view.catalog, id);
    for (size_t i = 0; i < stack.depth; i++) {
        uint64_t address = stack.addresses[i];
        const struct positions *positions = catalog_frames(live.view.catalog, address)
                                                ? NULL
                                                : resolve_address(&live.view, address);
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

static void record_frames_of(const struct finding *finding)
{
    FOR_EACH (suspect, &finding->launches)
        record_frames(catalog_site(live.view.catalog, suspect->work.site)->stack);
    record_frames(finding->noticed.stack);
    FOR_EACH (note, &finding->notes)
        record_frames(note->stack);
}

void live_log_record_late_frames(void)
{
    for (size_t i = 0; i < live.shown.count; i++)
        if (recorded()->findings.items[i]->notes.count > live.shown.items[i].notes)
            record_frames_of(recorded()->findings.items[i]);
}

static void show(const struct finding *finding, uint32_t index)
{
    struct text text = {0};
    finding_headline(&text, &live.view, finding);
    if (live.view.catalog->process.rank >= 0) {
        text_add(&text, "  in ");
        describe_process(&text, live.view.catalog);
        text_add(&text, "\n");
    }
    finding_details(&text, &live.view, finding);
    log_history(&live.events, &live.view, &text);
    write_and_free(&text);
    if (!gate_exists())
        return;
    struct stat file = log_output_file();
    record(&(struct shown_event){EVENT_HEAD(EVENT_SHOWN, shown_event), index, file.st_dev,
                                 file.st_ino, finding->notes.count}
                .head);
}

void live_log_findings(void)
{
    while (live.shown.count < recorded()->findings.count) {
        const struct finding *finding = recorded()->findings.items[live.shown.count];
        record_frames_of(finding);
        bool suppressed = suppressions_match(&live.suppressions, &live.view, finding);
        if (!suppressed && severity_fails(finding->severity, &tracer_options) && !live.failing++)
            gate_note_failure();
        if (!suppressed)
            show(finding, (uint32_t)live.shown.count);
        ARRAY_APPEND(&live.shown, (struct shown_finding){finding->notes.count, suppressed});
    }
}

/* Repeats and notes that came after a finding was shown. */
static void add_afterthoughts(struct text *out, const struct finding *finding, size_t notes_shown)
{
    if (finding->count == 1 && finding->notes.count == notes_shown)
        return;
    text_format(out, LOG_PREFIX "about the %s above", KINDS[finding->kind].name);
    if (finding->launches.count && finding->launches.items[0].work.number)
        text_format(out, ", of launch #%llu",
                    (unsigned long long)finding->launches.items[0].work.number);
    describe_label(out, &live.view, finding);
    text_add(out, ":\n");
    if (finding->count > 1)
        text_format(out, "  happened %s times\n", grouped(finding->count).text);
    finding_notes(out, &live.view, finding, notes_shown);
}

void live_log_summary(void)
{
    const struct diagnosis *diagnosis = recorded();
    struct totals totals = {0};
    struct text text = {0};
    totals_add_process(&totals, diagnosis);
    for (size_t i = 0; i < live.shown.count; i++) {
        const struct shown_finding *shown = &live.shown.items[i];
        totals_add_finding(&totals, diagnosis->findings.items[i], shown->suppressed);
        if (!shown->suppressed)
            add_afterthoughts(&text, diagnosis->findings.items[i], shown->notes);
    }
    totals_summary(&text, &totals);
    /* A gate prints one summary for all its processes. */
    if ((diagnosis->launches || diagnosis->findings.count) &&
        (!live.goes_to_stderr || !gate_exists()))
        log_output_add(text.bytes);
    text_free(&text);
}

static bool fails_the_run(size_t index)
{
    return !live.shown.items[index].suppressed &&
           severity_fails(recorded()->findings.items[index]->severity, &tracer_options);
}

long live_log_count(void)
{
    return live.failing;
}

char *live_log_describe(long first)
{
    struct view plain = live.view;
    plain.colour = false;
    struct text text = {0};
    for (size_t i = 0; i < live.shown.count; i++) {
        if (fails_the_run(i) && first-- <= 0) {
            finding_headline(&text, &plain, recorded()->findings.items[i]);
            finding_details(&text, &plain, recorded()->findings.items[i]);
        }
    }
    return text.bytes;
}
