/* The name, size and fields of each type of event, for code that treats all events alike. */
#pragma once

#include "trace/events.h"

#include <stdbool.h>
#include <stddef.h>

enum field_type {
    FIELD_U32,
    FIELD_U64,
    FIELD_I32, /* UNKNOWN is possible */
    FIELD_I64, /* likewise */
    FIELD_STRING,
    FIELD_ERROR,
    FIELD_STACK,
    FIELD_KERNEL,
    FIELD_ORIGIN,
    FIELD_WORK,
};

struct field {
    const char *name;
    enum field_type type;
    size_t offset;
};

enum event_class {
    CLASS_KEPT = 1,      /* the size limit never drops it */
    CLASS_URGENT = 2,    /* it may show something, so its thread catches the analyst up */
    CLASS_AFTER_END = 4, /* it may follow the end event */
    CLASS_ENDS_IN_TEXT = 8,
    CLASS_OPENS = 16,    /* it may come before the process event */
    CLASS_FAILURE = 32,  /* it ends in a tally, and its first time is kept and urgent */
    CLASS_FORMAT_1 = 64, /* no later format has it */
};

struct event_schema {
    const char *name;
    size_t size;
    unsigned classes;
    /* Ends with a null name. Null for definitions, which appear in the events that use them. */
    const struct field *fields;
};

/* Null for a type that this version does not know. */
const struct event_schema *event_schema(unsigned type);

/* Whether the event is large enough for its type, and its text ends inside it. */
bool event_is_well_formed(const struct event *event);

/* Null unless the event is of CLASS_FAILURE. */
const struct tally *event_tally(const struct event *event);
