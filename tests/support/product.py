"""Runs launchtrace as its users do."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from support.emulation import emulated

ROOT = Path(__file__).resolve().parents[2]
HEADLINE = re.compile(r"^launchtrace: (?:error|warning)\[.*", re.MULTILINE)
MOST_DESCRIBED = 4  # processes of a command that hangs


def line_of(path, text):
    """The number of the one line of a source file that holds the text."""
    (number,) = [n for n, line in enumerate(Path(path).read_text().splitlines(), 1) if text in line]
    return number


def place(stack):
    """The file name and line of a stack's innermost frame of the user's own."""
    frame = next(frame for frame in stack if frame["own"])
    return Path(frame["file"]).name, frame["line"]


def with_descendants(pid):
    children = []
    with suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            children += listing.read_text().split()
    return [pid, *(each for child in children for each in with_descendants(int(child)))]


def describe_threads(pid):
    debugger = shutil.which("cuda-gdb") or shutil.which("gdb")
    if not debugger:
        return "there is no debugger to say where"
    words = [debugger, "-batch", "-p", str(pid), "-ex", "thread apply all backtrace"]
    # cuda-gdb starts a helper, which would keep a pipe open after the time limit.
    with tempfile.TemporaryFile("w+") as output:
        subprocess.run(
            ["timeout", "-s", "KILL", "30", *words], stdout=output, stderr=output, check=False
        )
        output.seek(0)
        return output.read()


@dataclass
class Outcome:
    product: "Product"
    status: int
    stdout: str
    stderr: str
    traces: Path | None = None

    @cached_property
    def report(self):
        return self.product.report_json(self.traces)

    @property
    def findings(self):
        return self.report["findings"]

    @property
    def kinds(self):
        return [finding["kind"] for finding in self.findings]

    @property
    def finding(self):
        assert len(self.findings) == 1, self.stderr
        return self.findings[0]

    @property
    def process(self):
        (process,) = self.report["processes"]
        return process

    def events(self, *names):
        lines = self.product.cli("report", "--format", "events", self.traces).stdout.splitlines()
        return [event for event in map(json.loads, lines) if event["event"] in names]


@dataclass
class Product:
    build: Path
    prefix: Path
    scratch: Path
    variables: dict = field(default_factory=dict)
    emulator: str | None = None

    @property
    def command(self):
        return self.prefix / "bin/launchtrace"

    @property
    def preload(self):
        return self.prefix / "lib/libtrace.so"

    def environment(self, variables=None):
        kept = {k: v for k, v in os.environ.items() if "LAUNCHTRACE_" not in k}
        return {k: str(v) for k, v in {**kept, **self.variables, **(variables or {})}.items()}

    def new_folder(self):
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def native(self, *command, env=None, timeout=150, **details):
        details.setdefault("cwd", self.scratch)
        typed = details.pop("input", None)
        details.setdefault("stdin", None if typed is None else subprocess.PIPE)
        with self.start(*command, env=env, errors="surrogateescape", **details) as process:
            try:
                stdout, stderr = process.communicate(typed, timeout)
            except subprocess.TimeoutExpired:
                family = with_descendants(process.pid)
                threads = "\n".join(map(describe_threads, family[:MOST_DESCRIBED]))
                for pid in family:
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                raise AssertionError(f"{command} hangs:\n{threads}") from None
        return Outcome(self, process.returncode, stdout, stderr)

    def start(self, *command, env=None, **details):
        details = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **details}
        words = list(map(str, command))
        variables = self.environment(env)
        if self.emulator:
            words = emulated(self.emulator, words, variables)
        return subprocess.Popen(words, env=variables, text=True, **details)

    def preloading(self, traces, env=None, **options):
        variables = {"LD_PRELOAD": self.preload, "LAUNCHTRACE_DIR": traces, **(env or {})}
        return variables | {f"LAUNCHTRACE_{name.upper()}": v for name, v in options.items()}

    def traced(self, *command, env=None, **options):
        """`LD_PRELOAD=libtrace.so command`, with options as variables."""
        traces = self.new_folder()
        outcome = self.native(*command, env=self.preloading(traces, env, **options))
        outcome.traces = traces
        return outcome

    def cli(self, *words, **details):
        return self.native(self.command, *words, **details)

    def gated(self, *words, **details):
        """`launchtrace run WORDS`, keeping the traces."""
        traces = self.new_folder()
        outcome = self.cli("run", "--dir", traces, *words, **details)
        outcome.traces = traces
        return outcome

    def ask_tracer(self, *words, **details):
        """The words of each line that `ask_tracer WORDS` prints."""
        answer = self.native(self.build / "tests/programs/ask_tracer", *words, **details)
        assert answer.status == 0, answer.stderr
        return [line.split() for line in answer.stdout.splitlines()]

    def report_json(self, *words):
        return json.loads(self.cli("report", "--format", "json", *words).stdout)
