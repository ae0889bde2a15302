/* What a report that draws keeps of a process: the calls around each finding, and how full the
 * printf buffer got. Neither grows with the length of the trace. */
#pragma once

#include "present/describe.h"

enum call_kind {
    CALL_WORK,
    CALL_REFUSED,
    CALL_SYNC,
    CALL_OTHER, /* only in a scene: it is the finding's own call */
};

struct call {
    enum call_kind kind;
    uint64_t place; /* among the process's calls, from 1; 0 if unknown */
    union {
        struct work_event work;
        struct sync_event sync; /* only its origin for CALL_OTHER */
    };
    struct occasion occasion;
    bool noticed;     /* the finding names it beside the launches */
    bool follows_gap; /* calls before it are left out */
};

/* Earliest first. */
struct scene {
    ARRAY(struct call) calls;
};

/* The drains in one stretch of time. */
struct fill {
    uint64_t drains, lost;
    uint64_t peak, capacity; /* of the fullest */
};

enum {
    FILL_STRETCHES = 128
};

/* A zeroed one is empty. */
struct activity {
    ARRAY(struct call) recent; /* a ring, by place */
    uint64_t calls, first_time;
    ARRAY(uint64_t) finding_places; /* how many calls came before each finding */
    ARRAY(struct scene) scenes;     /* beside diagnosis.findings; the later ones may be empty */
    struct fill *fills;             /* FILL_STRETCHES from first_time on, or null */
    uint64_t stretch;               /* in nanoseconds */
};

/* The diagnosis must have seen the event. */
void activity_feed(struct activity *activity, const struct diagnosis *diagnosis,
                   const struct event *event);
void activity_finish(struct activity *activity, const struct diagnosis *diagnosis);
void activity_free(struct activity *activity);

bool call_is_work(const struct call *call);

/* A graph's nodes are part of the call that replays it. */
bool call_submitted(const struct call *call, const struct work_event *work);

/* 0 for a call that has none, or waits for all. */
uint32_t call_stream(const struct call *call);
