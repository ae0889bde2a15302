"""Memory, the trace and reports grow with what a program does."""

import ctypes
import json
import mmap

import pytest
from support.product import HEADLINE, ROOT

pytestmark = pytest.mark.usefixtures("standin")


def grow(product, workload, count):
    """The outcome, the trace's bytes, and the KiB that tracing adds as the program goes on."""
    command = [product.build / "tests/programs/growth", workload, count]
    traced = product.traced(*command, log="findings")
    added = int(traced.stdout.split()[2]) - int(product.native(*command).stdout.split()[2])
    return traced, sum(trace.stat().st_size for trace in traced.traces.iterdir()), added


@pytest.mark.usefixtures("unsanitized")
@pytest.mark.parametrize(
    ("workload", "count", "trace_bytes", "memory_bytes"),
    [
        ("stacks", 100000, 200, 250),
        ("graph_versions", 3000, 500, 1024),
        ("short_lived_graphs", 3000, 400, 1024),
        ("short_lived_streams", 20000, 250, 150),
        ("short_lived_threads", 1000000, 70, 8),
    ],
)
def test_each_piece_of_work_costs_little(product, workload, count, trace_bytes, memory_bytes):
    traced, size, added_kib = grow(product, workload, count)
    assert (traced.process["launches"], traced.findings) == (count, [])
    assert size / count < trace_bytes
    assert added_kib * 1024 / count < memory_bytes


def dirty_bytes(path):
    cachestat, whole_file, pages = 451, (ctypes.c_uint64 * 2)(), (ctypes.c_uint64 * 5)()
    with path.open("rb") as file:
        if ctypes.CDLL(None).syscall(cachestat, file.fileno(), whole_file, pages, 0):
            pytest.skip("needs cachestat, of Linux 6.5")
    return pages[1] * mmap.PAGESIZE


@pytest.mark.usefixtures("unsanitized")
def test_a_large_trace_goes_to_disk_as_it_grows(product):
    """A sync of the whole system during the run can hide a failure."""
    command = [product.build / "tests/programs/growth", "slowest_launch", 2_500_000]
    (trace,) = product.traced(*command, log="findings").traces.iterdir()
    assert trace.stat().st_size > 150 << 20
    assert dirty_bytes(trace) < 100 << 20


# Slow launches and a quick disk let the tracer's thread keep up on a busy machine.
COUNT_LATE_RESERVATIONS = r"""
int sync_file_range(int file, off_t offset, off_t size, unsigned flags) { return 0; }
int posix_fallocate(int file, off_t offset, off_t size) {
    if (offset > 80 << 20) puts("late");
    usleep(1000);
    return syscall(SYS_fallocate, file, 0, offset, size) ? errno : 0;
}
"""


@pytest.mark.usefixtures("unsanitized")
def test_launches_do_not_reserve_a_large_trace_s_blocks(product, build_host):
    counter = build_host(COUNT_LATE_RESERVATIONS, "counter.c", "-shared", "-fPIC")
    command = [product.build / "tests/programs/growth", "slowest_launch", 2_500_000]
    traced = product.traced(*command, env={"LD_PRELOAD": f"{counter} {product.preload}"})
    (trace,) = traced.traces.iterdir()
    with trace.open("rb") as file:
        end_of_last_chunk = int.from_bytes(file.read(24)[16:], "little")
    assert trace.stat().st_size == end_of_last_chunk > 150 << 20
    assert traced.process["launches"] == 2_500_010
    assert traced.stdout.count("late") < 150  # of 290 chunks


def test_every_stack_comes_back_whole(product):
    launches = grow(product, "stacks", 512)[0].events("launch")
    first_half = launches[0]["stack"][2]["line"]
    for index, launch in enumerate(launches):
        lines = [frame["line"] for frame in launch["stack"] if frame["function"] == "branch"][1:]
        assert "".join("01"[line != first_half] for line in reversed(lines)) == f"{index:09b}"
    assert len(launches) == 512


def test_a_sync_of_each_stream_counts_its_own_launch(product):
    traced = grow(product, "many_streams", 300)[0]
    assert [sync["launches"] for sync in traced.events("sync")] == [1] * 300 + [0]


@pytest.mark.usefixtures("unsanitized")
def test_json_needs_less_memory_than_it_writes(product):
    traced = grow(product, "findings", 4000)[0]
    limited = f"ulimit -d 40000; exec {product.command} report --format json {traced.traces}"
    assert len(json.loads(product.native("sh", "-c", limited).stdout)["findings"]) == 4000


def test_one_mistake_under_many_labels_is_shown_once(product, build_host):
    host = build_host(
        """#include "launchtrace.h"
        int main(void) {
            for (int i = 0; i < 100; i++) {
                launchtrace_label((char[]){'0' + i / 10, '0' + i % 10, 0});
                for (volatile int again = 0; again < 2; again++) launch("a", 1, 2000 + i, 0);
            }
            printf("%ld", launchtrace_finding_count());
        }""",
        "host.c",
        f"-I{ROOT}/include",
    )
    accepted = product.scratch / "first.supp"
    accepted.write_text("[first]\nlabel: 00\n")
    traced = product.traced(host, suppressions=accepted)
    assert traced.stdout == "99"
    assert [finding["count"] for finding in traced.findings] == [2] * 100
    report = product.cli("report", "--suppressions", accepted, traced.traces).stdout
    for text in (traced.stderr, report):
        assert len(HEADLINE.findall(text)) == 1
        assert "label: 01\n" in text
        assert "happened 198 times, under 99 labels" in text
