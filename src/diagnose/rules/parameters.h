/* A kernel's parameters, as its signature gives them. The caller frees every string. */
#pragma once

#include "trace/events.h"

/* Empty where the signature does not give it. */
char *parameter_type(const char *signature, uint32_t index);

char *argument_value(const char *type, const struct argument_event *argument);

/* Null unless the type is unknown and the value can hardly be anything but an integer. */
char *argument_as_integer(const char *type, const struct argument_event *argument);

bool type_is_pointer(const char *type);
bool type_is_number(const char *type);

/* 0 unless it is a pointer to a type that is known, whose alignment is then the same. */
unsigned pointee_size(const char *type);
