"""How many of the tests' seeded memory bugs check=memory finds, and how many memcheck does."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

from workers import Setup

BUGS = 48


def finds(*command: object) -> bool:
    words = list(map(str, command))
    return subprocess.run(words, capture_output=True, check=False).returncode == 1


def seeded_bugs() -> list[list[str]]:
    """Each is its group, and the scene's word."""
    ask = "from support.checks import seeded_bugs\n"
    ask += f"for bug in seeded_bugs({BUGS}): print(bug.group, bug, sep='|')"
    tests = Path(__file__).parents[1] / "tests"
    lines = subprocess.check_output([sys.executable, "-c", ask], cwd=tests, text=True).splitlines()
    return [line.split("|") for line in lines]


def memory_bugs(setup: Setup) -> None:
    tools = {
        "`check=memory`": [setup.command, "run", "--check", "memory", "--"],
        "memcheck": ["compute-sanitizer", "--error-exitcode", "1"],
    }
    bugs = seeded_bugs()
    found: Counter[tuple[str, str]] = Counter()
    for group, word in bugs:
        for name, launcher in tools.items():
            if finds(*launcher, setup.build / "tests/programs/scene", "memory_bug", word):
                found[group, name] += 1
            else:
                print(name, "misses", word, flush=True)
    print("| bugs found | of |", " | ".join(tools), "|")
    print("| --- " * (len(tools) + 2) + "|")
    for group, count in sorted(Counter(group for group, _ in bugs).items()):
        print(f"| {group} | {count} |", " | ".join(str(found[group, name]) for name in tools), "|")
