"""`pytest --launchtrace` fails the test that launched a bad kernel."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Generator

import pytest

from launchtrace import command_path
from launchtrace.shim import INJECTION, TRACER, Shim

WRONG_OPTION = 2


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


def check_options() -> None:
    """The tracer's own complaint would vanish in the captured output of a test that passes."""
    variables = os.environ | {"LAUNCHTRACE_OUTPUT": "", "LAUNCHTRACE_FORMAT": ""}
    variables["TMPDIR"] = tempfile.gettempdir()
    words = [str(command_path()), "run", "--allow-no-launches", "--", "/bin/true"]
    checked = subprocess.run(words, env=variables, capture_output=True, check=False)
    if checked.returncode == WRONG_OPTION:
        raise pytest.UsageError(checked.stderr.decode(errors="replace").strip())


def start(config: pytest.Config) -> None:
    if config.pluginmanager.has_plugin("launchtrace-session"):
        return
    check_options()
    os.environ.setdefault("LAUNCHTRACE_LOG", "findings")
    # A process that inherited the variable has been traced from its start.
    inherited = TRACER in os.environ.get(INJECTION, "")
    shim = Shim()
    if not inherited and shim.cuda_started_untraced():
        raise pytest.UsageError(
            "--launchtrace came too late: another plugin has already started CUDA. "
            "Use `launchtrace run -- pytest --launchtrace`."
        )
    if TRACER not in (tool := shim.injected_tool()):
        raise pytest.UsageError(f"--launchtrace cannot trace: {INJECTION} names {tool}")
    config.pluginmanager.register(Session(shim), "launchtrace-session")


class Session:
    """Waits for the GPU after each phase of a test, so that its findings are its own."""

    def __init__(self, shim: Shim) -> None:
        self.shim = shim
        self.reported = 0
        self.unclaimed = ""  # findings outside any test, or in one that is expected to fail

    def new_findings(self) -> str:
        self.shim.wait()
        first, self.reported = self.reported, self.shim.finding_count()
        return self.shim.describe_findings(first) if self.reported > first else ""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self.unclaimed += self.new_findings()
        self.shim.label(item.nodeid)
        try:
            return (yield)
        finally:
            self.shim.label(None)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        findings = self.new_findings()
        if findings:
            report.sections = [(name, text.replace(findings, "")) for name, text in report.sections]
        if hasattr(report, "wasxfail"):
            self.unclaimed += findings
        elif findings:
            earlier = f"\n{report.longreprtext}" if report.failed else ""
            report.outcome = "failed"
            report.longrepr = findings + earlier
        return report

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
