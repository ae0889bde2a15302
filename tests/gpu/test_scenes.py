"""The programs that the simulated GPU runs, on a real one."""

import pytest
from support.scenes import (
    SCENES,
    check_graph_updates,
    check_one_site,
    check_profiler,
    check_random_program,
    check_written_markers_differ,
    names,
    words_of,
)


@pytest.fixture(autouse=True)
def recent_gpu(gpu):
    if gpu["architecture"] < 90:
        pytest.skip("needs sm_90")


@pytest.mark.parametrize("scene", [scene for scene in SCENES if scene.real], ids=str)
def test_scene(product, scene):
    scene.check(product)


def test_healthy_random_program(product, program_seed):
    check_random_program(product, 2 * program_seed)


def test_faulting_random_program(product, program_seed):
    check_random_program(product, 2 * program_seed + 1)


@pytest.mark.parametrize("name", ["many_streams", "deep_queue", "query_after_copy"])
def test_written_markers_hold_up_a_healthy_program(product, name):
    check_written_markers_differ(product, name)


def test_a_profiler_that_uses_the_newest_activity_calls(product, request):
    cupti = request.config.getoption("--guest-cupti") or pytest.skip("needs --guest-cupti")
    traced = check_profiler(product, cupti, "early")
    assert "cuptiActivityEnable_v2 0" in traced.stdout
    assert "records 1" in traced.stdout


@pytest.mark.parametrize("how", ["tail", "graph"])
def test_a_kernel_that_launches_work_is_not_blamed_alone(product, how):
    finding = product.traced(product.build / "tests/gpu/programs/device_launch", how).finding
    assert ", or a kernel that it launched, accessed" in finding["message"]


def test_a_module_s_variable_where_memory_was_freed(product, scenarios):
    traced = product.traced(scenarios, "variable_at_freed_address")
    assert "was freed" not in words_of(traced.finding)
    if traced.stdout != "reused\n":
        pytest.skip("the driver chose another address")


def test_memory_that_a_pool_took_back_is_called_freed(product, scenarios):
    assert "was freed" in words_of(product.traced(scenarios, "freed_in_stream_order").finding)


@pytest.mark.parametrize("nodes", [147, 2000])
def test_an_assert_in_one_of_many_queued_replays(product, scenarios, nodes):
    traced = product.traced(scenarios, "assert_in_a_graph_loop", nodes, markers="all")
    assert (traced.status, names(traced.finding)) == (0, ["require_below(int*, int)"])


def test_a_process_that_dies_as_its_assert_is_printed(product, scenarios):
    finding = product.traced(scenarios, "dies_after_an_assert").finding
    assert (finding["kind"], names(finding)) == ("kernel-fault", ["require_below(int*, int)"])


@pytest.mark.parametrize("change", [0, 1])
def test_a_node_that_the_runtime_is_refused(product, scenarios, change):
    finding = product.traced(scenarios, "refused_node", change).finding
    assert finding["kind"] == "launch-rejected"
    assert "NodeSetParams refused" * change in finding["message"]
    assert "2,048 threads" in finding["message"]


def test_a_wait_for_another_process_is_named(product, scenarios):
    traced = product.traced(scenarios, "waits_for_another_process", hang_timeout_s=0.5)
    assert ["cudaStreamWaitEvent"] in map(names, traced.findings), traced.stderr


@pytest.mark.parametrize("seed", range(2))
def test_graph_updates(product, seed):
    check_graph_updates(product, seed)


@pytest.mark.parametrize("seed", range(2))
def test_launches_from_one_site(product, seed):
    check_one_site(product, seed)
