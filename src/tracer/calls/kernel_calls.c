/* The calls that load, find, change and unload kernels. */
#include "base/peek.h"
#include "trace/errors.h"
#include "tracer/calls/handlers.h"
#include "tracer/model/code.h"
#include "tracer/model/threads.h"

static void after_looking_up(struct thread *thread, const struct cuda_call *call)
{
    if (error_is_missing_image(call->error)) {
        free(thread->missing_kernel);
        thread->missing_kernel = peek_name(call->details.name);
    }
}

static void around_loading(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    if (call->has_returned)
        code_load_ends(call->details.handle);
    else
        code_load_begins();
}

static void around_unloading(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    (void)call;
    kernels_forget_handles();
}

static void after_storing_shape(struct thread *thread, const struct cuda_call *call)
{
    (void)thread;
    if (call->succeeded)
        kernel_store_shape(&call->details);
}

const struct handlers LOOK_UP_KERNEL = {.exit = after_looking_up};
const struct handlers LOAD_CODE = {around_loading, around_loading};
const struct handlers UNLOAD_CODE = {around_unloading, around_unloading};
const struct handlers STORE_SHAPE = {.exit = after_storing_shape};
