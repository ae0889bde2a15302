#include "trace/errors.h"

#include "base/array.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

static const struct known_error {
    int code;
    enum error_class class;
    const char *name;
    const char *deed;
} KNOWN_ERRORS[] = {
    {0, ERROR_PLAIN, "cudaSuccess", NULL},
    {1, ERROR_PLAIN, "cudaErrorInvalidValue", NULL},
    {2, ERROR_PLAIN, "cudaErrorMemoryAllocation", NULL},
    {3, ERROR_PLAIN, "cudaErrorInitializationError", NULL},
    {4, ERROR_PLAIN, "cudaErrorCudartUnloading", NULL},
    {9, ERROR_PLAIN, "cudaErrorInvalidConfiguration", NULL},
    {12, ERROR_PLAIN, "cudaErrorInvalidPitchValue", NULL},
    {13, ERROR_PLAIN, "cudaErrorInvalidSymbol", NULL},
    {17, ERROR_PLAIN, "cudaErrorInvalidDevicePointer", NULL},
    {21, ERROR_PLAIN, "cudaErrorInvalidMemcpyDirection", NULL},
    {35, ERROR_PLAIN, "cudaErrorInsufficientDriver", NULL},
    {46, ERROR_PLAIN, "cudaErrorDevicesUnavailable", NULL},
    {52, ERROR_PLAIN, "cudaErrorMissingConfiguration", NULL},
    {98, ERROR_PLAIN, "cudaErrorInvalidDeviceFunction", NULL},
    {100, ERROR_PLAIN, "cudaErrorNoDevice", NULL},
    {101, ERROR_PLAIN, "cudaErrorInvalidDevice", NULL},
    {200, ERROR_PLAIN, "cudaErrorInvalidKernelImage", NULL},
    {201, ERROR_PLAIN, "cudaErrorDeviceUninitialized", NULL},
    {209, ERROR_PLAIN, "cudaErrorNoKernelImageForDevice", NULL},
    {214, ERROR_EXTERNAL_FAULT, "cudaErrorECCUncorrectable",
     "the GPU had an uncorrectable memory error"},
    {215, ERROR_PLAIN, "cudaErrorUnsupportedLimit", NULL},
    {218, ERROR_PLAIN, "cudaErrorInvalidPtx", NULL},
    {220, ERROR_EXTERNAL_FAULT, "cudaErrorNvlinkUncorrectable",
     "the GPU had an uncorrectable NVLink error"},
    {221, ERROR_PLAIN, "cudaErrorJitCompilerNotFound", NULL},
    {222, ERROR_PLAIN, "cudaErrorUnsupportedPtxVersion", NULL},
    {223, ERROR_PLAIN, "cudaErrorJitCompilationDisabled", NULL},
    {224, ERROR_PLAIN, "cudaErrorUnsupportedExecAffinity", NULL},
    {226, ERROR_EXTERNAL_FAULT, "cudaErrorContained",
     "the GPU contained a hardware or peer-access exception"},
    {300, ERROR_PLAIN, "cudaErrorInvalidSource", NULL},
    {301, ERROR_PLAIN, "cudaErrorFileNotFound", NULL},
    {302, ERROR_PLAIN, "cudaErrorSharedObjectSymbolNotFound", NULL},
    {303, ERROR_PLAIN, "cudaErrorSharedObjectInitFailed", NULL},
    {304, ERROR_PLAIN, "cudaErrorOperatingSystem", NULL},
    {400, ERROR_PLAIN, "cudaErrorInvalidResourceHandle", NULL},
    {401, ERROR_PLAIN, "cudaErrorIllegalState", NULL},
    {500, ERROR_PLAIN, "cudaErrorSymbolNotFound", NULL},
    {600, ERROR_PLAIN, "cudaErrorNotReady", NULL},
    {700, ERROR_KERNEL_FAULT, "cudaErrorIllegalAddress", "accessed an illegal address"},
    {701, ERROR_PLAIN, "cudaErrorLaunchOutOfResources", NULL},
    {702, ERROR_KERNEL_FAULT, "cudaErrorLaunchTimeout",
     "ran past the display watchdog's time limit"},
    {704, ERROR_PLAIN, "cudaErrorPeerAccessAlreadyEnabled", NULL},
    {705, ERROR_PLAIN, "cudaErrorPeerAccessNotEnabled", NULL},
    {708, ERROR_PLAIN, "cudaErrorSetOnActiveProcess", NULL},
    {709, ERROR_PLAIN, "cudaErrorContextIsDestroyed", NULL},
    {710, ERROR_KERNEL_FAULT, "cudaErrorAssert", "failed a device assert"},
    {712, ERROR_PLAIN, "cudaErrorHostMemoryAlreadyRegistered", NULL},
    {713, ERROR_PLAIN, "cudaErrorHostMemoryNotRegistered", NULL},
    {714, ERROR_KERNEL_FAULT, "cudaErrorHardwareStackError",
     "overflowed or corrupted its call stack"},
    {715, ERROR_KERNEL_FAULT, "cudaErrorIllegalInstruction", "executed an illegal instruction"},
    {716, ERROR_KERNEL_FAULT, "cudaErrorMisalignedAddress", "accessed a misaligned address"},
    {717, ERROR_KERNEL_FAULT, "cudaErrorInvalidAddressSpace",
     "used an address in the wrong memory space"},
    {718, ERROR_KERNEL_FAULT, "cudaErrorInvalidPc", "jumped to an invalid address"},
    {719, ERROR_KERNEL_FAULT, "cudaErrorLaunchFailure",
     "trapped, or hit an exception that CUDA does not specify"},
    {720, ERROR_PLAIN, "cudaErrorCooperativeLaunchTooLarge", NULL},
    {721, ERROR_KERNEL_FAULT, "cudaErrorTensorMemoryLeak",
     "ended without freeing its tensor memory"},
    {800, ERROR_PLAIN, "cudaErrorNotPermitted", NULL},
    {801, ERROR_PLAIN, "cudaErrorNotSupported", NULL},
    {802, ERROR_PLAIN, "cudaErrorSystemNotReady", NULL},
    {803, ERROR_PLAIN, "cudaErrorSystemDriverMismatch", NULL},
    {804, ERROR_PLAIN, "cudaErrorCompatNotSupportedOnDevice", NULL},
    {810, ERROR_EXTERNAL_FAULT, "cudaErrorMpsClientTerminated", "the MPS server ended this client"},
    {900, ERROR_PLAIN, "cudaErrorStreamCaptureUnsupported", NULL},
    {901, ERROR_PLAIN, "cudaErrorStreamCaptureInvalidated", NULL},
    {902, ERROR_PLAIN, "cudaErrorStreamCaptureMerge", NULL},
    {903, ERROR_PLAIN, "cudaErrorStreamCaptureUnmatched", NULL},
    {904, ERROR_PLAIN, "cudaErrorStreamCaptureUnjoined", NULL},
    {905, ERROR_PLAIN, "cudaErrorStreamCaptureIsolation", NULL},
    {906, ERROR_PLAIN, "cudaErrorStreamCaptureImplicit", NULL},
    {907, ERROR_PLAIN, "cudaErrorCapturedEvent", NULL},
    {908, ERROR_PLAIN, "cudaErrorStreamCaptureWrongThread", NULL},
    {910, ERROR_PLAIN, "cudaErrorGraphExecUpdateFailure", NULL},
    {911, ERROR_EXTERNAL_FAULT, "cudaErrorExternalDevice", "an external device reported an error"},
    {912, ERROR_PLAIN, "cudaErrorInvalidClusterSize", NULL},
    {999, ERROR_PLAIN, "cudaErrorUnknown", NULL},
};

static const struct known_error *find(int code)
{
    for (size_t i = 0; i < COUNT_OF(KNOWN_ERRORS); i++)
        if (KNOWN_ERRORS[i].code == code)
            return &KNOWN_ERRORS[i];
    return NULL;
}

struct phrase error_name(int code)
{
    const struct known_error *known = find(code);
    struct phrase name;
    if (known)
        snprintf(name.text, sizeof name.text, "%s", known->name);
    else
        snprintf(name.text, sizeof name.text, "%d", code);
    return name;
}

bool error_name_can_match(const char *glob)
{
    for (size_t i = 0; i < COUNT_OF(KNOWN_ERRORS); i++)
        if (fnmatch(glob, KNOWN_ERRORS[i].name, FNM_CASEFOLD) == 0)
            return true;
    return !glob[strspn(glob, "0123456789*?[]-")];
}

enum error_class error_class(int code)
{
    const struct known_error *known = find(code);
    return known ? known->class : ERROR_PLAIN;
}

const char *error_deed(int code)
{
    const struct known_error *known = find(code);
    return known && known->deed ? known->deed : "failed";
}
