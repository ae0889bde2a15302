"""Time over native, for launchtrace and its peers."""

import operator
import os
import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from costs import cupti_alone
from workers import Mode, Setup, Worker, spread

Workload = tuple[str, str, int, int]  # title, name, size, turns a round

# The host's speed wanders, so the workloads that it limits take many short turns.
CUDA: Sequence[Workload] = [
    ("one 5 ms kernel on each of 24 streams", "streams", 10, 1),
    ("copy in, kernel, copy out on 3 streams", "pipeline", 60, 1),
    ("10 µs kernels", "10us", 2000, 1),
    ("empty kernels, 1 thread", "empty", 4000, 3),
    ("empty kernels, 8 threads", "threads", 12800, 2),
    ("100 µs kernels", "100us", 200, 1),
    ("graph replay, 256 nodes of 10 µs", "graph", 8, 1),
    ("chain of programmatic dependent launches", "overlapping", 4000, 3),
]
PYTORCH: Sequence[Workload] = [
    ("ResNet-50 training step, batch 128", "resnet", 3, 1),
    ("GPT-2 training step, 16 x 1024", "gpt2", 2, 1),
    ("GPT-2 forward, 16 tokens", "forward", 3, 12),
]
SUITES = {"cuda": CUDA, "dependent": CUDA[-1:], "pytorch": PYTORCH, "training": PYTORCH[:2]}
SANITIZER_PATIENCE = 30


def with_fresh_copy(setup: Setup, prefix: Path) -> Setup:
    """Copies of one library can differ by 40 ns a launch, so no build keeps one throughout."""
    copy = Path(tempfile.mkdtemp(dir=setup.scratch))
    shutil.copytree(prefix / "lib", copy / "lib", symlinks=True)
    return Setup(setup.build, copy, setup.scratch)


def quick_modes(setup: Setup) -> dict[str, Mode]:
    ours = with_fresh_copy(setup, setup.prefix)
    modes = {
        "native": Mode(),
        "CUPTI alone": cupti_alone(setup),
        "default": ours.traced(),
        "`marker-method=write`": ours.traced(marker_method="write"),
        "`markers=sparse`": ours.traced(markers="sparse"),
        "`markers=off`": ours.traced(markers="off"),
        "`CUDA_LAUNCH_BLOCKING=1`": Mode({"CUDA_LAUNCH_BLOCKING": "1"}),
        "`check=memory`": ours.traced(check="memory"),
        "`check=unwritten`": ours.traced(check="unwritten"),
        "`check=streams`": ours.traced(check="streams"),
    }
    for prefix in setup.other_prefixes:
        modes[f"against {prefix}"] = with_fresh_copy(setup, prefix).traced()
    return modes


def chosen(modes: dict[str, Mode], words: Sequence[str]) -> dict[str, Mode]:
    return {name: mode for name, mode in modes.items() if any(word in name for word in words)}


def sanitizer_modes() -> dict[str, Mode]:
    sanitizer = shutil.which("compute-sanitizer")
    if not sanitizer:
        return {}
    return {
        "sanitizer, no kernel": Mode(launcher=[sanitizer, "--kernel-name", "kne=no_such_kernel"]),
        "sanitizer, memcheck": Mode(launcher=[sanitizer]),
        "sanitizer, initcheck": Mode(launcher=[sanitizer, "--tool", "initcheck"]),
    }


