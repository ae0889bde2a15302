#include "shim/gate.h"

#include "base/text.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool gate_exists(void)
{
    return getenv(GATE_VARIABLE);
}

const char *gate_run_name(void)
{
    const char *gate = getenv(GATE_VARIABLE);
    return gate ? file_name_of(gate) : NULL;
}

void gate_tell(enum gate_message message)
{
    const char *gate = getenv(GATE_VARIABLE);
    char host[HOST_NAME_MAX + 1] = "", *at = NULL;
    gethostname(host, sizeof host - 1);
    long process = gate ? strtol(gate, &at, 10) : 0;
    if (process > 0 && *at == '@' && starts_with(at + 1, host) && at[1 + strlen(host)] == '/')
        sigqueue((pid_t)process, GATE_SIGNAL, (union sigval){.sival_int = (int)message});
}
