/* The parts of the line that the driver prints for a failed device assert. */
#pragma once

/* Each is empty if the line does not have it. */
struct assertion {
    char *file, *function, *condition;
};

struct assertion assertion_parse(const char *line);
void assertion_free(struct assertion *assertion);
