"""The real tracer, over the simulated GPU."""

import pytest
from support.product import ROOT
from support.scenes import (
    SCENES,
    Scene,
    check_graph_updates,
    check_one_site,
    check_random_program,
    check_written_markers_differ,
    fault,
    names,
    words_of,
)

pytestmark = pytest.mark.usefixtures("standin")


@pytest.mark.parametrize("scene", SCENES, ids=str)
def test_scene(product, scene):
    scene.check(product)


def test_random_program(product, program_seed):
    check_random_program(product, program_seed, {"STANDIN": "jitter" * (program_seed % 4 < 2)})


@pytest.mark.parametrize(("ending", "questions"), [("in-order", 0), ("with-its-stream", 3)])
def test_launches_ask_about_captures_only_while_one_may_go_on(product, ending, questions):
    command = [product.build / "tests/programs/scene", "launches_after_capture", ending]
    traced = product.traced(*command, env={"STANDIN": "tells-of-questions"})
    assert (traced.findings, traced.stdout.count("asked about a capture")) == ([], questions)


@pytest.mark.parametrize("name", ["many_streams", "deep_queue"])
def test_written_markers_hold_up_the_gpu(product, name):
    check_written_markers_differ(product, name)


@pytest.mark.parametrize("seed", range(20))
def test_graph_updates(product, seed):
    check_graph_updates(product, seed)


@pytest.mark.parametrize("seed", range(5))
def test_launches_from_one_site(product, seed):
    check_one_site(product, seed)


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


@pytest.mark.parametrize(
    ("sequel", "suspects"), [("faults", [["asserts"], ["guilty"]]), ("late-message", [["asserts"]])]
)
def test_a_context_that_outlives_a_fault_starts_afresh(product, sequel, suspects):
    traced = product.traced(product.build / "tests/programs/scene", "survivor", sequel)
    assert [names(finding) for finding in traced.findings] == suspects, traced.stderr


def test_the_latest_refused_opt_in_is_cited(product):
    traced = product.traced(product.build / "tests/programs/scene", "refused_opt_ins")
    opt_ins, launch = traced.findings
    assert opt_ins["count"] == 3
    assert "its opt-in to 3,145,728 bytes" in words_of(launch)


@pytest.mark.usefixtures("unsanitized")
def test_a_wait_outlasts_another_thread_s_recording_of_the_fault(product, build_host):
    """Many mappings make it slow to tell what the argument points to."""
    host = build_host(
        """#include "launchtrace.h"
        #include <sys/mman.h>
        static _Atomic int is_launched;
        static void *meet_fault(void *pointer) {
            launch_with("faulty", 0, pointer, 1); is_launched = 1; synchronise(); return NULL;
        }
        int main(int count, char **words) {
            for (int i = 0; i < 20000; i++)
                mmap(NULL, 4096, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            pthread_t thread; pthread_create(&thread, NULL, meet_fault, &count);
            while (!is_launched) continue;
            usleep(atoi(words[1]));
            launchtrace_wait();
            printf("%ld", launchtrace_finding_count());
            pthread_join(thread, NULL);
        }""",
        "host.c",
        f"-I{ROOT}/include",
    )
    assert [product.traced(host, delay).stdout for delay in range(200, 3000, 400)] == ["1"] * 7
