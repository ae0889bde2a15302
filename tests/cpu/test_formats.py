"""Each format is read back by a parser that is not ours, with hostile names and paths."""

import json
import re
from urllib.parse import unquote

import pytest
from junitparser import JUnitXml
from sarif_pydantic import Sarif
from support.product import ROOT

HOSTILE = 'faulty<a href="x">&amp;]]>{0}[l](1)\\\x1b[2J\x07\n\x7f\u009b\u202e\udcff\U0001f600'
PATH = "src/a b&<c>#%é.c"
SOURCE = """#include <launchtrace.h>
int main(int count, char **words) {
    launchtrace_label("passes"); launch("good", 2, 3, 0); synchronise();
    launchtrace_label(words[1]); launch(words[1], 1, 1, 0);
    synchronise();
}"""


@pytest.fixture
def render(product, build_host):
    (product.scratch / ".git").mkdir()
    traced = product.traced(build_host(SOURCE, PATH, "-I", ROOT / "include"), HOSTILE, log="all")

    def render(form, *words):
        output = product.cli("report", "--format", form, *words, traced.traces).stdout
        for text in (output, traced.stderr):
            assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\udc80-\udcff]", text)
        return output

    return render


def test_text(render):
    text = render("text")
    assert "\\x1b[2J\\x07\\x0a" in text
    assert re.search(r"1 +- +good at main \(a b.*:3\) <<<\(2,1,1\), \(3,1,1\)>>>", text)
    assert "the syncs that waited longest" in text
    assert "good at" not in render("text", "--kernel", "faulty*")


def test_json_keeps_names_whole(render):
    document = json.loads(render("json"))
    assert document["version"] == 1
    (finding,) = document["findings"]
    assert finding["launches"][0]["kernel"] == HOSTILE.replace("\udcff", "\\xff")
    assert {"pid", "host", "rank", "command", "complete", "launches", "syncs", "printf"} <= set(
        document["processes"][0]
    )
    assert {
        "kind",
        "severity",
        "pid",
        "count",
        "error",
        "message",
        "help",
        "noticed",
        "notes",
    } <= set(finding)
    assert {"number", "grid", "block", "shared_bytes", "stream"} <= set(finding["launches"][0])
    assert {"function", "file", "line", "module"} <= set(finding["noticed"]["stack"][0])


def test_events(render):
    events = [json.loads(line) for line in render("events", "--kernel", "good").split("\n")[:-1]]
    (launch,) = [event for event in events if event["event"] == "launch"]
    assert (launch["grid"], launch["block"], launch["device"]) == ([2, 1, 1], [3, 1, 1], 0)


def test_junit(render):
    (suite,) = JUnitXml.fromstring(render("junit").encode())
    passes, fails = suite
    assert (suite.tests, suite.failures, passes.name, passes.is_passed) == (2, 1, "passes", True)
    assert fails.name.startswith('faulty<a href="x">&amp;]]>')
    assert fails.result[0].type == "kernel-fault"
    assert f"{PATH}:4" in fails.result[0].text


def test_sarif(render):
    log = Sarif.model_validate_json(render("sarif"))
    (result,) = log.runs[0].results
    place = result.locations[0].physical_location
    assert (log.version, result.rule_id, result.level) == ("2.1.0", "kernel-fault", "error")
    assert (unquote(place.artifact_location.uri), place.region.start_line) == (PATH, 4)
    assert re.fullmatch(r"[\w/%.-]+", place.artifact_location.uri, re.ASCII)
    assert "{{0}}\\[l\\](1)" in result.message.text


def test_sarif_outside_the_source_root(render):
    assert '"uri": "file:///' in render("sarif", "--source-root", "/elsewhere")


def test_timeline(render):
    events = json.loads(render("timeline"))["traceEvents"]
    timed = [event for event in events if event["ph"] != "M"]
    assert [event["cat"] for event in timed] == ["label", "launch", "sync"] * 2 + ["finding"]
    assert all(event["dur"] >= 0 for event in timed if event["ph"] == "X")
    assert timed[0]["ts"] <= timed[-1]["ts"]


def test_run_writes_a_format_beside_its_summary(product):
    gated = product.cli("run", "--format", "junit", "--output", "out.xml", "true")
    (suite,) = JUnitXml.fromfile(str(product.scratch / "out.xml"))
    assert (gated.status, suite.failures, "not-traced" in gated.stderr) == (1, 1, True)


