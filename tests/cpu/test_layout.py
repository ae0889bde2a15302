"""Includes follow the one-way flow of docs/architecture.md."""

import re

import pytest
from support.product import ROOT

MAY_INCLUDE = {
    "base": set(),
    "options": {"base"},
    "trace": {"base"},
    "diagnose": {"base", "trace"},
    "symbols": {"base", "trace"},
    "suppress": {"base", "options", "trace", "diagnose", "symbols"},
    "present": {"base", "options", "trace", "diagnose", "symbols", "suppress"},
    "report": {"base", "options", "trace", "diagnose", "symbols", "suppress", "present"},
    "preload": {"protocol"},
}


def includes(folder, pattern):
    sources = list((ROOT / "src" / folder).glob("*.[ch]"))
    assert sources
    return {name for path in sources for name in re.findall(pattern, path.read_text())}


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_a_folder_includes_only_those_before_it(folder):
    assert includes(folder, r'#include "(\w+)/') <= MAY_INCLUDE[folder] | {folder}
    assert not includes(folder, r"#include <(cuda|cupti)")


def test_the_rules_have_no_clock_and_no_files():
    assert not includes("diagnose", r"#include <(time|unistd|fcntl|sys/)|\b(fopen|fputs|getenv)\(")
