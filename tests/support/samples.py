"""What a sample in kernels/ says it expects. docs/testing.md describes the comments."""

import re
from dataclasses import dataclass

from support.product import HEADLINE, ROOT, place

SAMPLES = sorted(path.stem for path in (ROOT / "kernels").glob("*.cu"))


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
        expected = list(self.marked(r'expect: ([a-z-]+)((?: "[^"]*")*)'))
        assert bool(expected) != ("// healthy" in self.lines)
        assert [f["kind"] for f in findings] == [kind for _, kind, _ in expected], text
        for finding, (where, _, quotes) in zip(findings, expected, strict=True):
            (culprit,) = finding["launches"] or [finding["noticed"]]
            assert place(culprit["stack"]) == where, text
            assert culprit["stack"][0]["own"], "CUDA's own frames are hidden"
            assert f"{where[0]}:{where[1]}\n" in text
            for quote in re.findall(r'"([^"]*)"', quotes):
                assert quote in text
        notes = [note for finding in findings for note in finding["notes"] if note["stack"]]
        for where, quote in self.marked(r'note: "([^"]*)"'):
            assert any(quote in n["message"] and place(n["stack"]) == where for n in notes), text
        for where, call in self.marked(r"noticed: (\w+)"):
            noticed = findings[0]["noticed"]
            assert (noticed["call"], place(noticed["stack"])) == (call, where)
        lines = sum(process["printf"]["printed_lines"] or 0 for process in report["processes"])
        assert lines == int(self.setting("prints") or 0)

    def check_trace(self, product, traces, live_log):
        """The live log and a later report must both meet the sample's expectations."""
        text = product.cli("report", traces).stdout
        assert HEADLINE.findall(text) == HEADLINE.findall(live_log)
        report = product.report_json(traces)
        self.check(report, text)
        self.check(report, live_log)
