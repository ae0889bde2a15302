"""What a sample in kernels/ says it expects. docs/testing.md describes the comments."""

import re
from dataclasses import dataclass

from support.product import HEADLINE, ROOT, place

SAMPLES = sorted(path.stem for path in (ROOT / "kernels").glob("*.cu"))
KIND = re.compile(r"^launchtrace: (\w+\[[a-z-]+\])", re.MULTILINE)
SOURCE_LINE = re.compile(r"^ {10}\S.*\n", re.MULTILINE)
FACT = re.compile(r"^  \S.*?launch (#\d+)|^      \S.* (?:\S*/)?(\S+:\d+)$", re.MULTILINE)


@dataclass
class Sample:
    name: str

    @property
    def lines(self):
        return (ROOT / "kernels" / f"{self.name}.cu").read_text().splitlines()

    def setting(self, key):
        prefix = f"// {key}: "
        return next((line[len(prefix) :] for line in self.lines if line.startswith(prefix)), None)

    @property
    def variables(self):
        return dict(word.split("=") for word in (self.setting("options") or "").split())

    def marked(self, pattern):
        for number, line in enumerate(self.lines, 1):
            if match := re.search(pattern, line.partition("//")[2]):
                yield (f"{self.name}.cu", number), *match.groups()

    def check(self, report, text):
        """Compares a JSON report and the same findings as text with the sample's comments."""
        findings = report["findings"]
        text = SOURCE_LINE.sub("", text)  # it holds the very comments
        expected = list(self.marked(r'expect: ([a-z-]+)((?: "[^"]*")*)'))
        assert bool(expected) != ("// healthy" in self.lines)
        assert [f["kind"] for f in findings] == [kind for _, kind, _ in expected], text
        for finding, (where, _, quotes) in zip(findings, expected, strict=True):
            assert finding["launches"] or finding["noticed"], text
            culprit, *others = finding["launches"] or [finding["noticed"]]
            assert len(others) + 1 == int(self.setting("suspects") or 1), text
            assert place(culprit["stack"]) == where, text
            innermost = culprit["stack"][0]
            assert innermost["own"] or self.setting("through"), "CUDA's own frames are hidden"
            assert f"{where[0]}:{where[1]}\n" in text
            for quote in re.findall(r'"([^"]*)"', quotes):
                assert quote in text
        notes = [note for finding in findings for note in finding["notes"] if note["stack"]]
        for where, quote in self.marked(r'note: "([^"]*)"'):
            assert any(quote in n["message"] and place(n["stack"]) == where for n in notes), text
        for (where,) in self.marked(r"^ inside$"):
            assert place(findings[0]["device_stack"]) == where, text
        for where, call in self.marked(r"noticed: (\w+)"):
            noticed = findings[0]["noticed"]
            assert (noticed["call"], place(noticed["stack"])) == (call, where)
        lines = sum(process["printf"]["printed_lines"] or 0 for process in report["processes"])
        assert lines == int(self.setting("prints") or 0)

    def check_trace(self, product, traces, live_log, is_recorded=False):
        """A report must meet the sample's expectations, and agree with the live log. The words of a
        recorded log may since have changed, so only its kinds, launches and lines count."""
        text = product.cli("report", traces).stdout
        report = product.report_json(traces)
        self.check(report, text)
        assert KIND.findall(text) == KIND.findall(live_log)
        assert sorted(FACT.findall(text)) == sorted(FACT.findall(live_log))
        if not is_recorded:
            assert HEADLINE.findall(text) == HEADLINE.findall(live_log)
            self.check(report, live_log)
