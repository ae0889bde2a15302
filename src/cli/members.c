#include "cli/members.h"

#include "base/text.h"
#include "cli/job.h"
#include "cli/workspace.h"
#include "protocol/link.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    PATIENCE_MS = 1000,
    SPARE_DESCRIPTORS = 64,
    ANYONE_MAY_ADD = 01733
};

void members_listen(struct members *members, const struct ctest_list *tests)
{
    struct sockaddr_un address;
    socklen_t length = gate_address(getpid(), &address);
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener >= 0 &&
        (bind(listener, (struct sockaddr *)&address, length) || listen(listener, SOMAXCONN))) {
        close(listener);
        listener = -1;
    }
    members->listener = listener;
    members->tests = tests;
}

/* The command has started by now, and keeps its own limit. */
static bool can_keep(int file)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    return setrlimit(RLIMIT_NOFILE, &limit) == 0 &&
           (rlim_t)file + SPARE_DESCRIPTORS < limit.rlim_cur;
}

static void let_go(struct member_trace *trace)
{
    if (trace->file >= 0)
        close(trace->file);
    free(trace->path);
}

static void keep_trace(struct members *members, const struct gate_packet *packet, int file)
{
    const char *path = packet->path;
    struct stat status = {0};
    if (file >= 0 ? fstat(file, &status) : stat(path, &status))
        status = (struct stat){0};
    if (file >= 0 && (!S_ISREG(status.st_mode) || !can_keep(file))) {
        close(file);
        file = -1;
    }
    struct member_trace trace = {alloc_string(path), file, status.st_dev, status.st_ino};
    ARRAY_APPEND(&members->traces, trace);
}

static void describe_run(struct members *members, uid_t user, struct text *answer)
{
    if (user != geteuid() && !members->spare_folder &&
        (members->spare_folder = make_temporary_folder("/tmp")))
        chmod(members->spare_folder, ANYONE_MAY_ADD);
    if (user != geteuid() && members->spare_folder) {
        text_format(answer, SPARE_FOLDER_VARIABLE "=%s", members->spare_folder);
        text_add_bytes(answer, "", 1);
    }
    for (char **variable = environ; *variable; variable++)
        if ((starts_with(*variable, "LAUNCHTRACE_") || starts_with(*variable, GATE_VARIABLE "=")) &&
            answer->length + strlen(*variable) < LONGEST_GATE_ANSWER)
            text_add_bytes(answer, *variable, strlen(*variable) + 1);
}

static void name_test(const struct members *members, pid_t process, struct text *answer)
{
    const char *name = ctest_name_of(members->tests, members->command, process);
    if (name && answer->length + sizeof TEST_VARIABLE + strlen(name) < LONGEST_GATE_ANSWER) {
        text_format(answer, TEST_VARIABLE "=%s", name);
        text_add_bytes(answer, "", 1);
    }
}

/* Returns the descriptor that came with the packet, or -1. */
static int receive(int link, struct gate_packet *packet)
{
    union {
        struct cmsghdr head;
        char bytes[CMSG_LEN(sizeof(int))];
    } control = {.bytes = {0}};
    struct iovec data = {packet, sizeof *packet - 1};
    struct msghdr message = {.msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    int file = -1;
    if (poll(&(struct pollfd){link, POLLIN, 0}, 1, PATIENCE_MS) > 0 &&
        recvmsg(link, &message, MSG_CMSG_CLOEXEC) > 0 && control.head.cmsg_type == SCM_RIGHTS)
        memcpy(&file, CMSG_DATA(&control.head), sizeof file);
    return file;
}

static void serve(struct members *members, int link, const struct ucred *peer)
{
    struct gate_packet packet = {0};
    struct text answer = {0};
    int file = receive(link, &packet);
    if (packet.message == GATE_TRACE)
        keep_trace(members, &packet, file);
    else if (file >= 0)
        close(file);
    if (packet.message == GATE_ASK) {
        describe_run(members, peer->uid, &answer);
        name_test(members, peer->pid, &answer);
    }
    members->lost_a_trace |= packet.message == GATE_TRACE_LOST;
    members->asks_for_kill |= packet.message == GATE_KILL_JOB;
    send(link, text_string(&answer), answer.length + 1, MSG_NOSIGNAL | MSG_DONTWAIT);
    text_free(&answer);
}

void members_serve(struct members *members)
{
    for (int link; (link = accept4(members->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;
         close(link)) {
        struct ucred peer;
        if (getsockopt(link, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
            job_has_descendant(peer.pid))
            serve(members, link, &peer);
    }
}

FILE *member_trace_open(const struct member_trace *trace)
{
    if (trace->file < 0)
        return fopen(trace->path, "rbe");
    lseek(trace->file, 0, SEEK_SET);
    return fdopen(fcntl(trace->file, F_DUPFD_CLOEXEC, 0), "rb");
}

void members_close(struct members *members)
{
    if (members->listener >= 0)
        close(members->listener);
    FOR_EACH (trace, &members->traces)
        let_go(trace);
    ARRAY_FREE(&members->traces);
    remove_temporary_folder(members->spare_folder);
    *members = (struct members){.listener = -1};
}
