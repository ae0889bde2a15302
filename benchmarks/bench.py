"""Prints the tables of docs/performance.md. tools/bench builds everything and calls this."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import costs
import growth
import ratios
import scores
from workers import Setup

COSTS = {
    "cpu": costs.without_gpu,
    "cpu-growth": growth.without_gpu,
    "growth": growth.on_gpu,
    "start-up": costs.start_up,
    "finding": costs.first_finding,
    "locate": costs.locate,
    "long": costs.ten_million,
    "scores": scores.memory_bugs,
}
PARTS = ["cuda", "pytorch", *COSTS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts",
        nargs="*",
        metavar="PART",
        help=f"of {', '.join(PARTS)}; training and dependent are some of their rows",
    )
    parser.add_argument("--build-dir", type=Path, default=Path(__file__).parents[1] / "build")
    parser.add_argument("--prefix", type=Path, help="an unpacked package to measure instead")
    parser.add_argument(
        "--against",
        type=Path,
        action="append",
        default=[],
        help="an unpacked package to compare with; it can be repeated",
    )
    parser.add_argument("--mode", action="append", help="only the modes with this in their names")
    parser.add_argument("--processes", type=int, default=3, help="for each mode")
    parser.add_argument("--rounds", type=int, default=5, help="in each process")
    parser.add_argument("--no-sanitizer", action="store_true", help="leave out the slow columns")
    given = parser.parse_args()
    words = given.mode or (["default", "against"] if given.against else [""])
    if unknown := set(given.parts) - {*PARTS, *ratios.SUITES}:
        parser.error(f"{', '.join(unknown)}: the parts are {', '.join(PARTS)}")

    with tempfile.TemporaryDirectory() as scratch:
        build = given.build_dir.resolve()
        others = [prefix.resolve() for prefix in given.against]
        setup = Setup(build, (given.prefix or build).resolve(), Path(scratch), others)
        doctor = subprocess.run([setup.command, "doctor"], check=False)
        for part in given.parts or (PARTS if doctor.returncode == 0 else ["cpu", "cpu-growth"]):
            if part in COSTS:
                COSTS[part](setup)
            else:
                ratios.measure(
                    setup, part, given.processes, given.rounds, words, not given.no_sanitizer
                )


if __name__ == "__main__":
    main()
