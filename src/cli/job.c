#include "cli/job.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/family.h"
#include "cli/commands.h"
#include "protocol/link.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    CANNOT_EXECUTE = 126,
    NOT_FOUND = 127,
    BY_SIGNAL = 128,
    DEEPEST_FAMILY = 1000,
    TICK_MS = 20
};

#define LINGERING_NS UINT64_C(2000000000)

static const int FORWARDED[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};

static sigset_t handled, inherited_mask;
static struct sigaction inherited_child_action;

static void take_over_signals(void)
{
    if (sigismember(&handled, SIGCHLD))
        return;
    for (size_t i = 0; i < COUNT_OF(FORWARDED); i++)
        sigaddset(&handled, FORWARDED[i]);
    sigaddset(&handled, SIGCHLD);
    sigaddset(&handled, GATE_SIGNAL);
    sigset_t blocked = handled;
    sigaddset(&blocked, SIGPIPE); /* a closed stderr must not cost the exit status */
    sigprocmask(SIG_BLOCK, &blocked, &inherited_mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inherited_child_action);
    /* Orphans then come here, where they can be waited for. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

static _Noreturn void become_command(const struct job *job, int error_pipe)
{
    sigaction(SIGCHLD, &inherited_child_action, NULL);
    sigprocmask(SIG_SETMASK, &inherited_mask, NULL);
    int nowhere = job->is_quiet ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;
    for (int standard = 0; nowhere >= 0 && standard <= STDERR_FILENO; standard++)
        dup2(nowhere, standard);
    execvp(job->command[0], job->command);
    int error = errno;
    _exit(write(error_pipe, &error, sizeof error) < 0 ? CANNOT_EXECUTE : NOT_FOUND);
}

/* Returns 0, with the job's status set, if the command cannot start. */
static pid_t start(struct job *job)
{
    int ends[2] = {-1, -1};
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    int error = child < 0 ? errno : 0;
    if (child == 0)
        become_command(job, ends[1]);
    close(ends[1]);
    if (child > 0 && read(ends[0], &error, sizeof error) > 0)
        waitpid(child, NULL, 0);
    close(ends[0]);
    if (!error)
        return child;
    complain("cannot run %s: %s", job->command[0], strerror(error));
    job->could_not_start = true;
    job->status = error == ENOENT ? NOT_FOUND : CANNOT_EXECUTE;
    return 0;
}

bool job_has_descendant(pid_t process)
{
    for (int depth = 0; process > 1 && depth < DEEPEST_FAMILY; depth++)
        if ((process = parent_of(process)) == getpid())
            return true;
    return false;
}

void job_visit_descendants(void (*visit)(pid_t process, void *data), void *data)
{
    DIR *processes = opendir("/proc");
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t process = (pid_t)strtol(entry->d_name, NULL, 10);
        if (job_has_descendant(process))
            visit(process, data);
    }
    if (processes)
        closedir(processes);
}

static void send_signal(pid_t process, void *number)
{
    kill(process, *(int *)number);
}

static void signal_descendants(int number)
{
    job_visit_descendants(send_signal, &number);
}

static bool asks_to_end(int number)
{
    struct sigaction action;
    return (number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM) &&
           sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN;
}

static void handle_signal(struct job *job, pid_t command, const siginfo_t *signal)
{
    int number = signal->si_signo;
    if (number == GATE_SIGNAL) {
        int message = signal->si_code == SI_QUEUE ? signal->si_value.sival_int : 0;
        job->lost_a_trace |= message == GATE_TRACE_LOST;
        job->told_of_failure |= message == GATE_FAILING;
        job->killed_for_hang |= message == GATE_KILL_JOB;
    } else if (number != SIGCHLD) {
        if (asks_to_end(number))
            job->interruption = number;
        /* The terminal's keys have already reached the whole foreground group. */
        bool is_from_keyboard =
            signal->si_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
        if (command && !is_from_keyboard)
            kill(command, number);
        else if (!command)
            signal_descendants(number);
    }
}

static uint64_t now(void)
{
    return clock_now(CLOCK_MONOTONIC);
}

/* Sets *command to 0 once it has ended. Returns false when no descendant is left. */
static bool reap(struct job *job, pid_t *command)
{
    int status;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) != 0;) {
        if (ended < 0)
            return false;
        if (ended != *command)
            continue;
        *command = 0;
        job->fatal_signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
        job->status = job->fatal_signal ? BY_SIGNAL + job->fatal_signal : WEXITSTATUS(status);
        if (job->interruption)
            signal_descendants(job->interruption);
    }
    return true;
}

/* Without a descriptor for signals, it looks for them at every tick. */
static void wait_for_news(struct job *job, int signals, bool is_timing)
{
    struct pollfd sources[] = {{signals, POLLIN, 0},
                               {job->members ? job->members->listener : -1, POLLIN, 0}};
    poll(sources, COUNT_OF(sources), is_timing || signals < 0 ? TICK_MS : -1);
    if (job->members && sources[1].revents) {
        members_serve(job->members);
        job->lost_a_trace |= job->members->lost_a_trace;
        job->killed_for_hang |= job->members->asks_for_kill;
    }
}

void job_run(struct job *job)
{
    take_over_signals();
    pid_t command = start(job);
    if (job->members)
        job->members->command = command;
    uint64_t command_seen = now(), uninterrupted = now();
    bool told_of_lingering = false;
    siginfo_t signal;
    int signals = signalfd(-1, &handled, SFD_CLOEXEC);
    while (reap(job, &command) && (command || now() - command_seen < job->patience)) {
        bool is_timing = !command || job->has_served || job->interruption || job->killed_for_hang;
        wait_for_news(job, signals, is_timing);
        if (sigtimedwait(&handled, &signal, &(struct timespec){0}) > 0) {
            uninterrupted = job->interruption ? uninterrupted : now();
            handle_signal(job, command, &signal);
        }
        command_seen = command ? now() : command_seen;
        if (job->killed_for_hang || (job->has_served && job->has_served(job->data)))
            signal_descendants(SIGKILL);
        if (job->interruption && !told_of_lingering && job->lingers &&
            now() - uninterrupted > LINGERING_NS) {
            told_of_lingering = true;
            job->lingers(job->data);
        }
    }
    close(signals);
    while (sigtimedwait(&handled, &signal, &(struct timespec){0}) > 0)
        handle_signal(job, 0, &signal);
    if (job->killed_for_hang)
        signal_descendants(SIGKILL);
}

void die_by_signal(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
}
