"""What is logged, and that real CUDA programs behave as they do without the tracer."""

import re
import sys
import time

import pytest
from support.product import ROOT, line_of, place


def test_every_form_of_launch_and_sync(product, scenarios):
    traced = product.traced(scenarios, "forms", log="all")
    assert traced.findings == []
    assert traced.stdout == product.native(scenarios, "forms").stdout
    launches = traced.events("launch")
    assert [(launch["grid"][0], launch["call"]) for launch in launches] == [
        (1, "cudaLaunchKernel"),
        (2, "cudaLaunchKernel"),
        (3, "cudaLaunchCooperativeKernel"),
        (4, "cudaLaunchKernelExC"),
        (5, "cuLaunchKernel"),
        (6, "cuLaunchCooperativeKernel"),
        (7, "cuLaunchKernelEx"),
        (8, "cudaLaunchKernel"),
        (9, "cudaLaunchKernel"),
    ]
    assert {launch["stack"][0]["function"] for launch in launches} == {"forms"}
    assert launches[0]["kernel"] == "add(int*, int)"
    assert (launches[1]["shared_bytes"], launches[3]["cluster"]) == (16, [2, 1, 1])
    assert [(sync["call"], sync["launches"]) for sync in traced.events("sync")] == [
        ("cudaDeviceSynchronize", 0),
        ("cudaStreamSynchronize", 1),
        ("cudaEventSynchronize", 5),
        ("cudaMemcpy", 1),
        ("cudaDeviceReset", 1),
        ("cudaDeviceSynchronize", 1),
    ]
    assert traced.process["printf"]["written_bytes"] == 17 * 256


def test_a_compiled_cluster_shape_is_logged(product, scenarios):
    assert product.traced(scenarios, "compiled_cluster").events("launch")[0]["cluster"] == [2, 1, 1]


def test_the_pending_error_is_untouched(product, scenarios):
    traced = product.traced(scenarios, "error_stays_pending")
    assert traced.stdout == product.native(scenarios, "error_stays_pending").stdout
    assert traced.kinds == ["launch-rejected", "stale-error"]


@pytest.mark.parametrize("options", [{}, {"sync_each_launch": "on"}])
def test_many_threads_while_another_captures(product, scenarios, options):
    traced = product.traced(scenarios, "threads_beside_a_capture", 8, 2000, **options)
    assert (traced.stdout, traced.findings) == ("16000\n", [])
    assert traced.process["launches"] == 16001


def test_thousands_of_short_lived_threads_streams_and_events(product, scenarios):
    traced = product.traced(scenarios, "short_lives")
    assert (traced.stdout, traced.findings) == ("6000\n", [])
    assert traced.events("sync")[1]["launches"] == 6000


def test_the_wait_at_exit_is_bounded(product, scenarios):
    traced = product.traced(scenarios, "running_at_exit", exit_wait_s=0.2)
    assert (traced.status, traced.kinds) == (0, ["not-traced"])
    begins, ends = traced.events("exit-wait")
    assert ends["time_ns"] - begins["time_ns"] < 1e9


def test_exit_while_other_threads_launch(product, scenarios):
    traced = product.traced(scenarios, "exit_while_launching")
    assert (traced.status, traced.stdout) == (0, "leaving\n"), traced.stderr
    assert traced.process["complete"]


def test_fork_and_spawn_in_the_middle_of_launches(product, scenarios):
    traced = product.traced(scenarios, "fork_while_launching")
    assert (traced.status, traced.stdout, traced.findings) == (0, "0\n", [])


def test_launches_from_exit_handlers(product, scenarios):
    traced = product.traced(scenarios, "launch_in_exit_handlers")
    assert (traced.status, traced.stdout, traced.findings) == (0, "0\n", [])
    assert traced.process["launches"] == 3


def test_a_launch_from_a_library_constructor(product):
    library = product.build / "tests/gpu/programs/early_library"
    traced = product.traced("true", env={"LD_PRELOAD": f"{product.preload}:{library}"})
    source = ROOT / "tests/gpu/programs/early_library.cu"
    assert traced.status == 0
    stack = traced.finding["launches"][0]["stack"]
    assert place(stack) == (source.name, line_of(source, "the constructor's launch"))