STARTS = {
    "json": '{\n  "version"',
    "junit": "<?xml",
    "timeline": '{"display',
    "text": "launchtrace",
}


@pytest.mark.parametrize("command", ["run", "report"])
@pytest.mark.parametrize(
    ("words", "written"),
    [
        (
            "--output a.json --output b.xml --output c",
            {"a.json": "json", "b.xml": "junit", "c": "text"},
        ),
        (
            "--format timeline --output a.json --output b.xml",
            {"a.json": "timeline", "b.xml": "junit"},
        ),
        ("--output a --format json --output b --output c", {"a": "text", "b": "json", "c": "json"}),
        (
            "--output a.xml --output b.json --format timeline",
            {"a.xml": "junit", "b.json": "timeline"},
        ),
        ("--output a.xml --format json --output ./a.xml", {"a.xml": "json"}),
    ],
)
def test_several_outputs(product, app, command, words, written):
    for name in written:
        (product.scratch / name).write_text("stale " * 10_000)
    operands = [app, "launch", "faulty"]
    operands = operands if command == "run" else [product.traced(*operands).traces]
    assert product.cli(command, *words.split(), *operands).status == (command == "run")
    for name, form in written.items():
        text = (product.scratch / name).read_text()
        assert text.startswith(STARTS[form])
        assert ("kernel-fault" in text, "stale " in text) == (True, False)


@pytest.mark.parametrize("command", ["run", "report"])
def test_a_bad_output_costs_no_other_its_content(product, command):
    (product.scratch / "kept").write_text("earlier")
    operand = "true" if command == "run" else ROOT / "tests/recordings/trap"
    outcome = product.cli(command, "--output=kept", "--output=missing/new", operand)
    assert (outcome.status, "cannot write missing/new" in outcome.stderr) == (2, True)
    assert (product.scratch / "kept").read_text() == "earlier"


def test_a_pipe_serves_one_output(product):
    outcome = product.cli("report", "--output=a", "--output=b", "/dev/stdin", input="")
    assert (outcome.status, "is a pipe" in outcome.stderr) == (2, True)


def test_junit_shows_a_crash_that_left_no_finding(product, app):
    product.cli("run", "--output", "out.xml", app, "launch", "a", "sync", "end", "abort")
    report = JUnitXml.fromfile(str(product.scratch / "out.xml"))
    assert [(suite.failures, suite.errors) for suite in report] == [(0, 0), (0, 1)]


@pytest.mark.parametrize("program", ["true", "./missing"])
def test_every_sarif_result_has_a_location(product, program):
    product.cli("run", "--output", "out.sarif", program)
    (result,) = (
        Sarif.model_validate_json((product.scratch / "out.sarif").read_text()).runs[0].results
    )
    assert result.locations[0].physical_location.artifact_location.uri == "launchtrace"


@pytest.mark.parametrize("victim", ["renamed", "accepted"])
def test_the_output_never_overwrites_an_input(product, victim):
    trace = (ROOT / "tests/formats/v1/stale_error.ltrace").read_bytes()
    inputs = {"renamed": trace, "accepted": b"[a]\nlabel: x\n"}
    for name, content in inputs.items():
        (product.scratch / name).write_bytes(content)
    outcome = product.cli("report", "--suppressions=accepted", f"--output=./{victim}", "renamed")
    assert (outcome.status, "would overwrite" in outcome.stderr) == (2, True)
    assert (product.scratch / victim).read_bytes() == inputs[victim]


def test_events_before_a_finding_use_its_stored_lines(product):
    trace = ROOT / "tests/recordings/fault_blames_memcpy"
    text = product.cli("report", "--log", "all", trace).stdout
    assert re.search(r"#101 scatter.* at update_cells \(fault_blames_memcpy.cu:\d+\)", text)
    assert "missing or changed" in text


def test_the_kernel_filter_looks_inside_graphs(product):
    trace = ROOT / "tests/recordings/graph_fault"
    assert "  graph 1 at " in product.cli("report", "--kernel", "scatter", trace).stdout
    assert "no launch passes the filters" in product.cli("report", "--kernel", "x", trace).stdout


@pytest.mark.parametrize("page", ["options", "findings"])
def test_the_docs_hold_the_current_reference(product, page):
    assert product.cli("reference", page).stdout in (ROOT / f"docs/{page}.md").read_text()


def test_explain_comes_from_the_same_source_as_the_docs(product):
    explained = product.cli("explain", "Kernel-Fault").stdout
    assert f"## {explained}" in (ROOT / "docs/findings.md").read_text()
