/* The formats of a report: a name for the code, the option's value, and the ending of a file that
 * chooses it. Each has a NAME_WRITER in src/report/formats. */
#pragma once

#define FORMAT_TABLE(X)                                                                            \
    X(TEXT, "text", ".txt")                                                                        \
    X(HTML, "html", ".html")                                                                       \
    X(JSON, "json", ".json")                                                                       \
    X(EVENTS, "events", ".jsonl")                                                                  \
    X(JUNIT, "junit", ".xml")                                                                      \
    X(SARIF, "sarif", ".sarif")                                                                    \
    X(TIMELINE, "timeline", NULL)                                                                  \
    X(SUPPRESSIONS, "suppressions", ".supp")

#define FORMAT_CONSTANT(name, value, ending) FORMAT_##name,
enum format {
    FORMAT_TABLE(FORMAT_CONSTANT) FORMAT_COUNT
};

/* "text|json|..." */
#define FORMAT_VALUE(name, value, ending) "|" value
#define FORMAT_VALUES (&FORMAT_TABLE(FORMAT_VALUE)[1])
