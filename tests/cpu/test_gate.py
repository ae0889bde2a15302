"""launchtrace run"""

import os
import pty
import shutil
import signal
import subprocess
import time

import pytest


@pytest.mark.parametrize(
    ("options", "script", "status", "words"),
    [
        ([], "$0 launch a", 0, "1 launch, 0 syncs, 0 errors"),
        ([], "$0 launch faulty; echo child $?", 1, "error[kernel-fault]"),
        ([], "$0 launch faulty 2> /dev/null", 1, "launch #1: faulty"),
        ([], "$0 launch faulty end 3", 3, "error[kernel-fault]"),
        ([], "exec $0 launch a sync end segfault", 139, "#1 a"),
        (["--error-exitcode", 9], "$0 launch faulty", 9, "1 error"),
        ([], "$0 launch printer", 0, "1 warning"),
        (["--fail-on=warning"], "$0 launch printer", 1, "1 warning"),
        (["--process", 1], "$0 launch faulty", 1, "1 error"),
        ([], "true", 1, "no kernel launch was traced"),
        ([], "STANDIN=no-device $0 launch a", 1, "warning[no-driver]"),
        (["--allow-no-launches"], "true", 0, "0 errors"),
        ([], "$0 launch a; STANDIN=cupti-taken $0 launch a", 1, "error[not-traced]"),
        ([], "$0 launch a sync end _exit", 0, "0 errors"),
        ([], "$0 launch a sleep 300 end _exit", 0, "0 errors"),
        ([], "$0 launch spinner,9000 end _exit", 1, "1 launch in flight"),
        ([], "$0 launch a; $0 sleep 300 launch faulty &", 1, "error[kernel-fault]"),
        (["--exit-wait-s", 0.5], "$0 launch a sync sleep 3000 >&- 2>&- &", 1, "still running"),
        ([], "$0 launch a; env -u LD_PRELOAD $0 launch faulty", 1, "error[kernel-fault]"),
    ],
)
def test_status(product, app, options, script, status, words):
    gated = product.cli("run", *options, "--", "sh", "-c", script, app)
    assert gated.status == status, gated.stderr
    assert words in gated.stderr
    assert gated.stderr.count(" syncs, ") + gated.stderr.count(" sync, ") == 1
    assert "child 1" not in gated.stdout


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["run", "--marker", "off", "true"], 2, "did you mean --markers?"),
        (["run", "--log=loud", "true"], 2, "--log cannot be 'loud': it takes one of brief, all"),
        (["run", "--check=memory,race", "true"], 2, "none, all, or a list of memory, unwritten"),
        (["run", "--check", "--", "true"], 2, "--check needs a value"),
        (["run", "--check-except=4,096", "true"], 2, "has a bad size in '4,096'"),
        (["run", "--check-except=2M-1M", "true"], 2, "has a bad size"),
        (["run", "--dir", "--", "true"], 2, "--dir needs a value"),
        (["run", "--dir", "/proc/none", "true"], 2, "cannot write traces in /proc/none"),
        (["run", "--markers=off", "--hang-timeout-s=1", "true"], 2, "cannot work with markers=off"),
        (["run", "--format", "json", "true"], 2, "needs --output"),
        (["run", "--format", "json", "--output", "-", "true"], 2, "stdout is the program's"),
        (["run", "--on-hang", "kill", "true"], 2, "does nothing without hang-timeout-s"),
        (["run", "--suppressions=a", "--suppressions=b", "true"], 2, "takes one file"),
        (["run", "-o", "x", "true"], 2, "-o is not an option; `launchtrace --help`"),
        (["run"], 2, "needs a command"),
        (["run", "--", "./missing"], 127, "cannot run ./missing"),
        (["report", "missing"], 2, "cannot read missing"),
        (["report", "--markers=off", "."], 2, "an option of `run`"),
        (["report", "--format", "json", "."], 2, "there are no traces"),
        (["explain", "oops"], 2, "kernel-fault"),
        (["./app"], 2, "launchtrace run --"),
    ],
)
def test_a_mistake_is_named(product, words, status, message):
    outcome = product.cli(*words)
    assert (outcome.status, message in outcome.stderr) == (status, True), outcome.stderr


@pytest.mark.parametrize(
    ("command", "log", "status"),
    [
        (["run"], "findings", "1"),
        (["report"], "findings", "0"),
        ([], "brief; findings for run and report", "0; 1 for run"),
    ],
)
def test_help_shows_each_command_s_own_defaults(product, command, log, status):
    shown = product.cli(*command, "--help").stdout
    assert f"--log brief|all|findings   (default: {log})" in shown
    assert f"--error-exitcode N   (default: {status})" in shown


