#include "tracer/model/doubt.h"

#include "tracer/journal/definitions.h"

#include <stdatomic.h>

static _Atomic bool doubted, has_blind_spot, numbers_vary;

bool model_is_doubted(void)
{
    return doubted;
}

void doubt_model(void)
{
    doubted = true;
}

void doubt_model_because(const char *blind_spot)
{
    doubt_model();
    if (!atomic_exchange(&has_blind_spot, true))
        record_text(EVENT_BLIND_SPOT, blind_spot);
}

bool launch_numbers_may_vary(void)
{
    return numbers_vary;
}

void doubt_launch_numbers(void)
{
    if (!numbers_vary)
        numbers_vary = true;
}
