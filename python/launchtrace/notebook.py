"""Shows the log and device printf output under the cell that is running.

Both are written to descriptors, which a kernel passes on late, or in Colab not at all. So they go
to files here, and a thread copies those to the cell.
"""

from __future__ import annotations

import codecs
import functools
import linecache
import os
import re
import sys
import threading
from pathlib import Path
from typing import Any

from launchtrace import shim
from launchtrace.starting import RESTART, scratch

CELL_LOG = "_LAUNCHTRACE_CELL_LOG"
STDOUT = 1
POLL_SECONDS = 0.1
FRAME = re.compile(r"^( {6}\S.*? {3})(\S+):(\d+)$", re.MULTILINE)


class Tail:
    """A file that any process may append to."""

    def __init__(self, name: str) -> None:
        self.path = Path(scratch().name, name)
        self.writer = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self.reader = self.path.open("rb")
        self.decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def news(self) -> str:
        return self.decoder.decode(self.reader.read())


class Cells:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.log, self.printed = Tail("log"), Tail("stdout")
        self.counts: dict[int, int] = {}  # how often each finding had happened, at the last cell
        self.depth = 0  # a magic may run a cell inside another
        self.stdout: int | None = None  # while it is redirected
        self.copying = threading.Lock()
        self.has_ended = threading.Event()

    def name_cell(self, frame: re.Match[str]) -> str:
        """A cell's code has the name of a file that does not exist."""
        names = (frame[2], os.path.abspath(frame[2]))
        lines = next((linecache.getlines(name) for name in names if name in linecache.cache), [])
        code, line = "".join(lines).rstrip(), int(frame[3])
        history = enumerate(self.shell.history_manager.input_hist_parsed)
        numbers = [number for number, cell in history if cell.rstrip() == code]
        if not numbers or not 0 < line <= len(lines):
            return frame[0]
        return f"{frame[1]}cell {numbers[-1]}, line {line}: {lines[line - 1].strip()}"

    def tell(self, text: str) -> None:
        if text:
            print(FRAME.sub(self.name_cell, text), end="", file=sys.stderr, flush=True)

    def copy(self) -> None:
        with self.copying:
            if text := self.printed.news():
                print(text, end="", flush=True)
            self.tell(self.log.news())

    def copy_until(self, has_ended: threading.Event) -> None:
        while not has_ended.wait(POLL_SECONDS):
            self.copy()

    def tell_what_the_log_leaves_out(self) -> None:
        """It has each mistake once, and a cell that is run again should show it again."""
        for index, record in enumerate(shim.records()):
            finding, told = record.finding, self.counts.get(index)
            self.counts[index] = finding.count
            if record.is_suppressed or told == finding.count:
                continue
            if told is not None:
                self.tell(f"launchtrace: this has happened again. The first time:\n{finding}")
            elif not record.was_logged:
                self.tell(finding.text)
            if finding.is_fault:
                self.tell(f"launchtrace: CUDA cannot be used again in this process: {RESTART}\n")

    def begin(self, _info: object = None) -> None:
        self.depth += 1
        if self.depth > 1:
            return
        # A stream that echoes would write our copy back to the descriptor.
        if not getattr(sys.stdout, "echo", None):
            self.stdout = os.dup(STDOUT)
            os.dup2(self.printed.writer, STDOUT)
        self.has_ended = threading.Event()
        threading.Thread(target=self.copy_until, args=[self.has_ended], daemon=True).start()

    def end(self, _result: object = None) -> None:
        self.depth = max(self.depth - 1, 0)
        try:
            shim.wait()
        finally:
            if not self.depth:
                self.stop_copying()
        self.copy()
        self.tell_what_the_log_leaves_out()

    def stop_copying(self) -> None:
        self.has_ended.set()
        if self.stdout is not None:
            os.dup2(self.stdout, STDOUT)
            os.close(self.stdout)
            self.stdout = None


@functools.cache
def follow_cells(shell: Any) -> None:
    # In a terminal the descriptors already lead to the screen.
    if not hasattr(shell, "kernel"):
        shell.events.register("post_run_cell", lambda _result: shim.wait())
        return
    cells = Cells(shell)
    os.environ[CELL_LOG] = str(cells.log.path).replace("%", "%%")
    shell.events.register("pre_run_cell", cells.begin)
    shell.events.register("post_run_cell", cells.end)
    cells.begin()
