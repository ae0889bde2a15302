/* A run's folders and environment. Each function complains by itself. */
#pragma once

#include "base/map.h"
#include "cli/flags.h"

struct workspace {
    char *scratch; /* removed at the end */
    char *traces;  /* the dir option, else the scratch folder */
    char *run_name;
    struct map earlier_files;
    char *preload, *injection; /* as they were; null if unset */
};

struct trace_list {
    ARRAY(char *) paths;
};

/* Makes the folders, and sets this process's environment so that children are traced. */
bool workspace_open(struct workspace *workspace, const struct command_line *line);

/* Later children run without the tracer. */
void workspace_stop_tracing(const struct workspace *workspace);

/* Leaves out the traces of earlier and other runs. Returns 0 or an errno value. */
int workspace_list_traces(const struct workspace *workspace, struct trace_list *list);
void trace_list_free(struct trace_list *list);

void workspace_close(struct workspace *workspace);

/* Null, with errno set and no complaint, if it cannot be made. */
char *make_temporary_folder(const char *parent);

/* Frees the path, which may be null. */
void remove_temporary_folder(char *path);
