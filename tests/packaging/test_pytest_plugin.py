"""`pytest --launchtrace`, from the wheel."""

import re

import pytest
from junitparser import JUnitXml

JUNIT = "--junit-xml=results.xml"
USER_TESTS = """import ctypes, pytest
cuda = ctypes.CDLL("libcudart-standin.so")
def test_healthy():
    cuda.launch(b"good", 1, 1, 0)
def test_refused():
    cuda.launch(b"big", 1, 4096, 0)
def test_launches():
    cuda.launch(b"faulty", 1, 1, 0)
def test_notices():
    assert cuda.synchronise() == 0
"""


def results_in(product):
    (suite,) = JUnitXml.fromfile(str(product.scratch / "results.xml"))
    results = {
        case.name.removeprefix("test_"): "+".join(type(r).__name__.lower() for r in case.result)
        or "passed"
        for case in suite
    }
    assert len(results) == len(list(suite)) == suite.tests
    return results


@pytest.mark.parametrize("mode", ["plain", "xdist", "gated"])
@pytest.mark.usefixtures("standin")
def test_pytest_fails_the_test_that_launched(product, environment, mode):
    (product.scratch / "test_user.py").write_text(USER_TESTS)
    command = [environment / "bin/pytest", "--launchtrace", JUNIT, *["-n", 2] * (mode == "xdist")]
    outcome = product.native(
        *[environment / "bin/launchtrace", "run"] * (mode == "gated"), *command
    )
    assert results_in(product) == {
        "healthy": "passed",
        "refused": "failure",
        "launches": "failure",
        "notices": "passed" if mode == "xdist" else "skipped",
    }
    assert re.search(r"test_launches +test_user.py:8", outcome.stdout)
    failures = outcome.stdout.partition("short test summary")[0]
    assert failures.count("error[launch-rejected]") == 1
    product.native(environment / "bin/pytest", JUNIT)
    assert list(results_in(product).values()) == ["passed"] * 3 + ["failure"]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.usefixtures("standin")
def test_pytest_fails_for_a_finding_outside_any_test(product, environment, workers):
    source = USER_TESTS.partition("def test_refused")[0] + 'cuda.launch(b"big", 1, 4096, 0)'
    (product.scratch / "test_user.py").write_text(source)
    outcome = product.native(environment / "bin/pytest", "--launchtrace", "-n", workers)
    assert (outcome.status, "failed no test" in outcome.stdout) == (1, True), outcome.stdout


@pytest.mark.usefixtures("standin")
def test_an_expected_failure_does_not_hide_a_finding(product, environment):
    marked = "import pytest\n@pytest.mark.xfail\ndef test_refused"
    (product.scratch / "test_user.py").write_text(USER_TESTS.replace("def test_refused", marked))
    outcome = product.native(environment / "bin/pytest", "--launchtrace", "-k", "refused")
    assert (outcome.status, "error[launch-rejected]" in outcome.stdout) == (1, True), outcome.stdout


@pytest.mark.usefixtures("standin")
def test_a_test_that_is_run_again_still_fails(product, environment):
    (product.scratch / "test_user.py").write_text(USER_TESTS)
    outcome = product.native(environment / "bin/pytest", "--launchtrace", "--reruns=2")
    failed = re.findall(r"^FAILED test_user.py::(\w+)", outcome.stdout, re.MULTILINE)
    assert (outcome.status, failed) == (1, ["test_refused", "test_launches"]), outcome.stdout
    assert "failed no test" not in outcome.stdout


