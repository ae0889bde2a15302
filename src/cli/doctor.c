/* launchtrace doctor: what this machine has, and what is in the way. */
#include "cli/commands.h"
#include "cli/event_trial.h"
#include "cli/installation.h"
#include "cuda/cupti_search.h"
#include "cuda/driver.h"
#include "cuda/undocumented/imports.h"
#include "protocol/link.h"
#include "suppress/suppressions.h"
#include "trace/errors.h"

#include <cupti.h>
#include <dlfcn.h>
#include <link.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

enum {
    OLDEST_DRIVER = 12000,
    FIRST_WITH_PARAMETERS = 12040
};

static int problems;

/* `fix` is null where nothing is wrong. */
__attribute__((format(printf, 3, 4))) static void say(const char *topic, const char *fix,
                                                      const char *format, ...)
{
    char finding[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding, sizeof finding, format, arguments);
    va_end(arguments);
    struct text printable = {0};
    text_add_printable(&printable, finding);
    printf("%-8s %-10s %s\n", fix ? "PROBLEM" : "ok", topic, text_string(&printable));
    if (fix)
        printf("%-8s %-10s %s\n", "", "fix:", fix);
    problems += fix != NULL;
    text_free(&printable);
}

static const char *path_of(void *library)
{
    struct link_map *module = NULL;
    return dlinfo(library, RTLD_DI_LINKMAP, (void *)&module) == 0 ? module->l_name : "";
}

static void check_installation(void)
{
    char *folder = library_folder();
    char *tracer = folder ? alloc_format("%s/" TRACER_FILE, folder) : NULL;
    if (!folder)
        say("library", "install launchtrace again, or unpack its whole package",
            INSTALLATION_PROBLEM);
    else if (!dlopen(tracer, RTLD_NOW | RTLD_LOCAL))
        say("library", "install what it lacks, or use the package, which brings its libraries",
            "%s", dlerror());
    else
        say("library", NULL, "%s/libtrace.so, version " LAUNCHTRACE_VERSION, folder);
    free(tracer);
    free(folder);
}

static void check_environment(struct options *options)
{
    struct text mistakes = {0};
    struct suppressions suppressions = {0};
    options_read_environment(options, environ, &mistakes);
    options_check(options, &mistakes);
    suppressions_load(&suppressions, options, &mistakes);
    suppressions_free(&suppressions);
    for (char *line = mistakes.bytes, *end; line && (end = strchr(line, '\n')); line = end + 1)
        say("options", "correct it, or unset the variable", "%.*s",
            (int)(end - line - strlen("launchtrace: ")), line + strlen("launchtrace: "));
    text_free(&mistakes);

    const char *injected = getenv(INJECTION_VARIABLE);
    if (injected && *injected && !strstr(injected, "/" TRACER_FILE))
        say("injection", "unset " INJECTION_VARIABLE ", or leave that tool",
            "the driver loads one tool, and is told to load %s", injected);
    /* Neither that tool nor the tracer should take CUPTI from the check below. */
    unsetenv(INJECTION_VARIABLE);
    if (simulator_is_on())
        say("numba", "unset it", SIMULATOR_REMARK);
}

static bool check_driver(void *library)
{
    if (!library) {
        say("driver", "install the NVIDIA driver; start a container with --gpus all",
            "there is no libcuda.so.1");
        return false;
    }
    unsigned version = driver_version();
    say("driver",
        version < OLDEST_DRIVER ? "update the NVIDIA driver to one for CUDA 12 or later" : NULL,
        "%s, for CUDA %s%s", path_of(library), cuda_version(version).text,
        version < FIRST_WITH_PARAMETERS ? "; showing a kernel's arguments needs 12.4" : "");
    return true;
}

static void describe_device(int device)
{
    char name[256] = "";
    int major = 0, minor = 0;
    driver.cuDeviceGetName(name, sizeof name - 1, device);
    driver.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    driver.cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
    say("gpu", NULL, "%d: %s, sm_%d%d", device, name, major, minor);
}

