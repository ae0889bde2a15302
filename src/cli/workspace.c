#include "cli/workspace.h"

#include "base/paths.h"
#include "cli/commands.h"
#include "cli/installation.h"
#include "protocol/link.h"
#include "trace/file.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#define PRELOAD_SEPARATORS " :"

/* Frees the value. Null unsets the variable. */
static void set_variable(const char *name, char *value)
{
    if (value ? setenv(name, value, 1) : unsetenv(name))
        alloc_failed();
    free(value);
}

static char *copy_of_variable(const char *name)
{
    const char *value = getenv(name);
    return value ? alloc_string(value) : NULL;
}

char *make_temporary_folder(const char *parent)
{
    char *folder = alloc_format("%s/launchtrace.XXXXXX", parent);
    if (mkdtemp(folder))
        return folder;
    free(folder);
    return NULL;
}

void remove_temporary_folder(char *path)
{
    DIR *folder = path ? opendir(path) : NULL;
    if (folder) {
        for (const struct dirent *entry; (entry = readdir(folder));)
            unlinkat(dirfd(folder), entry->d_name, 0);
        closedir(folder);
        rmdir(path);
    }
    free(path);
}

static bool make_scratch(struct workspace *workspace)
{
    const char *parent = getenv("TMPDIR");
    if (!parent || parent[0] != '/' || strpbrk(parent, PRELOAD_SEPARATORS))
        parent = "/tmp";
    workspace->scratch = make_temporary_folder(parent);
    if (!workspace->scratch)
        complain("cannot make a temporary folder in %s: %s; TMPDIR names another place", parent,
                 strerror(errno));
    return workspace->scratch;
}

static bool prepare_trace_folder(struct workspace *workspace, const char *chosen)
{
    workspace->traces = absolute_path(chosen ? chosen : workspace->scratch);
    int error = make_folders(workspace->traces);
    DIR *folder =
        !error && access(workspace->traces, W_OK | X_OK) == 0 ? opendir(workspace->traces) : NULL;
    if (!folder) {
        complain("cannot write traces in %s: %s", workspace->traces,
                 strerror(error ? error : errno));
        return false;
    }
    for (const struct dirent *entry; (entry = readdir(folder));)
        *(bool *)map_insert(&workspace->earlier_files, entry->d_name, strlen(entry->d_name),
                            sizeof(bool)) = true;
    closedir(folder);
    return true;
}

static bool set_up_preload(struct workspace *workspace)
{
    char *folder = library_folder();
    if (!folder) {
        complain(INSTALLATION_PROBLEM);
        return false;
    }
    char *library = alloc_format("%s/libtrace.so", folder);
    /* LD_PRELOAD has no way to quote a space or a colon. */
    char *alias = alloc_format("%s/libtrace.so", workspace->scratch);
    bool needs_alias = strpbrk(library, PRELOAD_SEPARATORS);
    bool is_usable = !needs_alias || symlink(library, alias) == 0;
    if (!is_usable)
        complain("cannot link %s: %s", alias, strerror(errno));

    workspace->preload = copy_of_variable("LD_PRELOAD");
    workspace->injection = copy_of_variable(INJECTION_VARIABLE);
    const char *earlier = workspace->preload ? workspace->preload : "";
    set_variable("LD_PRELOAD", alloc_format("%s%s%s", earlier, *earlier ? ":" : "",
                                            needs_alias ? alias : library));
    /* This keeps a child traced whose launcher replaces LD_PRELOAD. */
    if (!workspace->injection || !*workspace->injection)
        set_variable(INJECTION_VARIABLE, alloc_format("%s/" TRACER_FILE, folder));
    free(alias);
    free(library);
    free(folder);
    return is_usable;
}

static void name_the_run(struct workspace *workspace)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    const char *outer = getenv(GATE_VARIABLE), *own = strrchr(workspace->scratch, '.') + 1;
    workspace->run_name = alloc_format("%s%s", outer ? file_name_of(outer) : "", own);
    set_variable(GATE_VARIABLE, alloc_format("%d@%s/%s", getpid(), host, workspace->run_name));
}

static void set_option(const char *name, char *value)
{
    set_variable(option_variable(option_named(name)).text, value);
}

static char *absolute_pattern(const char *path)
{
    if (path[0] == '/' || starts_with(path, "%q"))
        return alloc_string(path);
    char *here = absolute_path("");
    struct text pattern = {0};
    for (const char *next = here; *next; next++)
        text_format(&pattern, *next == '%' ? "%%%c" : "%c", *next);
    text_add(&pattern, path);
    free(here);
    return text_take(&pattern);
}

static void pass_options(const struct workspace *workspace, const struct command_line *line)
{
    const struct options *options = &line->options;
    FOR_EACH (flag, &line->flags)
        if (flag->option->users & FOR_TRACER)
            set_option(flag->option->name, alloc_string(flag->value));
    if (options->log == LOG_FINDINGS)
        set_option("log", alloc_string("findings"));
    set_option("dir", alloc_string(workspace->traces));
    /* Children may change directory. */
    if (options->suppressions)
        set_option("suppressions", absolute_path(options->suppressions));
    if (options->log_file)
        set_option("log-file", absolute_pattern(options->log_file));
    if (options->cupti && strchr(options->cupti, '/'))
        set_option("cupti", absolute_path(options->cupti));
    set_option("error-exitcode", NULL);
    set_option("output", NULL);
    set_option("format", NULL);
}

bool workspace_open(struct workspace *workspace, const struct command_line *line)
{
    if (!make_scratch(workspace) || !prepare_trace_folder(workspace, line->options.dir) ||
        !set_up_preload(workspace))
        return false;
    name_the_run(workspace);
    pass_options(workspace, line);
    return true;
}

void workspace_stop_tracing(const struct workspace *workspace)
{
    set_variable("LD_PRELOAD", workspace->preload ? alloc_string(workspace->preload) : NULL);
    set_variable(INJECTION_VARIABLE,
                 workspace->injection ? alloc_string(workspace->injection) : NULL);
}

/* A rank on another host may have been given the folder, but not the run's name. */
static bool belongs_to_run(const struct workspace *workspace, const char *name)
{
    const char *run = strstr(name, RUN_NAME_PREFIX);
    return ends_with(name, TRACE_SUFFIX) &&
           !map_find(&workspace->earlier_files, name, strlen(name)) &&
           (!run || starts_with(run + strlen(RUN_NAME_PREFIX), workspace->run_name));
}

int workspace_list_traces(const struct workspace *workspace, struct trace_list *list)
{
    struct dirent **entries;
    int count = scandir(workspace->traces, &entries, NULL, versionsort);
    if (count < 0)
        return errno;
    for (int i = 0; i < count; i++) {
        if (belongs_to_run(workspace, entries[i]->d_name))
            ARRAY_APPEND(&list->paths,
                         alloc_format("%s/%s", workspace->traces, entries[i]->d_name));
        free(entries[i]);
    }
    free((void *)entries);
    return 0;
}

void trace_list_free(struct trace_list *list)
{
    FOR_EACH (path, &list->paths)
        free(*path);
    ARRAY_FREE(&list->paths);
}

void workspace_close(struct workspace *workspace)
{
    remove_temporary_folder(workspace->scratch);
    map_clear(&workspace->earlier_files);
    free(workspace->traces);
    free(workspace->run_name);
    free(workspace->preload);
    free(workspace->injection);
}
