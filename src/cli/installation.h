/* Finding the rest of launchtrace, and other programs. The caller frees each result. */
#pragma once

/* The folder that holds libtrace.so and the tracer, or null. */
char *library_folder(void);

/* Looks on PATH and in the CUDA toolkit. Null if it is missing. */
char *find_sanitizer(void);

#define INSTALLATION_PROBLEM                                                                       \
    "libtrace.so is not in " LIBRARY_FOLDER_FROM_BIN ", as seen from this command"
