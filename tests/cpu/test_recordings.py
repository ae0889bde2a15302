"""The rules, replayed on traces that were recorded on a real GPU."""

import json

import pytest
from support.product import ROOT
from support.samples import SAMPLES, Sample

RECORDINGS = ROOT / "tests/recordings"
OLD_TRACES = sorted((ROOT / "tests/formats").glob("v*/*.ltrace"))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_report_gives_the_findings_of_the_live_log(product, name):
    Sample(name).check_trace(
        product, RECORDINGS / name, (RECORDINGS / name / "live.log").read_text(), is_recorded=True
    )


def test_printf_figures(product):
    def usage(name):
        return product.report_json(RECORDINGS / name)["processes"][0]["printf"]

    assert usage("printf_overflow") == {
        "capacity_bytes": 524288,
        "written_bytes": 2304 * 256,
        "peak_bytes": 524288,
        "lost_bytes": 256 * 256,
        "lost_bytes_at_least": 256 * 256,
        "printed_lines": 2048,
    }
    spread_out = usage("printf_spread_out")
    assert (spread_out["written_bytes"], spread_out["lost_bytes"]) == (4800 * 256, 0)


@pytest.mark.parametrize("trace", OLD_TRACES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_traces_and_suppressions_of_every_release_open_whole(product, trace):
    expected = json.loads(trace.with_suffix(".json").read_text())
    outcome = product.cli("report", "--format", "json", trace)
    assert (outcome.status, outcome.stderr) == (0, "")
    report = json.loads(outcome.stdout)
    assert report["processes"][0]["launches"] == expected["launches"]
    assert [[f["kind"], f["count"]] for f in report["findings"]] == expected["findings"]
    accepted = product.report_json("--suppressions", trace.with_name("all.supp"), trace)
    assert accepted["findings"] == []
