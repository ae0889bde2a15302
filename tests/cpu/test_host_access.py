"""Host code that touches device memory, and the SIGSEGVs that are none of our business."""

import shutil
import signal

import pytest
from support.emulation import is_for_arm
from support.product import place
from support.scenes import words_of

pytestmark = pytest.mark.usefixtures("unsanitized")

PROGRAM = """#include <setjmp.h>
static sigjmp_buf recovery;
static volatile int *volatile cells;
static void say(const char *text) { puts(text); fflush(stdout); }
static void exits(int number) { say("handled"); _exit(9); }
static void raises(int number) { say("handled"); signal(number, SIG_DFL); raise(number); }
static void returns(int number) { say("handled"); }
static void recovers(int number, siginfo_t *signal, void *registers) {
    say(signal->si_addr == cells + 2 ? "there" : "elsewhere"); siglongjmp(recovery, 1);
}
static void *touch(void *unused) { return (void *)(long)cells[2]; }
int main(void) {
    %s;
    cells = allocate(256);
    launch("healthy", 1, 1, 0); synchronise();
    %s;
}"""
READS, ALLOCATES = 11, 14
RECOVERS = (
    "sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = recovers, .sa_flags = SA_SIGINFO}, 0)"
)
ONCE = "sigaction(SIGSEGV, &(struct sigaction){.sa_handler = returns, .sa_flags = SA_RESETHAND}, 0)"


@pytest.fixture
def run(product, build_host):
    def trace(deed, before=""):
        host = build_host(PROGRAM % (before, deed))
        traced, native = product.traced(host), product.native(host)
        assert (traced.status, traced.stdout) == (native.status, native.stdout), traced.stderr
        return traced

    return trace


@pytest.mark.parametrize(
    ("deed", "kind", "line"), [("touch(0)", "read", READS), ("cells[2] = 1", "write", 16)]
)
def test_the_line_and_the_allocation(product, run, deed, kind, line):
    kind = None if is_for_arm(str(product.command)) else kind
    traced = run(deed)
    finding = traced.finding
    assert (traced.status, finding["kind"]) == (-signal.SIGSEGV, "host-access")
    assert (finding["access"]["kind"], finding["access"]["granularity_bytes"]) == (kind, 1)
    assert place(finding["noticed"]["stack"]) == ("host.c", line)
    assert place(finding["notes"][0]["stack"]) == ("host.c", ALLOCATES)
    assert "8 bytes into 256 bytes" in traced.stderr


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("handler", ["signal(SIGSEGV, exits)", "signal(SIGSEGV, raises)", ONCE])
def test_the_program_s_handler_still_runs(run, handler, when):
    traced = run("touch(0)", handler) if when == "before" else run(f"{handler}; touch(0)")
    assert (traced.stdout, traced.kinds) == ("handled\n", ["host-access"])
    assert traced.finding["count"] == 1
    assert traced.finding["severity"] == ("warning" if "exits" in handler else "error")


def test_a_program_that_recovers_has_no_finding(run):
    traced = run("for (int i = 0; i < 50; i++) if (!sigsetjmp(recovery, 1)) touch(0)", RECOVERS)
    assert (traced.status, traced.stdout, traced.findings) == (0, "there\n" * 50, [])


@pytest.mark.parametrize("ending", ["_exit(0)", "return 1"])
def test_nor_has_one_that_waits_again_however_it_ends(run, ending):
    traced = run(f"if (!sigsetjmp(recovery, 1)) touch(0); synchronise(); {ending}", RECOVERS)
    assert traced.findings == []


def test_a_handler_that_bypasses_the_preload_and_chains_runs_once(run):
    traced = run(
        """static struct sigaction old, asked;
        void chains(int number, siginfo_t *signal, void *registers) {
            static int depth; say("chained"); if (++depth > 3) _exit(77);
            old.sa_sigaction(number, signal, registers);
        }
        __typeof__(sigaction) *raw = dlsym(dlopen("libc.so.6", RTLD_NOW), "sigaction");
        raw(SIGSEGV, &(struct sigaction){.sa_sigaction = chains, .sa_flags = SA_SIGINFO}, &old);
        sigaction(SIGSEGV, NULL, &asked); cells = NULL; touch(0)""",
        "signal(SIGSEGV, exits)",
    )
    assert traced.stdout == "chained\nhandled\n"


