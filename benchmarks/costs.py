"""Start-up, memory, trace size, and the speed of `report`."""

import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from workers import Mode, Setup, Worker, spread

PATIENCE = 30


def row(title: str, value: str) -> None:
    print(f"| {title} | {value} |", flush=True)


def added_milliseconds(mode: Mode, repeats: int, *command: object) -> str:
    pairs = [(mode.seconds(*command), Mode().seconds(*command)) for _ in range(repeats)]
    return spread([1000 * (traced - native) for traced, native in pairs]) + " ms"


def cupti_alone(setup: Setup) -> Mode:
    doctor = subprocess.run([setup.command, "doctor"], capture_output=True, text=True, check=False)
    (library,) = re.findall(r"cupti +(/[^;,]+)", doctor.stdout)
    injected = setup.build / "benchmarks/libcupti_alone.so"
    return Mode({"CUDA_INJECTION64_PATH": str(injected), "CUPTI_LIBRARY": library})


def start_up(setup: Setup) -> None:
    program = setup.build / "kernels/shapes_at_their_limits"
    row("start-up added to a CUDA process", added_milliseconds(setup.traced(), 11, program))
    row("of which CUPTI's own", added_milliseconds(cupti_alone(setup), 11, program))


def first_finding(setup: Setup) -> None:
    worker = Worker(
        setup.traced(log="findings"), sys.executable, Path(__file__).with_name("models.py")
    )
    row("first finding in a PyTorch process", f"{worker.run('finding', 0).seconds:.2f} s")
    worker.kill()


def locate(setup: Setup) -> None:
    program = [setup.build / "tests/gpu/programs/scenarios", "one_of_many"]
    located = Mode().seconds(setup.command, "run", "--locate", "--", *program)
    row("`run --locate`, fault at launch 5,000 of 10,000, both runs", f"{located:.1f} s")
    whole = Mode().seconds("timeout", "--signal=KILL", PATIENCE, "compute-sanitizer", *program)
    row(
        "compute-sanitizer on the same",
        f"{whole:.1f} s" if whole < PATIENCE else f"over {PATIENCE} s",
    )


def ten_million(setup: Setup) -> None:
    program, traces = setup.build / "benchmarks/workloads", setup.scratch / "ten-million"
    baseline = Worker(cupti_alone(setup), program)
    cupti_kib = baseline.run("threads", 128_000).peak_kib
    baseline.finish()
    worker = Worker(setup.traced(traces), program)
    for title, size in (("1 million", 1_000_000), ("10 million", 9_000_000)):
        added = (worker.run("threads", size).peak_kib - cupti_kib) / 1024
        row(f"memory beyond CUPTI's own, {title} launches from 8 threads", f"{added:.1f} MiB")
    worker.finish()
    summary = subprocess.check_output([setup.command, "report", traces], text=True)
    row("counted", summary.splitlines()[-1].removeprefix("launchtrace: "))
    row("trace file", f"{folder_bytes(traces) / 1e7:.2f} bytes a launch")


def folder_bytes(folder: Path) -> int:
    return sum(trace.stat().st_size for trace in folder.iterdir())


def time_report(setup: Setup, traces: Path, *flags: str) -> str:
    """GNU time forks from a small process, so the peak is the command's own."""
    words = ["time", "-f", "%M", setup.command, "report", *flags, str(traces)]
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        done = subprocess.run(words, capture_output=True, text=True, check=True)
        seconds.append(time.perf_counter() - start)
    return f"{statistics.median(seconds):.2f} s, {int(done.stderr) / 1024:.0f} MiB"


def without_gpu(setup: Setup) -> None:
    """These run the real tracer against the tests' stand-in for the driver."""
    row("start-up added to a process without CUDA", added_milliseconds(setup.traced(), 400, "ls"))
    program = setup.build / "tests/standin/app"
    standin = {"LD_LIBRARY_PATH": str(program.parent)}

    def launch(traces: Path, count: int, **variables: str) -> float:
        mode = setup.traced(traces)
        return Mode(mode.variables | standin | variables).seconds(program, "deep", count)

    for title, count in (("1 million", 1_000_000), ("10 million", 10_000_000)):
        traces = setup.scratch / title
        added = launch(traces, count) - Mode(standin).seconds(program, "deep", count)
        row(f"launch path on the CPU, {title} launches", f"{added / count * 1e9:.0f} ns a launch")
        row(f"`report` on {title} launches", time_report(setup, traces))
        row("the same as HTML", time_report(setup, traces, "--format=html"))
        shutil.rmtree(traces)
    for rank in range(1024):
        launch(setup.scratch / "ranks", 10_000, RANK=str(rank))
    os.sync()
    row("`report` on 1,024 ranks of 10,000 launches", time_report(setup, setup.scratch / "ranks"))
    row("the same as HTML", time_report(setup, setup.scratch / "ranks", "--format=html"))
