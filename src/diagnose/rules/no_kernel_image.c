/* no-kernel-image: the binary has no code that this GPU and driver can use. */
#include "diagnose/rules/rules.h"

static char *help_for(uint32_t architecture)
{
    enum {
        OLDEST_IN_CUDA_12 = 50,
        OLDEST_IN_CUDA_13 = 75
    };
    if (!architecture)
        return alloc_string("compile with -arch=native");
    struct text help = {0};
    if (architecture < OLDEST_IN_CUDA_13) {
        int last = architecture < OLDEST_IN_CUDA_12 ? 11 : 12;
        text_format(&help, "CUDA %d and later cannot build for this GPU; with CUDA %d, ", last + 1,
                    last);
    }
    text_format(&help, "compile with -arch=sm_%u (in CMake, -DCMAKE_CUDA_ARCHITECTURES=%u)",
                architecture, architecture);
    return text_take(&help);
}

static void describe(const struct catalog *catalog, struct finding *finding,
                     const struct refusal_event *refusal)
{
    const struct context_event *gpu = catalog_context_of(catalog, refusal->launch.stream);
    const char *binary =
        file_name_of(catalog_string(catalog, catalog_module(catalog, refusal->binary)->path));
    char *subject = subject_of(catalog, &refusal->launch);
    struct text message = {0};
    text_format(&message, "%s never ran: %s has no code for this GPU", subject,
                *binary ? binary : "the program");
    free(subject);
    if (gpu->architecture)
        text_format(&message, " (%s, sm_%u)", catalog_string(catalog, gpu->name),
                    gpu->architecture);
    if (refusal->error == ERROR_PTX_TOO_NEW)
        text_add(&message, ", and its PTX is newer than the driver");
    if (refusal->error == ERROR_PTX_TOO_NEW && gpu->driver_version)
        text_format(&message, ", which supports CUDA %s", cuda_version(gpu->driver_version).text);
    finding->message = text_take(&message);
    finding->help = help_for(gpu->architecture);
}

void rule_no_kernel_image(struct diagnosis *diagnosis, const void *event)
{
    const struct refusal_event *refusal = event;
    if (!error_is_missing_image(refusal->error))
        return;
    const struct catalog *catalog = &diagnosis->catalog;
    struct finding *finding =
        raise_finding(diagnosis, FINDING_NO_KERNEL_IMAGE, refusal->error, "%u %u", refusal->binary,
                      catalog_context_of(catalog, refusal->launch.stream)->architecture);
    if (!finding->message) {
        describe(catalog, finding, refusal);
        finding_add_launch(finding, &refusal->launch, diagnosis->label);
    }
    expect_error_read(diagnosis, refusal, finding);
}