@pytest.mark.parametrize(
    "command", ["run", "report", "doctor", "explain", "suppressions", "reference"]
)
def test_each_command_has_its_own_help(product, command):
    shown = product.cli(command, "--help")
    assert (shown.status, shown.stdout.split()[:3]) == (0, ["usage:", "launchtrace", command])
    assert product.cli(command, "-h").stdout == product.cli("help", command).stdout == shown.stdout
    assert ("--check " in shown.stdout) == (command == "run")


def test_the_summary_does_not_repeat_what_was_just_shown(product, app):
    steps = ["label", "late", "launch", "spinner,9000"]
    log = product.cli("run", "--exit-wait-s", 0, app, *steps).stderr
    assert log.count("launch #1: spinner") == 1
    assert ", under the label late\n" in log.partition("shown above")[2]


def test_a_machine_without_a_gpu_is_not_advised_to_pass(product, app):
    gated = product.cli("run", app, "launch", "a", env={"STANDIN": "no-device"})
    assert (gated.status, "--allow-no-launches" in gated.stderr) == (1, False)


def test_stdin_and_an_existing_preload_pass_through(product):
    script = 'cat; echo "$LD_PRELOAD"'
    words = ["run", "--allow-no-launches", "sh", "-c", script]
    gated = product.cli(
        *words,
        input="typed\n",
        env={"LD_PRELOAD": "libm.so.6", "ASAN_OPTIONS": "verify_asan_link_order=0"},
    )
    assert gated.stdout == f"typed\nlibm.so.6:{product.preload.resolve()}\n"


def test_an_installation_with_a_space_in_its_path(product, app):
    moved = product.scratch / "my tools"
    for folder in ("bin", "lib"):
        shutil.copytree(product.prefix / folder, moved / folder, symlinks=True)
    gated = product.native(moved / "bin/launchtrace", "run", app, "label", "x", "launch", "faulty")
    assert (gated.status, "label: x" in gated.stderr) == (1, True)


def test_runs_can_share_a_folder_and_nest(product, app):
    def run(*words):
        return product.cli("run", "--dir", "shared", "--", *words).status

    assert run(app, "launch", "faulty") == 1
    words = ["run", "--dir", product.scratch / "shared", app, "sleep", 100, "launch", "faulty"]
    with product.start(product.command, *words):
        assert run(app, "launch", "a", "sleep", 500) == 0
    assert run("sh", "-c", f"{product.command} run {app} launch a") == 0
    assert run("sh", "-c", f"{product.command} run {app} launch faulty; {app} launch a") == 1


HANGS = ["launch", "a", "launch", "spinner,60000", "launch", "b", "say", "ready", "sync"]


def test_a_hang_ends_the_whole_job(product, app):
    script = f"sleep 60 & {app} {' '.join(HANGS)}; sleep 60"
    gated = product.gated(
        "--hang-timeout-s", 0.3, "--on-hang", "kill", "sh", "-c", script, timeout=20
    )
    assert (gated.status, gated.kinds) == (1, ["kernel-hang"])
    assert [launch["kernel"] for launch in gated.finding["launches"]] == ["spinner"]
    assert "waits in cudaDeviceSynchronize" in gated.finding["notes"][0]["message"]


def test_neither_a_busy_nor_an_idle_program_hangs(product, app):
    steps = ["launch", "spinner,50", "sync"] * 20
    assert product.gated("--hang-timeout-s", 0.6, app, *steps, "sleep", 900).status == 0