FAULTS_ONCE = """import ctypes, os, pytest
def test_once():
    if os.path.exists("ran"):
        return LATER
    os.mkdir("ran")
    ctypes.CDLL("libcudart-standin.so").launch(b"faulty", 1, 1, 0)
def test_other():
    pass
"""
FORGIVES = """import pytest
@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    item.config.pluginmanager.register(Forgiving())
    return (yield)
class Forgiving:
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self):
        report = yield
        report.outcome = "passed"
        return report
"""


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("how", ["None", "pytest.skip()", "a plugin"])
@pytest.mark.usefixtures("standin")
def test_a_failure_that_is_taken_back_fails_the_session(product, environment, workers, how):
    words = ["-n", workers, "--reruns=1"]
    if how == "a plugin":
        (product.scratch / "conftest.py").write_text(FORGIVES)
        how = "None"
    (product.scratch / "test_user.py").write_text(FAULTS_ONCE.replace("LATER", how))
    outcome = product.native(environment / "bin/pytest", "--launchtrace", *words)
    assert (outcome.status, "error[kernel-fault]" in outcome.stdout) == (1, True), outcome.stdout


def test_pytest_refuses_a_mistyped_variable(product, environment):
    variables = {"LAUNCHTRACE_FAILON": "warning"}
    outcome = product.native(environment / "bin/pytest", "--launchtrace", env=variables)
    assert (outcome.status, "did you mean LAUNCHTRACE_FAIL_ON?" in outcome.stderr) == (4, True)


FAULTS = """import ctypes, os, pytest
cuda = ctypes.CDLL("libcudart-standin.so")
@pytest.fixture(scope="session", autouse=True)
def resource():
    os.mkdir(f"held-{os.getpid()}")
    yield
    os.rmdir(f"held-{os.getpid()}")
@pytest.fixture
def faults_at_teardown():
    yield
    cuda.launch(b"faulty", 1, 1, 0)
@pytest.mark.parametrize("n", range(8))
def test_(n, request):
    if n in FAULTY:
        HOW
    else:
        assert cuda.launch(b"good", 1, 1, 0) == cuda.synchronise() == 0
"""


@pytest.fixture
def faults(product, environment, standin):
    """Gives the output, and a letter for each test's result."""

    def run(faulty, *words, how='cuda.launch(b"faulty", 1, 1, 0)'):
        source = FAULTS.replace("FAULTY", str(faulty)).replace("HOW", how)
        (product.scratch / "test_user.py").write_text(source)
        outcome = product.native(environment / "bin/pytest", "--launchtrace", "-rs", JUNIT, *words)
        assert (outcome.status in (1, 2), "INTERNALERROR" in outcome.stdout) == (True, False)
        assert list(product.scratch.glob("held-*")) == []
        return outcome.stdout, "".join(r[0] for _, r in sorted(results_in(product).items()))

    return run


def test_the_tests_after_a_fault_are_skipped_with_a_pointer(faults):
    output, results = faults([2])
    assert results == "ppfsssss"
    assert "a fault in test_user.py::test_[2] ended CUDA" in output


@pytest.mark.parametrize(
    ("faulty", "words", "expected"),
    [
        ([1, 2, 7], "-n1", "pffppppf"),
        ([0, 3, 5], "-n2 --dist=worksteal", "fppfpfpp"),
        ([2], "-n1 --dist=loadfile", "ppfsssss"),
        ([2], "-n1 -x", "ppf"),
    ],
)
def test_xdist_goes_on_in_a_fresh_worker_where_it_can(faults, faulty, words, expected):
    assert faults(faulty, *words.split())[1] == expected


def test_no_more_workers_leave_than_xdist_replaces(faults):
    assert sorted(faults(range(8), "-n1", "--max-worker-restart=2")[1]) == list("fffsssss")


def test_a_fault_at_teardown_costs_one_more_test(faults):
    assert faults([2], "-n1", how='request.getfixturevalue("faults_at_teardown")')[1] == "ppespppp"


def test_a_worker_that_leaves_hands_over_what_failed_no_test(faults):
    output, results = faults([2], "-n1", how='cuda.launch(b"faulty", 1, 1, 0); pytest.xfail()')
    assert results == "ppsppppp"
    assert output.partition("failed no test")[2].count("error[kernel-fault]") == 1
