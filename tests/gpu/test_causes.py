"""What the driver's record of a fault gives."""

import pytest
from support.scenes import words_of

SAYS = {"null": "null", "freed": "was freed", "host": "ordinary host memory"}


@pytest.mark.parametrize("seed", range(100))
def test_the_access_and_the_page_are_right(product, gpu, seed):
    traced = product.traced(product.build / "tests/gpu/programs/page_trial", seed, log="findings")
    kind, address, place, error = traced.stdout.split()
    if place == "host" and gpu["pageable memory access"]:
        pytest.skip("this GPU can use host memory")
    print(traced.stdout, traced.stderr)
    finding = traced.finding
    if finding["access"]["granularity_bytes"] == 1:  # the processor refused it, and sought no page
        assert (finding["access"]["address"], finding["access"]["kind"]) == (address, None)
        assert place not in SAYS
        functions = [frame["function"] for frame in finding["device_stack"]]
        assert functions == ["atomicAdd"] * (kind == "atomic") + ["touch"]
        return
    assert error == "cudaErrorIllegalAddress"
    page = hex(int(address, 16) // 4096 * 4096)
    assert finding["access"] == {"kind": kind, "address": page, "granularity_bytes": 4096}
    assert SAYS.get(place, "") in words_of(finding)
    assert place == "freed" or "was freed" not in words_of(finding)
    assert any(work["kernel"].startswith("touch") for work in finding["launches"])
