"""Where the wheel keeps the command and the library."""

from pathlib import Path

NATIVE = Path(__file__).resolve().parent / "native"


def library_path() -> Path:
    """The library to put in LD_PRELOAD."""
    return NATIVE / "lib/launchtrace/libtrace.so"


def command_path() -> Path:
    return NATIVE / "bin/launchtrace"
