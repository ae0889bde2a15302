#include "buffers.h"

/* clang-format off */
#define KERNEL(name, body)                                                                         \
    ".visible .entry " name "(.param .u64 pointer, .param .u32 number) {\n"                        \
    "    .reg .u64 %at, %index; .reg .u32 %n; .reg .pred %p;\n"                                    \
    "    ld.param.u64 %at, [pointer]; ld.param.s32 %index, [number];\n" body " ret;\n}\n"
#define CHASE "ld.global.u64 %at, [%at];"
#define POKE "add.u64 %at, %at, %index; st.volatile.global.u8 [%at], 0;"
#define PEEK "add.u64 %at, %at, %index; ld.volatile.global.u8 %n, [%at];"
#define FILL                                                                                       \
    "again: setp.le.s64 %p, %index, 0; @%p ret; st.global.f32 [%at], 1.0;"                         \
    "add.u64 %at, %at, 4; sub.u64 %index, %index, 1; bra again;"

static const char PTX[] = ".version 7.0\n.target sm_75\n.address_size 64\n"
    KERNEL("_Z5pokesPci", POKE) KERNEL("_Z12chases_pokesPKPci", CHASE POKE)
    KERNEL("_Z5peeksPKci", PEEK) KERNEL("_Z12chases_peeksPKPci", CHASE PEEK)
    KERNEL("_Z14peeks_volatilePVKci", PEEK) KERNEL("_Z5fillsPfi", FILL);
/* clang-format on */

static CUfunction function_named(const char *kernel)
{
    static _Thread_local CUmodule module, of_place;
    if (of_place != here->module)
        TRY(cuModuleLoadData(&module, PTX));
    of_place = here->module;
    char mangled[64];
    snprintf(mangled, sizeof mangled, "_Z%zu%sP", strlen(kernel), kernel);
    const char *start = strstr(PTX, mangled);
    snprintf(mangled, sizeof mangled, "%.*s", (int)strcspn(start, "("), start);
    CUfunction function = NULL;
    TRY(cuModuleGetFunction(&function, module, mangled));
    return function;
}

void launch_on(CUstream stream, const char *kernel, CUdeviceptr buffer, int number)
{
    TRY(cuLaunchKernel(function_named(kernel), 1, 1, 1, 1, 1, 1, 0, stream,
                       (void *[]){&buffer, &number}, NULL));
}

CUdeviceptr new_buffer(const char *kind, size_t size)
{
    CUdeviceptr buffer = 0;
    CUmemoryPool pool = NULL;
    if (strcmp(kind, "pitched") == 0)
        TRY(cuMemAllocPitch(&buffer, &(size_t){0}, 500, size / 512, 4));
    else if (strcmp(kind, "pool") == 0)
        TRY(cuMemAllocAsync(&buffer, size, a));
    else if (strcmp(kind, "named-pool") == 0 && !TRY(cuDeviceGetDefaultMemPool(&pool, 0)))
        TRY(cuMemAllocFromPoolAsync(&buffer, size, pool, a));
    else if (strcmp(kind, "managed") == 0)
        TRY(cuMemAllocManaged(&buffer, size, CU_MEM_ATTACH_GLOBAL));
    else if (strcmp(kind, "pinned") == 0)
        TRY(cuMemHostAlloc((void **)&buffer, size, 0));
    else
        TRY(cuMemAlloc(&buffer, size));
    return buffer;
}

void free_buffer(const char *kind, CUdeviceptr buffer)
{
    TRY(strstr(kind, "pool")          ? cuMemFreeAsync(buffer, a)
        : strcmp(kind, "pinned") == 0 ? cuMemFreeHost((void *)buffer)
                                      : cuMemFree(buffer));
}
