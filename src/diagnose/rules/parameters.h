/* A kernel's arguments, by the types of its parameters. The caller frees every string. */
#pragma once

#include "trace/events.h"
#include "trace/signature.h"

char *argument_value(const char *type, const struct argument_event *argument);

/* Null unless the type is unknown and the value can hardly be anything but an integer. */
char *argument_as_integer(const char *type, const struct argument_event *argument);

bool type_is_number(const char *type);

/* 0 unless it is a pointer to a type that is known, whose alignment is then the same. */
unsigned pointee_size(const char *type);