def test_injection_alone(product):
    tracer = product.preload.resolve().with_name("liblaunchtrace.so")
    variables = {"CUDA_INJECTION64_PATH": tracer, "LAUNCHTRACE_ERROR_EXITCODE": 9}
    outcome = product.native(product.build / "kernels/fault_never_waited_for", env=variables)
    assert outcome.status == 9
    assert "error[kernel-fault]" in outcome.stderr


SUBSCRIBES_FIRST = """
import ctypes, sys
ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
process, cuda, calls = ctypes.CDLL(None), ctypes.CDLL("libcuda.so.1"), []
callback = ctypes.CFUNCTYPE(None)(lambda: calls.append(1))
handle, context = ctypes.c_void_p(), ctypes.c_void_p()
DRIVER_API, CTX_SYNCHRONIZE = 1, 17
assert process.cuptiSubscribe(ctypes.byref(handle), callback, None) == 0
assert process.cuptiEnableCallback(1, handle, DRIVER_API, CTX_SYNCHRONIZE) == 0
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == cuda.cuCtxSynchronize() == 0
print(len(calls))
"""


def test_the_program_subscribes_to_cupti_before_cuda_starts(product):
    (cupti,) = re.findall(r"cupti +(/[^;,]+)", product.cli("doctor").stdout)
    traced = product.traced(sys.executable, "-c", SUBSCRIBES_FIRST, cupti)
    assert (traced.stdout, traced.process["syncs"]) == ("2\n", 1), traced.stderr


def test_no_visible_device(product):
    traced = product.traced(product.build / "kernels/hello_sync", env={"CUDA_VISIBLE_DEVICES": ""})
    assert (traced.status, traced.kinds) == (0, ["no-driver"])
    assert "found no GPU" in traced.stderr


@pytest.mark.parametrize("env", [{"LAUNCHTRACE_CUPTI": "/no/such"}, {"CUDA_INJECTION64_PATH": "x"}])
def test_a_run_that_cannot_be_traced_says_so(product, env):
    traced = product.traced(product.build / "kernels/hello_sync", env=env)
    assert (traced.kinds, len(traced.stdout.splitlines())) == (["not-traced"], 11)


def test_printf_buffer_holds_what_would_overflow(product):
    traced = product.traced(product.build / "kernels/printf_overflow", printf_buffer="1M")
    assert (traced.findings, len(traced.stdout.splitlines())) == ([], 2304)
    assert traced.process["printf"]["capacity_bytes"] == 1 << 20


@pytest.mark.parametrize(("blocks", "lines"), [(8, 7), (8, 9), (4, 60), (1, 200)])
def test_the_loss_reported_is_never_more_than_the_real_one(product, scenarios, blocks, lines):
    traced = product.traced(scenarios, "chatter", blocks, lines)
    printed, usage = len(traced.stdout.splitlines()), traced.process["printf"]
    lost = (blocks * 32 * lines - printed) * 256
    assert (usage["printed_lines"], usage["written_bytes"]) == (printed, blocks * 32 * lines * 256)
    assert usage["lost_bytes_at_least"] <= lost
    assert usage["lost_bytes"] in (lost, None)


def test_findings_survive_the_trace_limit(product, scenarios):
    traced = product.traced(scenarios, "outgrows_the_limit", trace_limit="1M")
    assert traced.kinds == ["launch-rejected", "kernel-fault"]
    assert (traced.process["launches"], traced.process["printf"]["printed_lines"]) == (40003, 3)
    assert traced.process["dropped_events"] > 10000


def test_a_hang_is_named_within_two_seconds(product, scenarios, record_property):
    source = ROOT / "tests/gpu/programs/scenes/launches.cuh"
    words = ["run", "--hang-timeout-s", 1, "--on-hang", "kill", "--", scenarios, "busy", 1, 5000]
    with product.start(product.command, *words) as gate:
        assert gate.stdout.readline() == "launched\n"
        launched = time.monotonic()
        assert "error[kernel-hang]: `spin`" in gate.stderr.readline()
        delay = time.monotonic() - launched
        assert f"{source.name}:{line_of(source, 'the spinning launch')}" in gate.stderr.read()
    record_property("seconds", delay)
    assert delay < 2
    assert gate.returncode == 1


def test_a_busy_program_is_no_hang(product, scenarios):
    gated = product.gated("--hang-timeout-s", 1, "--", scenarios, "busy", 150, 20)
    assert (gated.status, gated.findings) == (0, [])
