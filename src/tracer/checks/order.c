#include "tracer/checks/order.h"

#include "base/map.h"
#include "tracer/model/streams.h"

enum {
    MOST_CLOCKS = 8192
};

/* The default stream and the blocking ones wait for each other's earlier work. */
struct default_rule {
    struct clock of_default, of_blocking;
};

struct hold {
    struct stream_ref stream;
    uint64_t sequence;
};

static struct lock lock = LOCK(RANK_OWNER);
static struct {
    uint64_t ticks;
    struct clock host;          /* of all its threads, since they may tell each other */
    struct map streams, events; /* id or handle -> struct clock */
    struct map rules;           /* context -> struct default_rule */
    struct map holds;           /* stream's id -> its last struct hold */
} order GUARDED_BY(lock);

bool clock_covers(const struct clock *clock, uint32_t stream, uint64_t tick)
{
    for (size_t i = 0; i < CLOCK_STREAMS; i++)
        if (clock->latest[i].stream == stream && clock->latest[i].tick >= tick)
            return true;
    return tick <= clock->floor;
}

/* Where there is no room, the floor rises to the oldest. */
static void add_tick(struct clock *clock, uint64_t stream, uint64_t tick)
{
    if (tick <= clock->floor)
        return;
    size_t place = 0;
    for (size_t i = 0; i < CLOCK_STREAMS && clock->latest[place].stream != stream; i++)
        if (clock->latest[i].stream == stream || clock->latest[i].tick < clock->latest[place].tick)
            place = i;
    uint64_t old = clock->latest[place].tick, lower = old < tick ? old : tick;
    if (clock->latest[place].stream != stream && lower > clock->floor)
        clock->floor = lower;
    if (tick > old) {
        clock->latest[place].stream = stream;
        clock->latest[place].tick = tick;
    }
}

static void join(struct clock *clock, const struct clock *other)
{
    clock->floor = other->floor > clock->floor ? other->floor : clock->floor;
    for (size_t i = 0; i < CLOCK_STREAMS; i++)
        add_tick(clock, other->latest[i].stream, other->latest[i].tick);
}

static void order_everything(void) NEEDS(lock)
{
    order.host = (struct clock){order.ticks};
}

/* As the stream's next operation finds it. */
static struct clock *clock_of(const struct stream *stream) NEEDS(lock)
{
    if (map_count(&order.streams) + map_count(&order.events) > MOST_CLOCKS) {
        order_everything();
        map_clear(&order.streams);
        map_clear(&order.events);
    }
    uint32_t id = stream->id;
    struct clock *clock = MAP_INSERT(&order.streams, id, struct clock);
    const struct default_rule *rule =
        MAP_INSERT(&order.rules, stream->context, struct default_rule);
    join(clock, &order.host);
    if (stream_orders_with_default(stream))
        join(clock, stream_is_blocking(stream) ? &rule->of_default : &rule->of_blocking);
    return clock;
}

static void apply_default_rule(const struct stream *stream, const struct clock *clock) NEEDS(lock)
{
    struct default_rule *rule = MAP_INSERT(&order.rules, stream->context, struct default_rule);
    if (stream_orders_with_default(stream))
        join(stream_is_blocking(stream) ? &rule->of_blocking : &rule->of_default, clock);
}

uint64_t order_submit(const struct stream *stream, struct clock *before)
{
    lock_take(&lock);
    struct clock *clock = clock_of(stream);
    uint64_t tick = ++order.ticks;
    *before = *clock;
    add_tick(clock, stream->id, tick);
    apply_default_rule(stream, clock);
    lock_release(&lock);
    return tick;
}

void order_note_hold(struct stream_ref stream, uint64_t sequence)
{
    lock_take(&lock);
    *MAP_INSERT(&order.holds, stream.id, struct hold) = (struct hold){stream, sequence};
    lock_release(&lock);
}

bool order_is_held(void)
{
    lock_take(&lock);
    struct hold *hold;
    while ((hold = map_first(&order.holds)) && stream_has_finished(hold->stream, hold->sequence))
        map_remove(&order.holds, hold);
    lock_release(&lock);
    return hold;
}

void order_record_event(const struct stream *stream, CUevent event)
{
    lock_take(&lock);
    const struct clock *clock = clock_of(stream);
    *MAP_INSERT(&order.events, event, struct clock) = *clock;
    apply_default_rule(stream, clock);
    lock_release(&lock);
}

void order_wait_for_event(const struct stream *stream, CUevent event)
{
    lock_take(&lock);
    struct clock *clock = clock_of(stream);
    const struct clock *recorded = event ? MAP_FIND(&order.events, event) : NULL;
    if (!recorded)
        order_everything();
    join(clock, recorded ? recorded : &order.host);
    apply_default_rule(stream, clock);
    lock_release(&lock);
}

void order_tell_host(const struct stream *stream)
{
    lock_take(&lock);
    if (stream)
        join(&order.host, clock_of(stream));
    else
        order_everything();
    lock_release(&lock);
}
