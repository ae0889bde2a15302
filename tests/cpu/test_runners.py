"""What CTest, and the readers of JUnit and SARIF, get from a run."""

import gzip
import json
import re

import pytest
from junitparser import JUnitXml
from sarif_pydantic import Sarif
from support.product import ROOT


def cases_in(path):
    suites = JUnitXml.fromfile(str(path))
    return [(case.classname, case.name, case.is_passed) for suite in suites for case in suite]


@pytest.fixture
def ctest(product, app, unsanitized):
    """Runs the tests of a CTestTestfile.cmake, and gives each finding's kernel and label."""

    def run(text, *words):
        folder = product.scratch / "a build"
        (folder / "case").mkdir(parents=True)
        (folder / "script").write_text(f'#!/bin/sh\n"{app}" launch "$1"\ntrue\n')
        (folder / "script").chmod(0o755)
        text = text.replace("APP", f'"{app}"').replace("CASE", f'"{folder}/case"')
        (folder / "CTestTestfile.cmake").write_text(text)
        gated = product.gated("--output=junit.xml", "ctest", "--test-dir", folder, *words)
        assert "Test time" in (folder / "Testing/Temporary/LastTest.log").read_text()
        found = [(f["launches"][0]["kernel"], f["label"]) for f in gated.findings]
        return sorted(found, key=str)

    return run


def test_findings_and_cases_have_the_names_of_ctest_s_tests(product, ctest):
    text = """add_test(passes APP launch good sync)
        add_test([=[a <b> é]=] APP launch faulty1)
        add_test(script ./script faulty2)
        add_test(launcher env A=1 APP launch faulty3)
        add_test(labels APP label own launch big,1,4096 label "" launch faulty4)"""
    assert ctest(text, "-j", 4) == [
        ("big", "own"),
        ("faulty1", "a <b> é"),
        ("faulty2", "script"),
        ("faulty3", "launcher"),
        ("faulty4", "labels"),
    ]
    cases = cases_in(product.scratch / "junit.xml")
    assert {("app", "passes", True), ("app", "a <b> é", False)} < set(cases)


def test_tests_with_one_command_are_told_apart_or_left_unnamed(ctest):
    text = """add_test(plain APP launch faulty1)
        add_test(elsewhere APP launch faulty1)
        add_test(variable APP launch faulty1)
        set_tests_properties(elsewhere PROPERTIES WORKING_DIRECTORY CASE)
        set_tests_properties(variable PROPERTIES ENVIRONMENT "A=1;B=2")
        add_test(twin APP launch faulty2)
        add_test(other_twin env APP launch faulty2)
        set_tests_properties(twin PROPERTIES WORKING_DIRECTORY .)"""
    named = [("faulty1", name) for name in ("elsewhere", "plain", "variable")]
    assert ctest(text) == [*named, ("faulty2", None)]


def test_junit_names_are_the_same_in_every_run_and_come_once(product, app, unsanitized):
    script = f"{app} launch a sync; {app} launch faulty; RANK=3 {app} launch b sync"
    product.cli("run", "--output=junit.xml", "sh", "-c", script)
    path = product.scratch / "junit.xml"
    assert cases_in(path) == [("app", "app", False), ("app, rank 3", "app", True)]
    assert [suite.name for suite in JUnitXml.fromfile(str(path))] == ["app", "app, rank 3"]
    assert re.search(r"\n  in process \d+ on ", path.read_text())


@pytest.fixture
def sarif(product, build_host):
    def render(body, **options):
        source = f"#include <launchtrace.h>\nint main(void) {{\n{body}}}"
        host = build_host(source, "host.c", "-I", ROOT / "include")
        traced = product.traced(host, log="findings", log_file="/dev/null", **options)
        text = product.cli("report", "--format=sarif", traced.traces).stdout
        assert len(gzip.compress(text.encode(), 1)) < 10e6
        Sarif.model_validate_json(text)
        return json.loads(text)["runs"][0]

    return render


def left_out(run):
    return run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"]


def test_sarif_folds_one_mistake_under_many_labels(sarif):
    run = sarif("""for (char name[] = "a"; *name < 'f'; ++*name) {
        launchtrace_label(name); launch("big", 1, 4096, 0); }""")
    assert [result["occurrenceCount"] for result in run["results"]] == [5]


def test_sarif_folds_suspects_of_one_line(sarif):
    body = """launch_with("guilty", 0, 0, 200000);
        for (int i = 0; i < 20; i++) launch("plain", 1, 1, 0);
        synchronise();"""
    run = sarif(body, markers="off")
    (result,) = run["results"]
    messages = [place["message"]["text"] for place in result["relatedLocations"]]
    assert (messages.count("another suspect"), "invocations" in run) == (1, False)


def test_sarif_keeps_to_1000_related_locations(sarif):
    body = 'launch("plain", 1, 1, 0);\n' * 1200 + 'launch("faulty", 1, 1, 0); synchronise();'
    run = sarif(body, markers="off")
    related = run["results"][0]["relatedLocations"]
    assert [place["id"] for place in related] == list(range(1, 1001))
    assert related[0]["message"]["text"].startswith("noticed later")
    assert left_out(run).startswith("0 results and 201 related locations are left out")


def test_sarif_keeps_to_25000_results(sarif, unsanitized):
    run = sarif("""for (int i = 0; i < 25010; i++) {
        char name[16]; sprintf(name, "k%d", i); launch(name, 1, 4096, 0); last_error(); }""")
    assert (len(run["results"]), left_out(run).split(" and ")[0]) == (25000, "10 results")
