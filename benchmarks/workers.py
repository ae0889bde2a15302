"""Workload processes that stay alive, so that modes can take turns on the GPU."""

import os
import select
import signal
import statistics
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Setup:
    build: Path
    prefix: Path
    scratch: Path
    other_prefixes: Sequence[Path] = ()

    @property
    def command(self) -> str:
        return str(self.prefix / "bin/launchtrace")

    def traced(self, traces: Path | None = None, **options: str) -> "Mode":
        variables = {f"LAUNCHTRACE_{name.upper()}": value for name, value in options.items()}
        variables["LD_PRELOAD"] = str(self.prefix / "lib/libtrace.so")
        variables["LAUNCHTRACE_DIR"] = str(traces or self.scratch / "traces")
        return Mode(variables)


@dataclass
class Mode:
    variables: dict[str, str] = field(default_factory=dict)
    launcher: Sequence[str] = ()

    def seconds(self, *command: object) -> float:
        words = [*self.launcher, *map(str, command)]
        environment, nowhere = os.environ | self.variables, subprocess.DEVNULL
        start = time.perf_counter()
        subprocess.run(words, env=environment, stdout=nowhere, stderr=nowhere, check=False)
        return time.perf_counter() - start


@dataclass
class Result:
    seconds: float
    peak_kib: int


class Worker:
    def __init__(self, mode: Mode, *command: object) -> None:
        self.process = subprocess.Popen(
            [*mode.launcher, *map(str, command)],
            env=os.environ | mode.variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def ask(self, workload: str, size: int) -> None:
        assert self.process.stdin
        self.process.stdin.write(f"{workload} {size}\n".encode())

    def answer(self, patience: float | None = None) -> Result:
        """Raises TimeoutError once `patience` seconds have passed."""
        assert self.process.stdout
        while select.select([self.process.stdout], [], [], patience)[0]:
            words = self.process.stdout.readline().split()
            if not words and self.process.poll() is not None:
                raise RuntimeError(f"{self.process.args!r} ended with {self.process.returncode}")
            if words[:1] == [b"result"]:
                return Result(float(words[1]), int(words[2]))
        raise TimeoutError

    def run(self, workload: str, size: int) -> Result:
        self.ask(workload, size)
        return self.answer()

    def pin(self, cores: set[int]) -> None:
        """Applies to the main thread, and to the threads that it starts from now on."""
        os.sched_setaffinity(self.process.pid, cores)

    def finish(self) -> None:
        self.process.communicate()

    def kill(self) -> None:
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()


def spread(values: Sequence[float], digits: int = 2) -> str:
    """The median, and the range of the middle half."""
    if len(values) < 2:
        return f"{values[0]:.{digits}f}"
    low, median, high = statistics.quantiles(values, n=4, method="inclusive")
    return f"{median:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"
