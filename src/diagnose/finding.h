/* A finding is data. Only src/present and src/report make text of it. */
#pragma once

#include "base/array.h"
#include "trace/events.h"

#include <stdbool.h>

/* These numbers are stored in format 1 traces that reached their size limit. */
enum finding_kind {
    FINDING_LAUNCH_REJECTED,
    FINDING_NO_KERNEL_IMAGE,
    FINDING_KERNEL_FAULT,
    FINDING_KERNEL_HANG,
    FINDING_PRINTF_OVERFLOW,
    FINDING_PRINTF_UNFLUSHED,
    FINDING_NO_DRIVER,
    FINDING_API_ERROR,
    FINDING_STALE_ERROR,
    FINDING_CAPTURE_ESCAPE,
    FINDING_USED_AFTER_FORK,
    FINDING_NOT_TRACED,
    FINDING_HOST_ACCESS,
    FINDING_PRINTF_ARGUMENTS,
    FINDING_EMPTY_KERNEL,
    FINDING_OUT_OF_BOUNDS,
    FINDING_USE_AFTER_FREE,
    FINDING_UNWRITTEN_MEMORY,
    FINDING_STREAM_RACE,
    FINDING_KIND_COUNT,
};

enum severity {
    SEVERITY_WARNING,
    SEVERITY_ERROR
};

struct kind_info {
    const char *name;
    enum severity severity;
    const char *summary;
    const char *explanation; /* Markdown, for `launchtrace explain` and the docs */
};

extern const struct kind_info KINDS[FINDING_KIND_COUNT];

/* -1 if there is no such kind. */
int kind_named(const char *name);
const char *severity_name(enum severity severity);

struct argument {
    char *type; /* empty where the kernel's name has no signature */
    char *value;
    char *as_integer; /* for people, where the type is unknown and the value looks like one */
};

/* Work that a finding is about: the culprit, or one of several suspects. */
struct suspect {
    struct work_event work;
    uint32_t label;
    uint32_t node; /* its index, if it is one of a graph's */
    ARRAY(struct argument) arguments;
};

/* For the notes that code must tell apart. */
enum note_kind {
    NOTE_OTHER,
    NOTE_WHETHER_READ, /* says that the program read the error, or never did */
};

struct note {
    char *message;
    uint32_t stack;
    enum note_kind kind;
};

/* What was done at a bad address. Its granularity is 0 where there is none. */
struct access {
    enum access_kind kind;
    uint64_t address;
    uint32_t granularity;
};

struct device_frame {
    char *function, *file;
    uint32_t line;
};

struct finding {
    enum finding_kind kind;
    enum severity severity;
    int error; /* 0 for none */
    uint64_t count;
    uint64_t time;
    uint32_t label;   /* string */
    char *cause;      /* what a repeat has in common with it */
    uint32_t mistake; /* shared by findings whose causes differ only in their labels; 0 for none */
    char *message;
    char *deed; /* what the work did, for a fault that check=memory raised; else null */
    char *help; /* may be null */
    ARRAY(struct suspect) launches;
    struct note noticed; /* the call that failed or noticed; its message may be null */
    struct origin call;  /* that failed, where no launch did */
    ARRAY(struct note) notes;
    struct access access;
    ARRAY(struct device_frame) device_stack; /* innermost first */
    bool launch_is_repeatable;               /* its number would be the same under another tool */
    bool can_be_located;                     /* a second run may find the line in the kernel */
    bool error_is_readable;                  /* through cudaGetLastError */
};

static inline bool finding_is_fault(const struct finding *finding)
{
    return finding->kind == FINDING_KERNEL_FAULT || finding->deed;
}

/* Whether any one of its launches may be innocent. */
static inline bool finding_has_suspects(const struct finding *finding)
{
    return finding->launches.count > 1 && finding->kind != FINDING_NOT_TRACED &&
           finding->kind != FINDING_STREAM_RACE;
}

#define FORMATS(index) __attribute__((format(printf, index, (index) + 1)))

FORMATS(3) void finding_note(struct finding *finding, uint32_t stack, const char *format, ...);
void finding_add_launch(struct finding *finding, const struct work_event *work, uint32_t label);
void finding_add_device_frame(struct finding *finding, const char *function, const char *file,
                              uint32_t line);

/* Drops the suspects that `keeps` refuses, unless that is all of them. Returns how many went. */
size_t finding_narrow(struct finding *finding,
                      bool (*keeps)(const struct suspect *suspect, const void *data),
                      const void *data);

void finding_free(struct finding *finding);
