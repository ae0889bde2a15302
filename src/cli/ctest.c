#include "cli/ctest.h"

#include "base/array.h"
#include "base/family.h"
#include "base/text.h"

#include <fcntl.h>
#include <json-c/json.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    DEEPEST_FAMILY = 1000
};

struct strings {
    ARRAY(const char *) list;
};

/* The others only choose among the tests, or would configure, build or submit a second time. */
static void add_options_that_find_tests(struct strings *words, char **options)
{
    static const char *const NAMES[] = {"--test-dir", "--preset", "--build-config", "-C"};
    for (; *options; options++) {
        for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
            if (starts_with(*options, NAMES[i]))
                ARRAY_APPEND(&words->list, *options);
            if (strcmp(*options, NAMES[i]) == 0 && options[1])
                ARRAY_APPEND(&words->list, options[1]);
        }
    }
}

static bool run_into(int file, const struct strings *words)
{
    pid_t child;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, file, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    char *const *command = (char *const *)words->list.items;
    int error = posix_spawnp(&child, command[0], &actions, NULL, command, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (!error)
        waitpid(child, NULL, 0);
    return !error;
}

struct ctest_list ctest_list(char **command)
{
    struct ctest_list list = {0};
    if (strcmp(file_name_of(command[0]), "ctest") != 0)
        return list;
    struct strings words = {0};
    ARRAY_APPEND(&words.list, command[0]);
    add_options_that_find_tests(&words, command + 1);
    ARRAY_APPEND(&words.list, "--show-only=json-v1");
    ARRAY_APPEND(&words.list, NULL);
    int file = memfd_create("tests", MFD_CLOEXEC);
    if (file >= 0 && run_into(file, &words) && lseek(file, 0, SEEK_SET) == 0)
        list.document = json_object_from_fd(file);
    if (file >= 0)
        close(file);
    ARRAY_FREE(&words.list);
    return list;
}

void ctest_list_free(struct ctest_list *list)
{
    json_object_put(list->document);
}

static size_t length_of(json_object *array)
{
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

static const char *string_of(json_object *value)
{
    return value ? json_object_get_string(value) : "";
}

static const char *string_at(json_object *array, size_t index)
{
    return string_of(json_object_array_get_idx(array, index));
}

static bool holds(json_object *array, const char *string)
{
    for (size_t i = 0; i < length_of(array); i++)
        if (strcmp(string_at(array, i), string) == 0)
            return true;
    return false;
}

static json_object *property_of(json_object *test, const char *name)
{
    json_object *properties = json_object_object_get(test, "properties");
    for (size_t i = 0; i < length_of(properties); i++) {
        json_object *property = json_object_array_get_idx(properties, i);
        if (strcmp(string_of(json_object_object_get(property, "name")), name) == 0)
            return json_object_object_get(property, "value");
    }
    return NULL;
}

static json_object *read_strings(pid_t process, const char *name)
{
    json_object *strings = json_object_new_array();
    char *path = alloc_format("/proc/%d/%s", process, name), *string = NULL;
    FILE *file = fopen(path, "re");
    for (size_t capacity = 0; file && getdelim(&string, &capacity, '\0', file) > 0;)
        json_object_array_add(strings, json_object_new_string(string));
    if (file)
        fclose(file);
    free(string);
    free(path);
    return strings;
}

/* An interpreter comes before a script's words, and a launcher such as env drops its own. */
static bool end_alike(json_object *some, json_object *others)
{
    size_t left = length_of(some), right = length_of(others);
    bool are_alike = left && right;
    while (are_alike && left && right)
        are_alike = strcmp(string_at(some, --left), string_at(others, --right)) == 0;
    return are_alike;
}

/* CTest does not say where a relative folder starts from. */
static bool may_be_in_folder_of(json_object *test, pid_t process)
{
    const char *folder = string_of(property_of(test, "WORKING_DIRECTORY"));
    if (*folder != '/')
        return true;
    struct stat wanted, actual;
    char *path = alloc_format("/proc/%d/cwd", process);
    bool is_there = stat(folder, &wanted) == 0 && stat(path, &actual) == 0 &&
                    wanted.st_dev == actual.st_dev && wanted.st_ino == actual.st_ino;
    free(path);
    return is_there;
}

struct candidates {
    ARRAY(json_object *) tests;
};

/* The process has what the test sets, and has nothing that could only come from a rival. */
static bool has_variables_of(json_object *test, const struct candidates *rivals,
                             json_object *actual, json_object *inherited)
{
    json_object *own = property_of(test, "ENVIRONMENT");
    FOR_EACH (rival, &rivals->tests) {
        json_object *set = property_of(*rival, "ENVIRONMENT");
        for (size_t i = 0; i < length_of(set); i++) {
            const char *entry = string_at(set, i);
            if (holds(own, entry) ? !holds(actual, entry)
                                  : holds(actual, entry) && !holds(inherited, entry))
                return false;
        }
    }
    return true;
}

/* Among tests with one command. Null unless exactly one fits. */
static json_object *tell_apart(const struct candidates *alike, pid_t ctest, pid_t process)
{
    struct candidates here = {0};
    FOR_EACH (test, &alike->tests)
        if (may_be_in_folder_of(*test, process))
            ARRAY_APPEND(&here.tests, *test);
    json_object *actual = read_strings(process, "environ"), *found = NULL;
    json_object *inherited = read_strings(ctest, "environ");
    size_t count = 0;
    FOR_EACH (test, &here.tests) {
        if (count < 2 && has_variables_of(*test, &here, actual, inherited)) {
            found = *test;
            count++;
        }
    }
    json_object_put(actual);
    json_object_put(inherited);
    ARRAY_FREE(&here.tests);
    return count == 1 ? found : NULL;
}

/* The process itself or its ancestor; 0 if `parent` is no ancestor. */
static pid_t child_of(pid_t parent, pid_t process)
{
    for (int depth = 0; process > 1 && depth < DEEPEST_FAMILY; depth++) {
        pid_t above = parent_of(process);
        if (above == parent)
            return process;
        process = above;
    }
    return 0;
}

const char *ctest_name_of(const struct ctest_list *list, pid_t ctest, pid_t process)
{
    json_object *tests = json_object_object_get(list->document, "tests");
    pid_t started = length_of(tests) ? child_of(ctest, process) : 0;
    if (!started)
        return NULL;
    json_object *command = read_strings(started, "cmdline");
    struct candidates alike = {0};
    for (size_t i = 0; i < length_of(tests); i++) {
        json_object *test = json_object_array_get_idx(tests, i);
        if (end_alike(json_object_object_get(test, "command"), command))
            ARRAY_APPEND(&alike.tests, test);
    }
    json_object *test =
        alike.tests.count == 1 ? alike.tests.items[0] : tell_apart(&alike, ctest, started);
    ARRAY_FREE(&alike.tests);
    json_object_put(command);
    return json_object_get_string(json_object_object_get(test, "name"));
}
