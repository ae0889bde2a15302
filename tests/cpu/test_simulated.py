"""The real tracer, over the simulated GPU."""

import pytest
from support.scenes import SCENES, Scene, check_graph_updates, check_random_program, fault

pytestmark = pytest.mark.usefixtures("standin")


@pytest.mark.parametrize("scene", SCENES, ids=str)
def test_scene(product, scene):
    scene.check(product)


def test_random_program(product, program_seed):
    check_random_program(product, program_seed, {"STANDIN": "jitter" * (program_seed % 4 < 2)})


@pytest.mark.parametrize("seed", range(20))
def test_graph_updates(product, seed):
    check_graph_updates(product, seed)


def test_a_kernel_that_launches_kernels_is_not_blamed_alone(product):
    cubin = product.build / "tests/programs/traits.cubin"
    says = "`faulty_parent`, or a kernel that it launched, accessed"
    fault(f"kernel_from_cubin {cubin}", says=says, never_says="--kernel-name").check(product)


def test_no_call_is_made_in_a_capture_that_would_break_it(product):
    Scene("capture_ends in-another-thread", options={"sync_each_launch": 1}).check(product)


def test_a_fault_that_nobody_meets_is_shown_at_the_hang_timeout(product):
    traced = fault("ends_before_noticing late", options={"hang_timeout_s": 0.3}).check(product)
    assert "noticed by launchtrace's check for a hang" in traced.stderr


@pytest.mark.usefixtures("unsanitized")
def test_the_finding_is_out_before_another_thread_aborts(product):
    scene = product.build / "tests/programs/scene"
    for _ in range(60):
        assert "error[kernel-fault]" in product.traced(scene, "threads_abort_at_the_fault").stderr


def test_a_release_that_is_not_the_last_disturbs_no_other_thread(product):
    for _ in range(20):
        Scene("first_launch_beside_releases", standin="jitter").check(product)
