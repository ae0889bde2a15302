#include "tracer/model/doubt.h"

static _Atomic bool doubted;

bool model_is_doubted(void)
{
    return doubted;
}

void doubt_model(void)
{
    doubted = true;
}
