import signal

import pytest
from support.samples import SAMPLES, Sample


def skip_if_unfit(sample, gpu):
    architecture = gpu["architecture"]
    if architecture < int((sample.setting("needs") or "sm_0")[3:]):
        pytest.skip(f"needs {sample.setting('needs')}")
    if sample.setting("not on") == f"sm_{architecture}" or gpu.get(sample.setting("not with")):
        pytest.skip("this GPU does not fail that way")


def run_until_undisturbed(run):
    """The driver's 100 ms timer now and then prints in the middle of an overflowing kernel."""
    for _ in range(5):
        outcome = run()
        drains = outcome.events("printf-drain")
        if len(drains) == 1 and drains[0]["written_before"] == drains[0]["written_after"]:
            break
    return outcome


@pytest.mark.parametrize("name", SAMPLES)
def test_sample(product, gpu, name, keep_recording):
    sample = Sample(name)
    skip_if_unfit(sample, gpu)
    (product.scratch / name).symlink_to(product.build / "kernels" / name)

    def run():
        return product.traced(f"./{name}", env=sample.variables)

    traced = run_until_undisturbed(run) if name == "printf_overflow" else run()
    sample.check_trace(product, traced.traces, traced.stderr)
    keep_recording(name, traced)

    native = product.native(f"./{name}")
    ending = sample.setting("ends with")
    assert traced.status == native.status == (-signal.Signals[ending] if ending else 0)
    if name == "hello_no_sync":
        assert (native.stdout, len(traced.stdout.splitlines())) == ("", 10)
    elif name not in ("printf_overflow", "printf_33_values"):  # the GPU chooses what they print
        assert sorted(traced.stdout.splitlines()) == sorted(native.stdout.splitlines())


@pytest.mark.parametrize("name", ["printf_33_values", "printf_overflow"])
def test_a_printer_is_named_when_launches_block(product, name):
    sample = Sample(name)
    variables = sample.variables | {"CUDA_LAUNCH_BLOCKING": 1}
    traced = run_until_undisturbed(
        lambda: product.traced(product.build / "kernels" / name, env=variables)
    )
    sample.check_trace(product, traced.traces, traced.stderr)


@pytest.mark.parametrize("name", [name for name in SAMPLES if "// healthy" in Sample(name).lines])
def test_a_healthy_sample_passes_every_check(product, gpu, name):
    sample, program = Sample(name), product.build / "kernels" / name
    skip_if_unfit(sample, gpu)
    traced = product.traced(program, env=sample.variables, check="all")
    assert (traced.status, traced.findings) == (0, []), traced.stderr
    assert sorted(traced.stdout.split()) == sorted(product.native(program).stdout.split())
