"""The launchtrace command, as a wheel installs it."""

import os
import signal
import sys
from pathlib import Path

NATIVE = Path(__file__).resolve().parent / "native"


def library_path() -> Path:
    """The library to put in LD_PRELOAD."""
    return NATIVE / "lib/launchtrace/libtrace.so"


def command_path() -> Path:
    return NATIVE / "bin/launchtrace"


def main() -> None:
    # Python ignores these, and the traced program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(command_path(), ["launchtrace", *sys.argv[1:]])
