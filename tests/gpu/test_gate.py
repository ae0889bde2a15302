"""`launchtrace run` in front of real launchers and tools."""

import shutil

import pytest
from support.product import ROOT, line_of, place

SOURCE = ROOT / "tests/gpu/programs/scenes/faults.cuh"

PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(user NONE)
enable_testing()
add_test(NAME greets COMMAND {kernels}/hello_sync)
add_test(NAME scales COMMAND {kernels}/{second})
"""


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def gate_ctest(product, second, *options):
    project = product.new_folder()
    kernels = product.build / "kernels"
    (project / "CMakeLists.txt").write_text(PROJECT.format(kernels=kernels, second=second))
    assert product.native("cmake", "-S", project, "-B", project / "build").status == 0
    return product.gated(*options, "--", "ctest", "--test-dir", project / "build")


@needs("ctest")
def test_ctest_goes_red_and_then_green(product):
    red = gate_ctest(product, "grid_too_tall", "--gen-suppressions")
    assert "100% tests passed" in red.stdout
    assert red.status == 1
    assert f"grid_too_tall.cu:{line_of(ROOT / 'kernels/grid_too_tall.cu', 'expect:')}" in red.stderr

    accepted = product.scratch / "accepted.supp"
    accepted.write_text(red.stderr.split("\n\n")[1])
    assert gate_ctest(product, "grid_too_tall", "--suppressions", accepted).status == 0
    assert gate_ctest(product, "shapes_at_their_limits").status == 0


@needs("mpirun")
def test_one_rank_of_four_faults(product, scenarios):
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", 4]
    gated = product.gated("--", *mpirun, scenarios, "ranked", 2)
    assert gated.status == 1
    assert sorted(p["rank"] for p in gated.report["processes"] if p["launches"]) == [0, 1, 2, 3]
    (launch,) = gated.finding["launches"]
    assert (gated.finding["rank"], launch["number"]) == (2, 3)
    assert place(launch["stack"]) == (SOURCE.name, line_of(SOURCE, "the ranked launch"))


def test_doctor_finds_nothing_wrong(product, gpu):
    doctor = product.cli("doctor")
    assert doctor.status == 0, doctor.stdout
    assert f"sm_{gpu['architecture']}" in doctor.stdout
    assert "events can name the exact launch" in doctor.stdout


@needs("compute-sanitizer")
def test_locate_finds_the_line_at_launch_5000_of_10000(product, scenarios):
    gated = product.gated("--locate", "--", scenarios, "one_of_many")
    assert gated.finding["launches"][0]["number"] == 5000
    assert "--launch-skip 4999 --launch-count 1" in gated.finding["sanitizer_command"]
    assert f"{SOURCE.name}:{line_of(SOURCE, '*target = amount')}" in gated.stderr
    assert "by thread (" in gated.stderr


@needs("compute-sanitizer")
def test_locate_settles_two_suspects(product, scenarios):
    gated = product.gated("--locate", "--", scenarios, "two_suspects")
    assert "rules out 1 other suspect" in gated.stderr
    assert "atomic_functions" not in gated.stderr.partition("in a second run")[2]
    assert "error[kernel-fault]: `add` accessed" in gated.stderr


@needs("compute-sanitizer")
def test_under_another_tool_the_run_is_not_traced(product):
    gated = product.gated("--", "compute-sanitizer", product.build / "kernels/hello_sync")
    assert gated.status == 1
    assert "error[not-traced]" in gated.stderr
