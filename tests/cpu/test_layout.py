"""Includes follow the table in docs/architecture.md."""

import graphlib
import re

import pytest
from support.product import ROOT

SOURCE = ROOT / "src"
FILES = sorted(SOURCE.rglob("*.[ch]"))


def read_table():
    """Each folder, with the folders that its row names and all that theirs do."""
    allowed = {}
    for line in (ROOT / "docs/architecture.md").read_text().splitlines():
        if row := re.fullmatch(r"\| (`src/.*) \| .* \|(.*)\|", line):
            named = re.findall(r"`([\w/]+)`", row[2])
            folders = set(re.findall(r"`src/([\w/]+)`", row[1]))
            reach = {"base"}.union(folders, *(allowed[name] for name in named))
            allowed |= dict.fromkeys(folders, reach)
    return allowed


MAY_INCLUDE = read_table()


def folder_of(path):
    return str(path.parent.relative_to(SOURCE))


def included_by(path):
    return [SOURCE / name for name in re.findall(r'#include "(.*)"', path.read_text())]


def test_the_table_has_every_folder():
    assert {folder_of(path) for path in FILES} == set(MAY_INCLUDE)


@pytest.mark.parametrize("folder", sorted(MAY_INCLUDE))
def test_a_folder_includes_only_what_its_row_allows(folder):
    for path in SOURCE.glob(f"{folder}/*.[ch]"):
        assert {folder_of(other) for other in included_by(path)} <= MAY_INCLUDE[folder], path


def test_only_the_live_analyst_can_reach_the_diagnosis():
    users = {name for name in MAY_INCLUDE if "/" in name and "diagnose" in MAY_INCLUDE[name]}
    assert {name for name in users if name.startswith("tracer/")} == {"tracer/live"}


def test_the_tracer_s_files_have_no_cycle():
    """A source file and its header count as one."""
    uses = {}
    for path in SOURCE.glob("tracer/**/*.[ch]"):
        module = path.with_suffix("")
        uses.setdefault(module, set()).update(
            {p.with_suffix("") for p in included_by(path)} - {module}
        )
    assert len(list(graphlib.TopologicalSorter(uses).static_order())) > 50


def test_only_the_tracer_and_its_helpers_see_cuda_s_headers():
    for path in FILES:
        if re.search(r"#include <(cuda|cupti)", path.read_text()):
            assert "cuda" in MAY_INCLUDE[folder_of(path)], path


def test_the_rules_have_no_clock_and_no_files():
    outside = r"#include <(time|unistd|fcntl|sys/)|\b(fopen|fputs|getenv)\("
    for path in SOURCE.glob("diagnose/**/*.[ch]"):
        assert not re.search(outside, path.read_text()), path
