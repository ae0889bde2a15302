"""`pytest --launchtrace` fails the test that launched a bad kernel."""

from __future__ import annotations

import os
from collections.abc import Generator
from typing import Any

import pytest

from launchtrace import shim, starting

OUTSIDE = "outside any test"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--launchtrace",
        action="store_true",
        help="trace CUDA launches, and fail the test that made a bad one",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # A conftest may start CUDA.
    if getattr(early_config.known_args_namespace, "launchtrace", False):
        start(early_config)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("launchtrace"):
        start(config)


def start(config: pytest.Config) -> None:
    if config.pluginmanager.has_plugin("launchtrace-session"):
        return
    os.environ.setdefault("LAUNCHTRACE_LOG", "findings")
    try:
        starting.start({})
    except starting.TooLate:
        raise pytest.UsageError(
            "--launchtrace came too late: another plugin has already started CUDA. "
            "Use `launchtrace run -- pytest --launchtrace`."
        ) from None
    except starting.CannotTrace as error:
        raise pytest.UsageError(str(error)) from None
    session = Session()
    config.pluginmanager.register(session, "launchtrace-session")
    config.pluginmanager.register(FreshWorkers(config, session), "launchtrace-workers")


class Session:
    """Waits for the GPU after each phase of a test, so that its findings are its own."""

    def __init__(self) -> None:
        self.reported = 0
        self.unclaimed = ""  # findings outside any test, or in one that did not fail
        # The running test's, by phase, until a failure is logged. A plugin may run it again first.
        self.pending: dict[str | None, str] = {}
        self.fault: str | None = None  # where it was, once CUDA has died in this process

    def new_findings(self, place: str = OUTSIDE) -> str:
        shim.wait()
        first, self.reported = self.reported, shim.failing_count()
        if self.reported == first:
            return ""
        records = shim.records() if shim.has_records() and not self.fault else ()
        for record in records:
            if record.finding.is_fault and not record.is_suppressed:
                self.fault = place
        return shim.describe_failing(first)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self.unclaimed += self.new_findings()
        if self.fault:
            item.add_marker(pytest.mark.skip(f"a fault {self.fault} ended CUDA in this process"))
        shim.label(item.nodeid)
        try:
            return (yield)
        finally:
            shim.label(None)
            self.unclaimed += "".join(self.pending.values())
            self.pending.clear()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        findings = self.pending.get(report.when, "") + self.new_findings(f"in {report.nodeid}")
        if not findings:
            return report
        self.pending[report.when] = findings
        report.sections = [(name, text.replace(findings, "")) for name, text in report.sections]
        if not hasattr(report, "wasxfail"):
            earlier = f"\n{report.longreprtext}" if report.failed else ""
            report.outcome = "failed"
            report.longrepr = findings + earlier
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        if report.failed:
            self.pending.pop(report.when, None)
        return (yield)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: object) -> None:
        self.unclaimed += getattr(node, "workeroutput", {}).get("launchtrace", "")

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self.unclaimed += self.new_findings()
        getattr(session.config, "workeroutput", {})["launchtrace"] = self.unclaimed
        if self.unclaimed and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.unclaimed:
            terminalreporter.section("launchtrace findings that failed no test", red=True)
            terminalreporter.write(self.unclaimed)


class FreshWorkers:
    """Under xdist, a worker whose CUDA has died leaves, and is replaced as if it had crashed.

    xdist then makes up a report for the running test. So the worker leaves without reporting that
    test's teardown, and the made-up report takes its place.
    """

    def __init__(self, config: pytest.Config, session: Session) -> None:
        self.config, self.session = config, session
        self.workers = 0
        self.leaving: set[tuple[object, str]] = set()  # a worker, and its last test
        self.last_test: str | None = None  # of this process, if it is a worker that will leave
        self.has_more_tests = False

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        from xdist.dsession import get_default_max_worker_restart

        most = get_default_max_worker_restart(self.config)
        self.workers += 1
        # The other ways to distribute would run the guilty test again.
        goes_on = self.config.getoption("dist") in ("load", "worksteal")
        node.workerinput["launchtrace_may_leave"] = goes_on and self.workers <= (most or 0)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, nextitem: pytest.Item | None) -> None:
        self.has_more_tests = nextitem is not None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        try:
            return (yield)
        finally:
            if self.last_test == item.nodeid:
                self.leave(item)

    def leave(self, item: pytest.Item) -> None:
        self.last_test = None
        try:
            item.ihook.pytest_runtest_teardown(item=item, nextitem=None)  # the wider fixtures
        finally:
            os._exit(0)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if (farewell := getattr(report, "launchtrace_farewell", None)) is not None:
            self.session.unclaimed += farewell
            self.leaving.add((report.node, report.nodeid))
        elif self.must_leave() and report.when != "teardown":
            self.last_test = report.nodeid
            pending = "".join(self.session.pending.values())
            vars(report)["launchtrace_farewell"] = self.session.unclaimed + pending
            self.session.unclaimed = ""

    def must_leave(self) -> bool:
        may_leave = getattr(self.config, "workerinput", {}).get("launchtrace_may_leave")
        is_from_a_test = self.session.fault not in (None, OUTSIDE)
        return bool(may_leave and is_from_a_test and self.has_more_tests)

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, report: pytest.TestReport) -> None:
        if (report.node, report.nodeid) in self.leaving:
            report.outcome, report.when, report.longrepr = "passed", "teardown", None
