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

struct event_schema {
    const char *name;
    size_t size;
    /* Ends with a null name. Null for definitions, which appear in the events that use them. */
    const struct field *fields;
};

/* Null for a type that this version does not know. */
const struct event_schema *event_schema(unsigned type);

/* Whether the event is large enough for its type, and its text ends inside it. */
bool event_is_well_formed(const struct event *event);
