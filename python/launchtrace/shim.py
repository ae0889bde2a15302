"""libtrace.so, in this process."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from launchtrace.paths import library_path

process = ctypes.CDLL(None)


@dataclass(frozen=True)
class Finding:
    kind: str
    severity: Literal["error", "warning"]
    message: str
    label: str | None = None
    file: str | None = None
    """With `line`, the innermost frame of your own. None if there are several suspects."""
    line: int | None = None
    count: int = 1
    is_fault: bool = False
    """CUDA cannot be used again in this process."""
    text: str = field(default="", repr=False)
    """All of it, as the log has it."""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Record:
    finding: Finding
    is_suppressed: bool = False
    was_logged: bool = True  # the log has one mistake once, under its first label


REASON = "the tracer gave up, and its log says why"
GAVE_UP = Finding("not-traced", "error", REASON, text=f"launchtrace: error[not-traced]: {REASON}\n")


def is_loaded() -> bool:
    return hasattr(process, "launchtrace_label_v1")


def has_records() -> bool:
    """The first release, which may be the one that is preloaded, has none."""
    return hasattr(process, "launchtrace_finding_v1")


def load() -> None:
    """This names the tracer to the driver, so it must come before CUDA starts."""
    ctypes.CDLL(str(library_path()), mode=ctypes.RTLD_GLOBAL)


def label(text: str | None) -> None:
    process.launchtrace_label_v1(None if text is None else text.encode(errors="backslashreplace"))


def wait() -> None:
    process.launchtrace_wait_v1()


def failing_count() -> int:
    process.launchtrace_findings_v1.restype = ctypes.c_long
    return int(process.launchtrace_findings_v1())


def ask_for_text(function: str, number: int) -> str | None:
    getattr(process, function).restype = ctypes.c_void_p
    address = getattr(process, function)(ctypes.c_long(number))
    if not address:
        return None
    text = ctypes.string_at(address).decode(errors="replace")
    process.free(ctypes.c_void_p(address))
    return text


def describe_failing(first: int) -> str:
    return ask_for_text("launchtrace_describe_v1", first) or GAVE_UP.text


def parse_record(record: str) -> Record:
    head, _, text = record.partition("\n\n")
    fields = dict(line.split("=", 1) for line in head.split("\n"))
    finding = Finding(
        kind=fields["kind"],
        severity="error" if fields["severity"] == "error" else "warning",
        message=fields["message"],
        label=fields["label"] or None,
        file=fields["file"] or None,
        line=int(fields["line"]) or None,
        count=int(fields["count"]),
        is_fault=fields["fault"] == "1",
        text=text,
    )
    return Record(finding, fields["suppressed"] == "1", fields["logged"] == "1")


def records() -> Iterator[Record]:
    failing = failing_count()
    for index in itertools.count():
        if text := ask_for_text("launchtrace_finding_v1", index):
            yield parse_record(text)
            continue
        if failing and not index:
            yield Record(GAVE_UP)
        return
