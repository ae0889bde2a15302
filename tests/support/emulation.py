"""Runs Arm programs through qemu, which the kernel is not told about."""

import shutil
from pathlib import Path

import pytest

AARCH64 = 183
CANNOT_BE_EMULATED = {
    "test_a_host_with_address_sanitizer": "a sanitized program hangs under qemu, even untraced",
    "test_a_trace_that_cannot_be_written": "needs a sh for Arm, and qemu writes files of its own",
    "test_a_finished_launch_proves_the_reading_wherever_its_event_lists_it": "qemu is too slow",
}


def is_for_arm(word):
    if not word.startswith("/") or not Path(word).is_file():
        return False
    with open(word, "rb") as file:
        header = file.read(20)
    return header[:4] == b"\x7fELF" and header[18] == AARCH64


def emulated(emulator, words, variables):
    """The command, with the emulator before the program, and before the one that `run` starts."""
    is_gate = Path(words[0]).name == "launchtrace" and words[1:2] == ["run"]
    programs = [index for index, word in enumerate(words) if is_for_arm(word)]
    if programs[:1] != [0]:
        if "LD_PRELOAD" in variables or programs or any("/launchtrace " in w for w in words):
            pytest.skip(f"needs a {Path(words[0]).name} for Arm")
        return words
    if is_gate:
        started = next((i for i, w in enumerate(words) if i > 1 and shutil.which(w)), None)
        if started is not None and started not in programs:
            pytest.skip(f"needs a {Path(words[started]).name} for Arm")
        if started is not None:
            words = [*words[:started], emulator, *words[started:]]
    return [emulator, *words]
