#include "protocol/gate.h"

#include "base/family.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

enum {
    PATIENCE_S = 5,
    MOST_ANCESTORS = 100,
    MOST_VARIABLES = 64
};

static char answer[LONGEST_GATE_ANSWER + 1];
static bool has_handed_over;
static char *variables[MOST_VARIABLES + 1];

char **gate_variables(void)
{
    return variables;
}

const char *gate_variable(const char *name)
{
    size_t length = strlen(name);
    for (char **variable = variables; *variable; variable++)
        if (strncmp(*variable, name, length) == 0 && (*variable)[length] == '=')
            return *variable + length + 1;
    return NULL;
}

const char *gate_run_name(void)
{
    const char *gate = getenv(GATE_VARIABLE), *slash;
    gate = gate ? gate : gate_variable(GATE_VARIABLE);
    return gate && (slash = strrchr(gate, '/')) ? slash + 1 : gate;
}

bool gate_exists(void)
{
    return gate_run_name();
}

/* 0 unless the environment names one on this host. */
static pid_t named_gate(void)
{
    const char *gate = getenv(GATE_VARIABLE);
    char host[HOST_NAME_MAX + 1] = "", *at = NULL;
    gethostname(host, sizeof host - 1);
    long process = gate ? strtol(gate, &at, 10) : 0;
    size_t length = strlen(host);
    return process > 0 && *at == '@' && strncmp(at + 1, host, length) == 0 && at[1 + length] == '/'
               ? (pid_t)process
               : 0;
}

/* Anyone can take the name, so the listener must be that very process. */
static int connect_to(pid_t gate)
{
    struct sockaddr_un address;
    socklen_t length = gate_address(gate, &address);
    struct ucred peer;
    struct timeval patience = {PATIENCE_S, 0};
    int link = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), result;
    if (link < 0)
        return -1;
    setsockopt(link, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    setsockopt(link, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    while ((result = connect(link, (struct sockaddr *)&address, length)) != 0 && errno == EINTR)
        continue;
    if (result == 0 &&
        getsockopt(link, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
        peer.pid == gate)
        return link;
    close(link);
    return -1;
}

static void send_packet(int link, const struct gate_packet *packet)
{
    union {
        struct cmsghdr head;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control = {.bytes = {0}};
    struct iovec data = {(void *)packet, sizeof *packet};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
    int trace = packet->path[0] ? open(packet->path, O_RDONLY | O_CLOEXEC) : -1;
    if (trace >= 0) {
        control.head = (struct cmsghdr){CMSG_LEN(sizeof trace), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(&control.head), &trace, sizeof trace);
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    while (sendmsg(link, &message, MSG_NOSIGNAL) < 0 && errno == EINTR)
        continue;
    if (trace >= 0)
        close(trace);
}

/* Returns whether the process is a gate. */
static bool exchange(pid_t gate, const struct gate_packet *packet)
{
    int link = connect_to(gate);
    if (link < 0)
        return false;
    send_packet(link, packet);
    char ignored;
    bool asks = packet->message == GATE_ASK;
    while (recv(link, asks ? answer : &ignored, asks ? sizeof answer - 1 : 1, 0) < 0 &&
           errno == EINTR)
        continue;
    close(link);
    return true;
}

/* A gate adopts its orphans, so it stays an ancestor. The environment helps where /proc hides
 * other users' processes. Returns whether any was reached. */
static bool send_to_gates(const struct gate_packet *packet, bool nearest_only)
{
    pid_t named = named_gate(), process = getppid();
    bool reached = false;
    for (int i = 0; process > 0 && i < MOST_ANCESTORS; i++, process = parent_of(process)) {
        named = process == named ? 0 : named;
        reached |= exchange(process, packet);
        if (reached && nearest_only)
            return true;
    }
    return (named && exchange(named, packet)) || reached;
}

void gate_ask(void)
{
    send_to_gates(&(struct gate_packet){GATE_ASK}, true);
    size_t count = 0;
    for (char *next = answer; next < answer + sizeof answer && *next && count < MOST_VARIABLES;
         next += strlen(next) + 1)
        variables[count++] = next;
}

void gate_tell(enum gate_message message)
{
    if (named_gate())
        sigqueue(named_gate(), GATE_SIGNAL, (union sigval){.sival_int = (int)message});
    send_to_gates(&(struct gate_packet){message}, message == GATE_KILL_JOB);
}

void gate_hand_over(const char *trace)
{
    struct gate_packet packet = {GATE_TRACE};
    snprintf(packet.path, sizeof packet.path, "%s", trace);
    has_handed_over = send_to_gates(&packet, false);
}

void gate_note_failure(void)
{
    if (!has_handed_over && named_gate())
        sigqueue(named_gate(), GATE_SIGNAL, (union sigval){.sival_int = GATE_FAILING});
}
