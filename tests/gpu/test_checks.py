"""The check option, on a real GPU."""

import pytest
from support.checks import CASES, seeded_bugs


@pytest.mark.parametrize("case", [case for case in CASES if case.real], ids=str)
def test_case(product, case):
    case.run(product)


@pytest.mark.parametrize("bug", seeded_bugs(48), ids=str)
def test_memory_bug(product, bug):
    bug.run(product)


def test_a_kernel_that_launches_kernels_gets_a_note(product, scenarios):
    traced = product.traced(scenarios.with_name("device_launch"), "tail")
    (note,) = traced.process["notes"]
    assert note.startswith("`parent` can launch kernels itself")
