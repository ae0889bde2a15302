"""The culprit is always listed, and an innocent launch is never named alone."""

import pytest
from support.product import ROOT, line_of, place

SOURCE = ROOT / "tests/gpu/programs/scenes/graphs.cuh"


def kernels(finding):
    return [(launch["kernel"] or launch["call"]).split("(")[0] for launch in finding["launches"]]


def trial(product, seed, streams, threads, words="", env=None, **options):
    """Returns the suspects on the culprit's stream, and the finding."""
    program = product.build / "tests/gpu/programs/fault_trial"
    command = [program, seed, streams, threads, words]
    traced = product.traced(*command, env=env, log="findings", **options)
    assert (traced.status, traced.kinds) == (0, ["kernel-fault"]), traced.stderr
    suspects = traced.finding["launches"]
    culprits = [work for work in suspects if work["grid"] == [1, int(traced.stdout), 1]]
    assert culprits, traced.stderr
    return [work for work in suspects if work["stream"] == culprits[0]["stream"]], traced


def shape_of(seed):
    streams = (1, 1, 2, 4, 16)[seed % 5]
    threads = (1, 1, 1, 2, 4)[seed // 5 % 5]
    return streams, threads, "overlaps" * (seed // 25 % 3 == 2)


@pytest.mark.parametrize("seed", range(300))
def test_seeded_trial(product, seed, record_property):
    streams, threads, words = shape_of(seed)
    beside, traced = trial(product, seed, streams, threads, words)
    record_property("suspects", len(traced.finding["launches"]))
    if threads == 1 and not words:
        assert len(beside) == 1, traced.stderr
        # A graph's nodes share the sequence number of its replay.
        assert len({work["sequence"] for work in traced.finding["launches"]}) <= streams


@pytest.mark.parametrize("seed", range(300))
def test_seeded_trial_without_the_proof(product, seed, record_property):
    streams, threads, words = shape_of(seed)
    beside, traced = trial(product, seed, streams, threads, f"{words} blind")
    record_property("suspects", len(traced.finding["launches"]))
    assert len(beside) == 1 or "marker-method=write narrows" in traced.stderr


@pytest.mark.parametrize("seed", range(0, 300, 13))
def test_seeded_trial_with_written_markers(product, seed):
    streams, threads, words = shape_of(seed)
    beside, traced = trial(product, seed, streams, threads, words, marker_method="write")
    assert threads > 1 or words or len(beside) == 1, traced.stderr


@pytest.mark.parametrize("seed", range(4))
def test_a_crowd_of_threads_races_through_set_up_loading_and_a_fault(product, seed):
    program = product.build / "tests/gpu/programs/crowd"
    traced = product.traced(program, seed, 12, 2, 600, "fault", log="findings")
    assert (traced.status, traced.stdout) == (0, "cudaSuccess\ncudaErrorLaunchFailure\n")
    assert [2, 1, 1] in [launch["grid"] for launch in traced.finding["launches"]], traced.stderr


@pytest.mark.parametrize("seed", range(3))
def test_without_markers_the_culprit_is_among_the_suspects(product, seed):
    assert trial(product, seed, 2, 2, markers="off")[0]


@pytest.mark.parametrize("seed", range(10))
def test_sparse_markers_keep_the_list_short(product, seed):
    beside, _ = trial(product, seed, 1, 1, markers="sparse")
    assert len([work for work in beside if not work["captured"]]) <= 16


def test_sync_each_launch_names_one_launch_without_markers(product):
    assert len(trial(product, 5, 1, 1, markers="off", sync_each_launch="on")[0]) == 1


def test_under_launch_blocking_the_failing_launch_is_the_culprit(product):
    _, traced = trial(product, 7, 3, 1, env={"CUDA_LAUNCH_BLOCKING": 1})
    assert len(traced.finding["launches"]) == 1


@pytest.mark.parametrize("method", ["auto", "write"])
def test_overlapping_launches_keep_their_overlap(product, scenarios, method):
    traced = product.traced(scenarios, "overlap", marker_method=method)
    assert traced.stdout == product.native(scenarios, "overlap").stdout == "1 1 1\n"
    assert traced.findings == []


@pytest.mark.parametrize("method", ["auto", "write"])
def test_overlapping_launches_are_suspects_together(product, scenarios, method):
    finding = product.traced(scenarios, "overlap_fault", marker_method=method).finding
    assert kernels(finding) == ["primary", "dependent"]


def test_kernels_that_wait_for_each_other_meet(product, scenarios):
    traced = product.traced(scenarios, "kernels_meet", 16)
    assert traced.stdout == product.native(scenarios, "kernels_meet", 16).stdout == "16 met\n"


def test_a_memset_can_be_the_culprit(product, scenarios):
    assert kernels(product.traced(scenarios, "copy_fault").finding) == ["cudaMemsetAsync"]


def test_a_suspect_with_a_bad_argument_comes_first(product, scenarios):
    assert kernels(product.traced(scenarios, "two_suspects", 0).finding) == ["spin", "add"]
    finding = product.traced(scenarios, "two_suspects", 1).finding
    assert kernels(finding) == ["add", "spin"]
    assert finding["launches"][0]["arguments"] == [
        {"type": "int*", "value": "0x0"},
        {"type": "int", "value": "1"},
    ]


def test_a_fault_in_another_context(product, scenarios):
    traced = product.traced(scenarios, "two_contexts")
    assert kernels(traced.finding) == ["add"]
    assert traced.process["printf"]["written_bytes"] == 8 * 256


def test_a_fault_that_nobody_notices_is_no_hang(product, scenarios):
    traced = product.traced(scenarios, "fault_then_sleep", hang_timeout_s=0.5)
    assert traced.kinds == ["kernel-fault"]


def test_the_label_is_that_of_the_launch(product, scenarios):
    traced = product.traced(scenarios, "labelled")
    assert traced.stdout == "0\n1 0\n"
    assert traced.finding["label"] == "faulty"


@pytest.mark.parametrize("markers", ["launches", "all", "off"])
def test_graphs_and_their_updates_keep_working(product, scenarios, markers):
    traced = product.traced(scenarios, "graphs", markers=markers)
    assert traced.stdout == product.native(scenarios, "graphs").stdout == "4 5666\n"
    assert traced.findings == []


def test_a_fault_in_a_replay_lists_the_graph(product, scenarios):
    finding = product.traced(scenarios, "graphs", 1).finding
    assert sorted(kernels(finding)) == ["add", "add", "add", "cudaMemsetAsync"]
    assert "replay 3 of graph 1" in finding["notes"][0]["message"]


def test_markers_in_a_graph_name_the_node_after_an_update(product, scenarios):
    (node,) = product.traced(scenarios, "graphs", 1, markers="all").finding["launches"]
    assert place(node["stack"]) == (SOURCE.name, line_of(SOURCE, "the middle node"))


def test_a_child_graph_keeps_its_stacks(product, scenarios):
    finding = product.traced(scenarios, "graphs", 2, markers="all").finding
    lines = [place(node["stack"])[1] for node in finding["launches"]]
    assert len(lines) == 4
    assert line_of(SOURCE, "the middle node") in lines


def test_a_graph_that_cannot_take_markers_is_left_alone(product, scenarios):
    traced = product.traced(scenarios, "graph_that_allocates", markers="all")
    assert kernels(traced.finding) == ["add", "add"]
    assert "cannot take markers" in traced.stderr
