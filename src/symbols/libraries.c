#include "symbols/libraries.h"

#include "base/text.h"

#include <fnmatch.h>

static const char *const CUDA_MODULES[] = {"*/libcuda.so*",    "*/libcupti.so*",
                                           "*/libcudart*.so*", "*/liblaunchtrace.so",
                                           "*/libtrace.so",    NULL};

static const char *const CUDA_FUNCTIONS[] = {"libcudart_static_*", "__cudart*", "__cudaLaunch*",
                                             "*__device_stub_*", NULL};

static const char *const CUDA_HEADERS[] = {"*/cuda_runtime.h", "*/crt/*.h", "*.cudafe1.stub.c",
                                           NULL};

/* Before glibc 2.34, the files' names hold its version. */
static const char *const C_LIBRARY[] = {"*/libc.so*",       "*/libc-2.*",  "*/libpthread*",
                                        "*/libdl-2.*",      "*/ld-linux*", "*/ld-2.*",
                                        "*/lib[at]san.so*", NULL};

/* Inductor names its files by a hash, in a cache that may lie anywhere. */
#define INDUCTOR_FILE "*/?\?/c???????????????????????????????????????????????????.py"

/* clang-format off */
static const char *const FRAMEWORK_PATHS[] = {
    /* Python, its packages, and the code that they generate */
    "*/site-packages/*", "*/dist-packages/*", "*/lib/python3*", "*/lib64/python3*", "<frozen *",
    "*/libpython3*", "*/bin/python*", "*/bin/pytest", "*/libffi*", "*/torchinductor_*",
    "*/.triton/*", "*/__triton_launcher*", "<eval_with_key>*", "<string>", INDUCTOR_FILE,
    /* NVIDIA's libraries */
    "*/libcublas*", "*/libcudnn*", "*/libcufft*", "*/libcurand*", "*/libcusolver*",
    "*/libcusparse*", "*/libnccl*", "*/libnpp*", "*/libtorch*", "*/libc10*",
    "*/include/cccl/*", "*/include/thrust/*", "*/include/cub/*", "*/include/cuda/*",
    "*/thrust/system/*", "*/thrust/detail/*", "*/cub/device/*", "*/absl/*", "*/libabsl*",
    /* the toolkit's headers for device code */
    "*/targets/*-linux/include/*", "*/nvidia/*/include/*", "*/device_*functions.h*",
    "*/sm_[0-9][0-9]_*.h*", "*/cuda_fp[0-9]*.h*", "*/cuda_bf16.h*", "*/cooperative_groups*.h",
    "*/cooperative_groups/details/*",
    /* the system */
    "*/include/c++/*", "*/libstdc++*", "*/libgomp*", "*/libc.so*", "*/libc-2.*", NULL};

/* For headers that a project has copied, or that were compiled without lines. */
static const char *const LIBRARY_FUNCTIONS[] = {
    "thrust::*", "cub::*", "absl::*", "cuda::std::*", "Kokkos::*", "std::*", "__gnu_cxx::*", NULL};

static const char *const LIBRARY_ENTRIES[] = {
    "cublas[A-Z]*", "cudnn[A-Z]*", "cufft[A-Z]*", "curand[A-Z]*", "cusolver[A-Z]*",
    "cusparse[A-Z]*", "nccl[A-Z]*", NULL};
/* clang-format on */

static const char *const GENERATED_PATHS[] = {"*/torchinductor_*", INDUCTOR_FILE, NULL};
static const char *const OPERATORS[] = {"at::_ops::*::call", NULL};
static const char *const BACKWARD_NODES[] = {"torch::autograd::generated::*::apply",
                                             "torch::autograd::CppNode<*>::apply", NULL};

static const char *const *const GLOBS[GLOB_LISTS] = {[IS_CUDA_MODULE] = CUDA_MODULES,
                                                     [IS_CUDA_FUNCTION] = CUDA_FUNCTIONS,
                                                     [IS_CUDA_HEADER] = CUDA_HEADERS,
                                                     [IS_C_LIBRARY] = C_LIBRARY,
                                                     [IS_FRAMEWORK_PATH] = FRAMEWORK_PATHS,
                                                     [IS_LIBRARY_FUNCTION] = LIBRARY_FUNCTIONS,
                                                     [IS_LIBRARY_ENTRY] = LIBRARY_ENTRIES,
                                                     [IS_GENERATED_PATH] = GENERATED_PATHS,
                                                     [IS_OPERATOR] = OPERATORS,
                                                     [IS_BACKWARD_NODE] = BACKWARD_NODES};

struct glob_results {
    bool is_known[GLOB_LISTS], matches[GLOB_LISTS];
};

/* A checkout's place differs between machines, so any run of whole components will do. */
static bool lies_under(const char *glob, const char *path)
{
    for (const char *tail = path; tail; tail = strchr(tail, '/') ? strchr(tail, '/') + 1 : NULL)
        if (fnmatch(glob, tail, FNM_LEADING_DIR) == 0)
            return true;
    return false;
}

static bool is_named_by_option(const char *option, const char *path)
{
    bool is_named = false;
    char *globs = with_plain_spaces(option), *rest = globs;
    for (char *glob; !is_named && (glob = strsep(&rest, ",:"));) {
        glob += strspn(glob, " ");
        glob += starts_with(glob, "./") ? strlen("./") : 0;
        for (size_t length = strlen(glob); length && strchr(" /", glob[length - 1]);)
            glob[--length] = '\0';
        is_named = *glob && lies_under(glob, path);
    }
    free(globs);
    return is_named;
}

/* Stacks share most of their frames, and trying every glob on each would be a report's main cost.
 */
bool belongs(struct symbols *symbols, enum glob_list list, const char *text)
{
    struct glob_results *results =
        map_insert(&symbols->glob_results, text, strlen(text), sizeof *results);
    if (results->is_known[list] || !*text)
        return results->matches[list];
    for (const char *const *glob = GLOBS[list]; *glob; glob++)
        results->matches[list] |=
            fnmatch(*glob, text, 0) == 0 ||
            (starts_with(*glob, "*/") &&
             fnmatch(*glob + strlen("*/"), text, 0) == 0); /* a relative path */
    if (list == IS_FRAMEWORK_PATH && symbols->library_paths)
        results->matches[list] |= is_named_by_option(symbols->library_paths, text);
    results->is_known[list] = true;
    return results->matches[list];
}
