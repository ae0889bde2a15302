"""Finds the CUDA launch that failed silently, and its source line."""

from __future__ import annotations

import os
import signal
import sys
from typing import TYPE_CHECKING

from launchtrace import shim, starting
from launchtrace.paths import NATIVE, command_path, library_path
from launchtrace.shim import Finding
from launchtrace.starting import CannotTrace

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

__all__ = [
    "NATIVE",
    "CannotTrace",
    "Finding",
    "command_path",
    "enable",
    "findings",
    "label",
    "library_path",
    "wait",
]


def enable(**options: str | float | bool | os.PathLike[str]) -> None:
    """Traces this process and those it starts. It must come before CUDA is first used.

    Options are named as the command's flags, as in enable(check="all", hang_timeout_s=60).
    In a notebook, findings and device printf output then appear under their cell.
    """
    starting.start(options)
    starting.require_records()
    starting.preload_in_children()
    ipython = sys.modules.get("IPython")
    if ipython and (shell := ipython.get_ipython()):
        from launchtrace import notebook

        notebook.follow_cells(shell)


def label(text: str | None) -> None:
    """Names the GPU work that follows, in all threads. None ends the label."""
    if shim.is_loaded():
        shim.label(text)


def wait() -> None:
    """Waits up to exit-wait-s for the GPU work so far, so that its faults are found now."""
    if shim.is_loaded():
        shim.wait()


def findings() -> list[Finding]:
    """This process's errors and warnings so far, without the suppressed ones. Call wait() first."""
    starting.require_records()
    return [record.finding for record in shim.records() if not record.is_suppressed]


def load_ipython_extension(shell: InteractiveShell) -> None:
    from IPython.core.error import UsageError

    try:
        enable()
    except CannotTrace as error:
        raise UsageError(str(error)) from None


def main() -> None:
    # Python ignores these, and the traced program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(command_path(), ["launchtrace", *sys.argv[1:]])