def heed_signals():
    """A test run ignores SIGINT in the background, and SIGHUP under nohup."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


@pytest.mark.parametrize("ignores_it", [False, True])
def test_sigterm_brings_a_summary_of_what_was_in_flight(product, app, ignores_it):
    trap = 'trap "" TERM;' if ignores_it else ""
    script = f"{trap} exec {app} {' '.join(HANGS)}"
    with product.start(product.command, "run", "sh", "-c", script, preexec_fn=heed_signals) as gate:
        assert gate.stdout.readline() == "ready\n"
        gate.terminate()
        assert any("launch #2: spinner" in line for line in gate.stderr)
        if ignores_it:
            gate.send_signal(signal.SIGHUP)
        gate.stderr.read()
    assert gate.returncode == 128 + (signal.SIGHUP if ignores_it else signal.SIGTERM)


def test_ctrl_c_at_a_terminal(product, app):
    controller, terminal = pty.openpty()
    script = f"test -t 0 && exec {app} {' '.join(HANGS)}"
    words = ["setsid", "--ctty", product.command, "run", "sh", "-c", script]
    ends = {"stdin": terminal, "stderr": terminal, "stdout": subprocess.PIPE}
    ends["preexec_fn"] = heed_signals
    with product.start(*words, env={"TERM": "xterm", "NO_COLOR": ""}, **ends) as gate:
        assert gate.stdout.readline() == "ready\n"
        time.sleep(0.1)
        os.write(controller, b"\x03")
    assert gate.returncode == -signal.SIGINT
    shown = os.read(controller, 65536)
    assert b"\x1b[1;31merror[not-traced]" in shown
    assert b"spinner" in shown


@pytest.mark.parametrize("variable", ["RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"])
def test_ranks_are_folded_with_the_earliest_failure_first(product, app, variable):
    script = f"""{variable}=5 $0 launch big,1,2048
        for rank in 3 0 1 2; do {variable}=$rank $0 launch faulty; done"""
    gated = product.gated("sh", "-c", script, app)
    assert [(f["kind"], f["rank"], f["count"]) for f in gated.findings] == [
        ("launch-rejected", 5, 1),
        ("kernel-fault", 3, 4),
    ]
    assert "in 4 processes (ranks 0-3), first in rank 3" in gated.stderr
    assert len(product.report_json("--process", 5, gated.traces)["findings"]) == 1


SANITIZER_ANSWER = """========= COMPUTE-SANITIZER
========= Invalid __global__ write of size 4 bytes
=========     at faulty(int *)+0x70%s
=========     by thread (3,0,0) in block (8,0,0)
=========     Access to 0x8 is out of bounds
=========     Saved host backtrace up to driver entry point at kernel launch time
"""
# The sanitizer leaves a file's folder out.
IN_A_HEADER = (
    (SANITIZER_ANSWER % " in device_atomic_functions.hpp:107")
    .replace("faulty", "atomicAdd")
    .replace(
        "Saved host", "    Device Frame: faulty(int *)+0x70 in k.cu:40\n=========     Saved host"
    )
)


@pytest.mark.parametrize(
    ("log", "words"),
    [
        (SANITIZER_ANSWER % " in my file.cu:40", "my file.cu:40"),
        (SANITIZER_ANSWER % " in k.cu:40", "rules out 1 other suspect"),
        (SANITIZER_ANSWER % " in k.cu:40", "error[kernel-fault]: `faulty` accessed"),
        (IN_A_HEADER, "out of bounds\n      faulty(int *)   k.cu:40\n"),
        (SANITIZER_ANSWER % "", "compiling with -lineinfo"),
        ("========= ERROR SUMMARY: 0 errors\n", "did not come back"),
        ("========= Error: Device not supported\n", "could not check the command: Device not"),
        (None, "is not on PATH"),
    ],
)
def test_locate_says_plainly_what_it_learnt(product, app, log, words):
    if log is None and os.path.exists("/usr/local/cuda/bin/compute-sanitizer"):
        pytest.skip("this machine has compute-sanitizer")
    if log:
        (product.scratch / "answer").write_text(log)
        sanitizer = product.scratch / "compute-sanitizer"
        sanitizer.write_text(
            '#!/bin/sh\necho "$LD_PRELOAD $*" > asked; /bin/cp answer "${2%.*}.1"\n'
        )
        sanitizer.chmod(0o755)
    steps = ["launch", "spinner,500,1,1", "launch", "faulty", "sync"]
    gated = product.cli(
        "run", "--locate", app, *steps, env={"PATH": product.scratch, "CUDA_HOME": "/"}
    )
    assert (gated.status, words in gated.stderr) == (1, True), gated.stderr
    assert "`launchtrace run --locate` finds" not in gated.stderr.split("launchtrace: error")[-1]
    if log:
        asked = (product.scratch / "asked").read_text()
        assert "--kernel-name kne=spinner --kernel-name kne=faulty" in asked
        assert "libtrace" not in asked


def test_the_simulator_explains_a_run_without_launches(product):
    assert (
        "Numba runs its kernels"
        in product.cli("run", "true", env={"NUMBA_ENABLE_CUDASIM": 1}).stderr
    )


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"STANDIN": "no-device"}, "nvidia-smi"),
        ({"STANDIN": "cupti-taken"}, "another tool holds"),
        ({"LAUNCHTRACE_CUPTI": "/no/such"}, "point the cupti option at"),
        ({"CUDA_INJECTION64_PATH": "/tool.so"}, "unset CUDA_INJECTION64_PATH"),
        ({"LAUNCHTRACE_LOG": "loud"}, "cannot be 'loud'"),
    ],
)
@pytest.mark.usefixtures("standin")
def test_doctor_gives_each_problem_its_fix(product, env, words):
    assert product.cli("doctor").status == 0
    doctor = product.cli("doctor", env=env)
    assert (doctor.status, doctor.stdout.count("fix:"), words in doctor.stdout) == (1, 1, True)
