/* no-driver: the program carries kernels that this machine cannot run. */
#include "diagnose/rules/rules.h"

void rule_no_driver(struct diagnosis *diagnosis, const void *event)
{
    const struct no_driver_event *driver = event;
    diagnosis->provisional_failure.provisional = false;
    if (!driver->problem)
        return;
    struct finding *finding = raise_finding(diagnosis, FINDING_NO_DRIVER, 0, "at start");
    if (finding->message)
        return;
    struct text message = {0};
    text_add(&message, "this program's kernels cannot run: ");
    if (driver->problem == DRIVER_TOO_OLD) {
        text_format(&message, "the driver supports CUDA %s",
                    cuda_version(driver->driver_version).text);
        finding->help = alloc_format("update the NVIDIA driver, or build with CUDA %u",
                                     driver->driver_version / 1000);
    } else if (driver->problem == DRIVER_HAS_NO_DEVICE) {
        text_add(&message, "the NVIDIA driver found no GPU that it can use");
        finding->help = alloc_string("check that `nvidia-smi` lists one, which also shows that the "
                                     "driver's kernel module is loaded");
    } else {
        text_add(&message, "there is no NVIDIA driver (libcuda.so.1)");
        finding->help = alloc_string("use a machine with an NVIDIA GPU and its driver; start a "
                                     "container with --gpus all");
    }
    if (driver->program_version)
        text_format(&message, "; the program was built with CUDA %u",
                    driver->program_version / 1000);
    finding->message = text_take(&message);
    if (driver->problem == DRIVER_HAS_NO_DEVICE && driver->visible_devices)
        finding_note(finding, 0, "CUDA_VISIBLE_DEVICES is '%s'",
                     catalog_string(&diagnosis->catalog, driver->visible_devices));
}
