"""Costs that must follow the size of the job, on a real GPU or on the tests' stand-in."""

import os
import shutil
import statistics
import subprocess
from pathlib import Path
from typing import NamedTuple

from costs import folder_bytes, row, time_report
from workers import Mode, Setup


class Measured(NamedTuple):
    seconds: float
    peak_kib: float
    growth_kib: float


def figures(setup: Setup, mode: Mode, workload: str, count: int) -> list[float]:
    shutil.rmtree(setup.scratch / "traces", ignore_errors=True)
    words = [str(setup.build / "tests/programs/growth"), workload, str(count)]
    done = subprocess.run(words, env=os.environ | mode.variables, capture_output=True, check=True)
    return [float(word) for word in done.stdout.split()]


def run(setup: Setup, mode: Mode, workload: str, count: int) -> Measured:
    return Measured(*figures(setup, mode, workload, count))


def stolen_seconds() -> float:
    """The time for which a hypervisor has kept this machine's cores from running."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def slowest_launches(setup: Setup, mode: Mode) -> str:
    runs = []
    for _ in range(5):
        before = stolen_seconds()
        wait, slowest, *_rest = figures(setup, mode, "slowest_launch", 20_000_000)
        stolen = stolen_seconds() - before
        runs.append(f"{1000 * slowest:.1f} ({1000 * wait:.1f}, {stolen:.1f} s)")
    return ", ".join(runs)


def per_round(setup: Setup, native: Mode, traced: Mode, workload: str, count: int) -> str:
    added = -run(setup, native, workload, count).growth_kib
    added += run(setup, traced, workload, count).growth_kib
    size = folder_bytes(setup.scratch / "traces")
    return f"{added * 1024 / count:.0f} bytes of memory, {size / count:.0f} of trace"


def on_gpu(setup: Setup) -> None:
    native, traced = Mode(), setup.traced()
    row(
        "a replay of a 300-node graph, after a change to one node",
        per_round(setup, native, traced, "graph_versions", 3000),
    )
    pairs = [
        [run(setup, mode, "many_streams", 8000).seconds for mode in (traced, native)]
        for _ in range(3)
    ]
    ours, theirs = (statistics.median(column) for column in zip(*pairs, strict=True))
    row("a sync of each of 8,000 streams", f"{ours:.3f} s, natively {theirs:.3f} s")


def without_gpu(setup: Setup) -> None:
    standin = {"LD_LIBRARY_PATH": str(setup.build / "tests/standin")}
    native, traced = Mode(standin), Mode(setup.traced().variables | standin)
    traces = setup.scratch / "traces"
    small = Mode(setup.traced(trace_limit="64M").variables | standin)
    for title, mode in (("natively", native), ("at a limit of 64M", small), ("at 1G", traced)):
        row(
            f"ms of the slowest of 20 million launches (longest wait, time stolen), {title}",
            slowest_launches(setup, mode),
        )
    row(
        "memory of a process with 262,144 stacks",
        f"{run(setup, traced, 'stacks', 1 << 18).peak_kib / 1024:.0f} MiB",
    )
    row(
        "a 50-node graph that is built, replayed and destroyed",
        per_round(setup, native, traced, "short_lived_graphs", 3000),
    )
    row(
        "a stream that is created, used and destroyed",
        per_round(setup, native, traced, "short_lived_streams", 20_000),
    )
    run(setup, traced, "stacks", 100_000)
    row("`report` on 100,000 stacks", time_report(setup, traces))
    run(setup, traced, "findings", 10_000)
    row("`report --format json` on 10,000 findings", time_report(setup, traces, "--format", "json"))