LAYERS = {
    "signal calls sigaction": """sighandler_t signal(int number, sighandler_t handler) {
        struct sigaction old; sigaction(number, &(struct sigaction){.sa_handler = handler}, &old);
        return old.sa_handler;
    }""",
    "sigaction calls itself": """
    int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
        __typeof__(sigaction) *first = dlsym(RTLD_DEFAULT, "sigaction");
        if (action && old) first(number, NULL, old);
        __typeof__(sigaction) *next = dlsym(RTLD_NEXT, "sigaction");
        return next(number, action, action ? NULL : old);
    }""",
}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_library_that_wraps_the_signal_calls_may_call_them(product, build_host, layer):
    """ThreadSanitizer does."""
    library = build_host(LAYERS[layer], "layer.c", "-shared", "-fPIC")
    deed = """struct sigaction old; signal(SIGSEGV, returns);
        sigaction(SIGSEGV, &(struct sigaction){.sa_handler = exits}, &old);
        printf("%d %d ", old.sa_handler == returns, signal(SIGSEGV, raises) == exits); touch(0)"""
    host = build_host(PROGRAM % ("", deed), "host.c", "-Wl,--no-as-needed", library)
    traced = product.traced("timeout", "-s", "KILL", 10, host)
    assert (traced.stdout, traced.kinds) == ("1 1 handled\n", ["host-access"]), traced.stderr


@pytest.mark.parametrize(
    "deed",
    [
        "cells = NULL; touch(0)",
        "cells += 1 << 20; touch(0)",
        "raise(SIGSEGV)",
        "kill(getpid(), SIGSEGV); sleep(5)",
        "signal(SIGSEGV, SIG_IGN); raise(SIGSEGV)",
        "int status; if (!fork()) return !touch(0); wait(&status); return WTERMSIG(status)",
    ],
)
def test_other_crashes_are_left_alone(run, deed):
    assert "host-access" not in run(deed).kinds


def test_the_program_is_told_of_its_own_action(run):
    asks = """struct sigaction old; sigaction(SIGSEGV, NULL, &old);
        printf("%d %x ", old.sa_handler == SIG_DFL, old.sa_flags & (SA_SIGINFO | SA_RESETHAND));
        printf("%d ", signal(SIGSEGV, exits) == SIG_DFL);
        printf("%d", signal(SIGSEGV, SIG_DFL) == exits)"""
    assert run(asks).stdout == "1 0 1 1"


def test_threads_that_crash_together_give_one_finding(run):
    traced = run(
        "pthread_t t; for (int i = 0; i < 8; i++) pthread_create(&t, 0, touch, 0); sleep(9)"
    )
    assert (traced.status, traced.kinds) == (-signal.SIGSEGV, ["host-access"])


def test_a_handler_on_another_stack_still_sees_an_overflow(run):
    before = """static char spare[1 << 16]; sigaltstack(&(stack_t){spare, 0, sizeof spare}, 0);
        sigaction(SIGSEGV, &(struct sigaction){.sa_handler = exits, .sa_flags = SA_ONSTACK}, 0)"""
    traced = run("for (;;) *(volatile char *)alloca(4000) = 0", before)
    assert (traced.status, traced.stdout, traced.findings) == (9, "handled\n", [])


@pytest.mark.skipif(not shutil.which("gdb"), reason="needs gdb")
def test_the_fatal_signal_comes_from_the_program_s_own_instruction(product, build_host):
    """That is what a core dump holds."""
    host = build_host(PROGRAM % ("", "touch(0)"), "host.c", "-O0")
    words = [f"set environment LD_PRELOAD={product.preload}", "set startup-with-shell off", "run"]
    words += ["continue", "frame", "print $_siginfo.si_code > 0"]
    shown = product.native("gdb", "-batch", *(f"-ex={word}" for word in words), host)
    assert "#0 " in shown.stdout, shown.stderr
    assert " touch (" in shown.stdout.partition("#0")[2].splitlines()[0]
    assert "$1 = 1" in shown.stdout
    assert "error[host-access]" in shown.stderr


def test_the_gate_fails_with_the_finding(product, build_host):
    gated = product.gated(build_host(PROGRAM % ("", "touch(0)")))
    assert (gated.status != 0, gated.stderr.count("error[host-access]")) == (True, 1)
    assert "cudaMemcpy" in words_of(gated.finding)
