"""What the driver's memory says of events after a fault, in layouts that are known and unknown."""

import pytest
from support.scenes import fault, names, words_of

pytestmark = pytest.mark.usefixtures("standin")
NARROWING = "marker-method=write narrows the suspects down"


def trial(product, seed, layout):
    return fault(f"one_of_many {seed}", among="guilty", standin=layout).check(product).finding


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("layout", ["", "shifted"])
def test_a_known_layout_names_the_launch_alone(product, seed, layout):
    finding = trial(product, seed, layout)
    assert (names(finding), NARROWING in words_of(finding)) == (["guilty"], False)


def test_an_unknown_layout_never_clears_the_culprit(product, program_seed):
    finding = trial(product, program_seed, f"scrambled={program_seed}")
    assert len(finding["launches"]) == 1 or NARROWING in words_of(finding)


def test_without_the_proof_the_suspects_begin_at_the_last_event_seen_to_finish(product, app):
    steps = ["launch", "early", "sleep", 200, "launch", "b", "launch", "faulty", "launch", "c"]
    finding = product.traced(app, *steps, "sync", env={"STANDIN": "unreadable-events"}).finding
    assert names(finding) in (["b", "faulty", "c"], ["faulty", "c"])
    assert NARROWING in words_of(finding)


def test_written_markers_need_no_proof(product, app):
    steps = ["launch", "b", "launch", "faulty", "launch", "c", "sync"]
    traced = product.traced(
        app, *steps, env={"STANDIN": "unreadable-events"}, marker_method="write"
    )
    assert names(traced.finding) == ["faulty"]


@pytest.mark.parametrize(
    ("layout", "words"),
    [
        ("shifted", "events can name the exact launch"),
        ("barriers", "events can name the exact launch"),
        ("unreadable-events", "cannot be read after a fault"),
        ("no-jit", "untested"),
    ],
)
def test_doctor_tries_the_reading(product, layout, words):
    doctor = product.cli("doctor", env={"STANDIN": layout})
    assert (doctor.status, words in doctor.stdout) == (0, True), doctor.stdout


@pytest.mark.usefixtures("unsanitized")  # they bring their own heap
def test_a_program_whose_heap_has_low_addresses(product, build_host):
    """Ubuntu's Python is one, since it is not position-independent."""
    source = """int main(void) {
        launch("a", 1, 1, 0); launch("faulty", 1, 1, 0); launch("b", 1, 1, 0); synchronise(); }"""
    assert names(product.traced(build_host(source, "host.c", "-no-pie")).finding) == ["faulty"]


def test_a_finished_launch_proves_the_reading_wherever_its_event_lists_it(product):
    fault("unmapped copy", only="cuMemcpyDtoHAsync", standin="barriers").check(product)