static bool check_devices(void *library)
{
    CUresult (*initialise)(unsigned) = (CUresult(*)(unsigned))dlsym(library, "cuInit");
    int count = 0, error = initialise ? (int)initialise(0) : CUDA_ERROR_NOT_SUPPORTED;
    if (!error)
        driver.cuDeviceGetCount(&count);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (!count && visible)
        say("gpu", "unset CUDA_VISIBLE_DEVICES, or name a GPU in it",
            "none is usable (%s), and CUDA_VISIBLE_DEVICES is '%s'", error_name(error).text,
            visible);
    else if (!count)
        say("gpu", "check that `nvidia-smi` lists a GPU", "none is usable (%s)",
            error_name(error).text);
    for (int device = 0; device < count; device++)
        describe_device(device);
    return count > 0;
}

static void check_markers(void *library)
{
    bool are_readable = false;
    int error = try_reading_events(library, &are_readable);
    if (error)
        say("markers", NULL, "untested, since a trial launch failed (%s)", error_name(error).text);
    else if (are_readable)
        say("markers", NULL, "events can name the exact launch after a fault");
    else
        say("markers", NULL,
            "this driver's events cannot be read after a fault; marker-method=write names the "
            "exact launch");
}

static void check_fault_record(void *library)
{
    say("faults", NULL,
        import_find(library, "ioctl")
            ? "the driver can be watched for a fault's address; only a fault can prove that"
            : "this driver cannot be watched, so findings will not give a fault's address");
}

static void ignore_callback(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                            const void *details)
{
    (void)data;
    (void)domain;
    (void)id;
    (void)details;
}

/* Returns false if the tracer would go on to the next candidate. */
static bool check_one_cupti(void *library, bool has_gpu)
{
    __typeof__(cuptiSubscribe) *subscribe = (__typeof__(subscribe))dlsym(library, "cuptiSubscribe");
    CUpti_SubscriberHandle handle;
    if (!subscribe)
        return false;
    CUptiResult result = has_gpu ? subscribe(&handle, ignore_callback, NULL) : CUPTI_SUCCESS;
    bool is_older = has_gpu && cupti_major(cupti_version(library)) < driver_version() / 1000;
    if (result == CUPTI_SUCCESS)
        say("cupti", NULL, "%s%s%s; a program's own copy would come first", path_of(library),
            has_gpu ? "" : ", untested without a GPU",
            is_older ? ", which is older than the driver and misses its newest calls" : "");
    else if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
        say("cupti", "run without the other profiler, debugger or sanitizer",
            "another tool holds %s", path_of(library));
    return result == CUPTI_SUCCESS || result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
}

static void check_cupti(const char *chosen, unsigned version, bool has_gpu)
{
    struct cupti_candidates candidates = cupti_candidates(chosen, version);
    bool settled = false;
    FOR_EACH (path, &candidates.paths) {
        void *library = settled ? NULL : dlopen(*path, RTLD_LAZY | RTLD_LOCAL);
        settled = settled || (library && check_one_cupti(library, has_gpu));
    }
    if (!settled && chosen)
        say("cupti", CHOSEN_CUPTI_HELP, "no usable CUPTI was found at %s", chosen);
    else if (!settled && version)
        say("cupti", CUPTI_HELP,
            "no usable CUPTI was found; this driver takes one for CUDA %u or older",
            version / 1000);
    else if (!settled)
        say("cupti", CUPTI_HELP, "no usable CUPTI was found");
    cupti_candidates_free(&candidates);
}

int command_doctor(char **words)
{
    if (words[0]) {
        complain("`doctor` takes no arguments: it reads the LAUNCHTRACE_ variables");
        return STATUS_TROUBLE;
    }
    struct options options = options_defaults(FOR_TRACER);
    check_installation();
    check_environment(&options);
    void *library = driver_bind(DRIVER_LOAD);
    bool has_gpu = check_driver(library) && check_devices(library);
    check_cupti(options.cupti, library ? driver_version() : 0, has_gpu);
    if (has_gpu) {
        check_markers(library);
        check_fault_record(library);
    }
    char *sanitizer = find_sanitizer();
    say("sanitizer", NULL, "%s",
        sanitizer ? sanitizer : "not needed without --locate; compute-sanitizer was not found");
    free(sanitizer);
    printf("%s\n", counted((uint64_t)problems, "problem", "problems").text);
    return problems > 0;
}
