/* The part of a long template name that tells what a kernel does. */
#pragma once

/* "UpdateFlux" or "lambda in deposit", which the caller frees. Null if none stands out. */
char *functor_in(const char *demangled);
