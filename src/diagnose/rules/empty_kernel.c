/* empty-kernel: the code for an older GPU does nothing. */
#include "diagnose/rules/rules.h"

void rule_empty_kernel(struct diagnosis *diagnosis, const void *event)
{
    const struct empty_kernel_event *empty = event;
    const struct catalog *catalog = &diagnosis->catalog;
    diagnosis->time = empty->launch.time;
    struct finding *finding = raise_finding(diagnosis, FINDING_EMPTY_KERNEL, 0, "%u",
                                            catalog_kernel_of(catalog, &empty->launch));
    if (finding->message)
        return;
    uint32_t architecture = catalog_context_of(catalog, empty->launch.stream)->architecture;
    char *subject = subject_of(catalog, &empty->launch);
    finding->message = alloc_format(
        "%s has parameters but no body, and was compiled for sm_%u, not this GPU's sm_%u", subject,
        empty->compiled_for, architecture);
    free(subject);
    finding_add_launch(finding, &empty->launch, diagnosis->label);
    finding->help =
        alloc_format("is its code inside `#if __CUDA_ARCH__ >= ...`? Then compile with -arch=sm_%u",
                     architecture);
}
