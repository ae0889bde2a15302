/* The types of a kernel's parameters, as its demangled name gives them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Empty where the signature does not give it. The caller frees it. */
char *parameter_type(const char *signature, uint32_t index);

bool type_is_pointer(const char *type);

/* Whether it is a pointer to something "const", or "volatile". */
bool type_points_to(const char *type, const char *qualifier);
