/* The calls that keep a context alive, and those that destroy it. */
#pragma once

#include "tracer/model/call.h"

extern const struct handlers RETAIN_PRIMARY, RELEASE_PRIMARY, RESET_PRIMARY, DESTROY_CONTEXT,
    CREATE_GREEN, DESTROY_GREEN;
