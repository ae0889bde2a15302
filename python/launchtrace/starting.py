"""Starts tracing in a process that is already running."""

from __future__ import annotations

import ctypes
import functools
import itertools
import os
import re
import subprocess
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path

from launchtrace import shim
from launchtrace.paths import command_path, library_path

INJECTION = "CUDA_INJECTION64_PATH"
TRACER = "/liblaunchtrace.so"
WRONG_OPTION = 2
RESTART = "in a notebook, restart the kernel (in Colab, the runtime)"


class CannotTrace(RuntimeError):
    pass


class TooLate(CannotTrace):
    pass


@functools.cache
def scratch() -> tempfile.TemporaryDirectory[str]:
    """It lasts as long as the process."""
    return tempfile.TemporaryDirectory(prefix="launchtrace-")


def variables_for(options: Mapping[str, object]) -> dict[str, str]:
    if options:
        table = subprocess.check_output([command_path(), "reference", "options"], text=True)
        rows = re.findall(r"^\| `([\w-]+)` \|.*\| preload\b", table, re.MULTILINE)
        known = [name.replace("-", "_") for name in rows]
        if unknown := [name for name in options if name not in known]:
            raise CannotTrace(f"{unknown[0]} is not one of the options: {', '.join(known)}")
    return {
        f"LAUNCHTRACE_{name.upper()}": "on"
        if value is True
        else "off"
        if value is False
        else str(value)
        for name, value in options.items()
    }


def check(variables: dict[str, str]) -> None:
    """The tracer would only complain in its log, and go on with a default."""
    variables = os.environ | variables | {"LAUNCHTRACE_OUTPUT": "", "LAUNCHTRACE_FORMAT": ""}
    variables["TMPDIR"] = tempfile.gettempdir()
    words = [str(command_path()), "run", "--allow-no-launches", "--", "/bin/true"]
    checked = subprocess.run(words, env=variables, capture_output=True, check=False)
    if checked.returncode == WRONG_OPTION:
        raise CannotTrace(checked.stderr.decode(errors="replace").strip())


def cuda_has_started() -> bool:
    """Asking does not start it."""
    try:
        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0)


def c_environment() -> dict[bytes, bytes]:
    entries = ctypes.POINTER(ctypes.c_char_p).in_dll(shim.process, "environ")
    strings = itertools.takewhile(bool, (entries[i] for i in itertools.count()))
    return dict(string.partition(b"=")[::2] for string in strings)


def load_library() -> None:
    """It sets variables behind the back of os.environ, which JAX and subprocess read."""
    before = c_environment()
    shim.load()
    os.environb.update(c_environment().items() - before.items())


def start(options: Mapping[str, object]) -> None:
    variables = variables_for(options)
    check(variables)
    if TRACER not in (tool := os.environ.get(INJECTION) or TRACER):
        raise CannotTrace(f"launchtrace cannot trace, because {INJECTION} names {tool}")
    if not shim.is_loaded():
        if cuda_has_started():
            raise TooLate(
                "CUDA has already started in this process, so launchtrace cannot trace it. "
                f"Enable it before anything uses the GPU: {RESTART} and run this cell first."
            )
        os.environ.update(variables)
        os.environ.setdefault("LAUNCHTRACE_LOG", "findings")
        load_library()
    elif ignored := [name for name, value in variables.items() if os.environ.get(name) != value]:
        warnings.warn(
            f"launchtrace is already running, so it ignores {', '.join(ignored)}. "
            f"Options count only when it starts: {RESTART}.",
            RuntimeWarning,
            stacklevel=3,
        )


def require_records() -> None:
    if not shim.is_loaded():
        raise CannotTrace("this process is not traced: call launchtrace.enable() first")
    if not shim.has_records():
        raise CannotTrace("the libtrace.so in this process is older than the Python package")


def preload_in_children() -> None:
    earlier = os.environ.get("LD_PRELOAD", "")
    if "libtrace.so" in earlier:
        return
    library = library_path()
    # LD_PRELOAD has no way to quote a space or a colon.
    if re.search("[ :]", str(library)):
        library = Path(scratch().name, library.name)
        library.symlink_to(library_path())
    os.environ["LD_PRELOAD"] = f"{earlier}:{library}".lstrip(":")