class Table:
    def __init__(self) -> None:
        self.ratios: dict[tuple[str, str], list[float]] = defaultdict(list)
        self.native: dict[str, list[float]] = defaultdict(list)  # seconds for a size of 1

    def take_turns(self, workers: dict[str, Worker], workload: Workload, rounds: int) -> None:
        title, name, size, turns = workload
        for worker in workers.values():
            worker.pin(os.sched_getaffinity(0))
        # Warming up is slow, so all do it at once, unless they would not fit in memory together.
        together = (
            [[worker] for worker in workers.values()]
            if name == "gpt2"
            else [list(workers.values())]
        )
        for group in together:
            for worker in group:
                worker.ask(name, 0 if name == "gpt2" else size)
            for worker in group:
                worker.answer()
        # Cores differ in speed, so a lone thread takes its turn on the same one in every mode.
        cores = os.sched_getaffinity(0)
        for worker in workers.values():
            worker.pin(cores if name == "threads" else {max(cores)})
        order = list(workers)
        for _ in range(rounds * turns):
            order.append(order.pop(0))
            seconds = {mode: workers[mode].run(name, size).seconds for mode in order}
            self.native[title].append(seconds["native"] / size)
            for mode in order:
                self.ratios[title, mode].append(seconds[mode] / seconds["native"])

    def add_slow_modes(
        self, modes: dict[str, Mode], command: Sequence[object], workloads: Sequence[Workload]
    ) -> None:
        """One short run each. A workload that takes too long is left out."""
        for mode_name, mode in modes.items():
            worker = Worker(mode, *command)
            for title, name, size, _ in workloads:
                short = 640 if size > 640 else max(1, size // 4)
                try:
                    worker.ask(name, short)
                    worker.answer(SANITIZER_PATIENCE)
                    worker.ask(name, short)
                    each = worker.answer(SANITIZER_PATIENCE).seconds / short
                except TimeoutError:
                    break
                self.ratios[title, mode_name].append(each / statistics.median(self.native[title]))
            worker.kill()

    def show(self, modes: Sequence[str]) -> None:
        print("| time over native | native, µs each |", " | ".join(modes), "|")
        print("| --- " * (len(modes) + 2) + "|")
        for title, seconds in self.native.items():
            cells = [self.ratios[title, mode] for mode in modes]
            shown = [spread(cell, 3 if max(cell) < 1.1 else 2) if cell else "-" for cell in cells]
            print(f"| {title} | {statistics.median(seconds) * 1e6:,.1f} |", " | ".join(shown), "|")
        print(flush=True)

    def compare(self, other: str, processes: int) -> None:
        """Turn by turn, which shows differences that the host's wandering hides in the table.

        A median leaves out a cost that falls in few turns, such as growing the trace, so each
        process's total is compared too.
        """
        print(f"| default {other} | median turn | slower in | all turns | slower in |")
        print("| --- " * 5 + "|")
        for title in self.native:
            ours, theirs = (self.turns(title, mode, processes) for mode in ("default", other))
            pairs = list(zip(ours, theirs, strict=True))
            medians = [statistics.median(map(operator.truediv, *pair)) for pair in pairs]
            totals = [sum(own) / sum(others) for own, others in pairs]
            cells = [
                f"{spread(ratios, 3)} | {sum(ratio > 1 for ratio in ratios)} of {processes}"
                for ratios in (medians, totals)
            ]
            print(f"| {title} |", " | ".join(cells), "|")
        print(flush=True)

    def turns(self, title: str, mode: str, processes: int) -> list[list[float]]:
        """The times of each process's turns."""
        times = list(map(operator.mul, self.ratios[title, mode], self.native[title]))
        each = len(times) // processes
        return [times[i : i + each] for i in range(0, len(times), each)]


def measure(
    setup: Setup, suite: str, processes: int, rounds: int, words: Sequence[str], sanitizer: bool
) -> None:
    """Processes differ by themselves, so each mode gets several. The table so far follows each."""
    models = [sys.executable, Path(__file__).with_name("models.py")]
    workloads = SUITES[suite]
    is_cuda = workloads[0] in CUDA
    command = [setup.build / "benchmarks/workloads"] if is_cuda else models
    table, modes = Table(), {}
    for _ in range(processes):
        modes = chosen(quick_modes(setup), ["native", *words])
        workers = {name: Worker(mode, *command) for name, mode in modes.items()}
        for workload in workloads:
            table.take_turns(workers, workload, rounds)
        for worker in workers.values():
            worker.kill()
        table.show(list(modes)[1:])
    for other in modes:
        if other.startswith("against") and "default" in modes:
            table.compare(other, processes)
    if sanitizer and (slow := chosen(sanitizer_modes(), words)):
        table.add_slow_modes(slow, command, workloads if is_cuda else workloads[::-1])
        table.show(list(slow))
