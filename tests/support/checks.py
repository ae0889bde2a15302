"""What the check option must give for the scenes in tests/programs, on the simulated GPU and on a
real one."""

import random
from dataclasses import dataclass, field

from support.scenes import names, words_of

MIB = 1 << 20
POKES, PEEKS, FILLS = "pokes(char*, int)", "peeks(char const*, int)", "fills(float*, int)"
KINDS = ["plain", "pitched", "pool", "named-pool", "managed", "pinned"]


def command_for(product, words):
    return [product.build / "tests/programs/scene", *words.split()]


@dataclass
class Case:
    words: str
    kinds: str = ""
    launches: list | None = None
    says: str = ""
    check: str = "memory"
    options: dict = field(default_factory=dict)
    standin: str = ""
    real: bool = True
    as_native: bool = True

    def __str__(self):
        settings = [f"{name}={value}" for name, value in self.options.items()]
        return " ".join([self.words, self.check, *settings, self.standin]).strip()

    @property
    def faults(self):
        return self.kinds == "use-after-free"

    def run(self, product):
        command, env = command_for(product, self.words), {"STANDIN": f"contents {self.standin}"}
        traced = product.traced(*command, env=env, check=self.check, log="findings", **self.options)
        assert (traced.status, traced.kinds) == (0, self.kinds.split()), traced.stderr
        assert self.launches is None or names(traced.findings[0]) == self.launches, traced.stderr
        assert self.says in traced.stderr + traced.stdout
        if self.as_native and not self.faults:
            assert traced.stdout == product.native(*command, env=env).stdout


def overrun(words, launches, says, **details):
    return Case(words, "out-of-bounds", launches, says, **details)


def refused(words, says, **details):
    return Case(words, "not-traced", says=says, as_native=False, **details)


def unwritten(word, launches, says, check="unwritten"):
    return Case(f"copies_back {word}", "unwritten-memory", launches, says, check)


def race(word, launches=None):
    return Case(f"two_uses {word}", "stream-race", launches, "cudaStreamWaitEvent", "streams")


def ordered(words):
    return Case(
        words if "_" in words.split()[0].split(",")[0] else f"two_uses {words}", check="streams"
    )


TINY = {"check_budget": "1"}
SMALL_GPU = {"standin": "small-gpu", "real": False}
TAIL = "928 bytes that nothing had written: elements 768 to 999 of "

CASES = [
    overrun("overrun_never_freed", [FILLS], "it changed element 250 of 250"),
    overrun("overrun_never_freed", [FILLS], "had only pattern bytes", options=TINY),
    overrun("overrun_never_freed reset", [FILLS], "noticed later by cuDevicePrimaryCtxReset"),
    overrun("overrun_by_the_host", [], "no launch had the buffer"),
    overrun("copy_one_too_many in", ["cuMemcpyHtoD"], "wrote past the end of a buffer of 1,000"),
    overrun("copy_one_too_many out", ["cuMemcpyDtoH"], "read past the end of a buffer of 1,000"),
    overrun("padding_copied_along", [], "bytes 1000 to 1003", as_native=False),
    overrun("after_many_frees overrun", [POKES], "only launches' arguments were checked"),
    Case("after_many_frees"),
    Case("after_many_frees direct", "use-after-free", [POKES]),
    Case("after_many_frees graph", "use-after-free", [POKES]),
    Case("after_many_frees copy", "api-error", says="freed"),
    Case(
        "huge_buffers_churn",
        says="reused 1",
        options={"check_budget": "3G"},
        real=False,
        as_native=False,
    ),
    Case("used_behind_its_free", "use-after-free", [POKES]),
    Case("freed_in_order", says="busy 1", check="all"),
    Case("freed_in_order", says="busy 1", options={"check_budget": "50M"}),
    *[Case(f"free_waits {kind}", says="busy 0") for kind in ("plain", "managed", "pinned")],
    Case("every_kind_used_well", says="guarded 29 of 44 allocations; 15 had only", check="all"),
    Case("every_kind_used_well full", options={"check_align": "full"}),
    Case("every_kind_used_well", options=TINY),
    Case("every_kind_used_well", options={"check_except": "17,2M-"}, says="18 were not checked"),
    Case("threads_churn", check="all"),
    Case("asks_for_its_range", says="1 1000"),
    Case("asks_for_its_range", says="1 1000", options=TINY),
    Case("attaches"),
    refused("shares", "check-except=1000 leaves"),
    refused("shares", "cuIpcGetMemHandle failed for a buffer of 1,000 bytes", options=TINY),
    Case("shares", options={"check_except": "1000"}),
    refused("makes_a_texture", "check-align=full"),
    Case("makes_a_texture", options={"check_align": "full"}),
    Case("frees_badly", "api-error api-error", says="1 0 1 2"),
    Case("allocates_during_a_capture", says="1 was not checked", check="all"),
    Case("outlives_its_context", check="all"),
    Case("outlives_its_context", **SMALL_GPU, says="guarded 7 of"),
    Case("fills_the_gpu small", says="part of a buffer lies in the host's", **SMALL_GPU),
    Case("fills_the_gpu freed", **SMALL_GPU),
    Case("fills_the_gpu queued", **SMALL_GPU),
    refused(
        "fills_the_gpu small",
        "lower check-budget",
        standin="small-gpu no-host-mappings",
        real=False,
    ),
    Case(
        "every_kind_used_well",
        "not-traced",
        says="ignores changes",
        standin="ignores-changes",
        real=False,
    ),
    Case(
        "every_kind_used_well",
        "not-traced",
        says="only pattern bytes here",
        standin="no-mappings",
        real=False,
    ),
    Case(
        "opens_to_a_peer",
        says="mapping\nenabled\ndevice 1 may",
        standin="tells-of-access",
        real=False,
        as_native=False,
    ),
    *[unwritten(word, [FILLS], TAIL) for word in ("plain", "pitched", "pool", "async", "queried")],
    unwritten("pool", [FILLS], TAIL, check="all"),
    unwritten("nothing", [], "bytes 0 to 3999 of 4,000"),
    Case("copies_back whole", check="unwritten", says="poisons new device memory"),
    Case("copies_back_a_lookalike", check="unwritten"),
    race("own,pokes,nothing,own,peeks", [PEEKS, POKES]),
    race("own,pokes,nothing,default,peeks"),
    race("default,pokes,nothing,own,peeks"),
    race("blocking,pokes,nothing,blocking,peeks"),
    race("per-thread,pokes,nothing,blocking,peeks"),
    *[race(f"own,pokes,{how},own,peeks") for how in ("early", "other-sync", "sleep")],
    race("default,memset,nothing,own,pokes", [POKES, "cuMemsetD8Async"]),
    race("own,peeks,nothing,own,in", ["cuMemcpyAsync", PEEKS]),
    race("own,pokes,nothing,own,out"),
    race("own,out,nothing,own,pokes"),
    race("own,pokes,nothing,default,blocking", ["cuMemcpyDtoH", POKES]),
    Case("gathers_many_streams but-one", "stream-race", check="streams"),
    *[
        ordered(f"own,pokes,{how},own,peeks")
        for how in (
            "event",
            "chain",
            "context-event",
            "value",
            "query",
            "event-query",
            "stream-sync",
            "event-sync",
            "context-sync",
        )
    ],
    ordered("blocking,pokes,nothing,default,peeks"),
    ordered("default,memset,nothing,per-thread,pokes"),
    ordered("own,pokes,nothing,own,pokes"),
    ordered("own,peeks,nothing,own,out"),
    ordered("own,part,nothing,own,peeks"),
    ordered("own,pageable,nothing,own,pokes"),
    ordered("own,memset,nothing,own,peeks_volatile"),
    *[ordered(f"chunked_pipeline {how}") for how in ("depth-first", "breadth-first", "stages")],
    ordered("gathers_many_streams"),
    ordered("waits_for_later_work"),
    ordered("sets_a_flag"),
]


@dataclass(frozen=True)
class Bug:
    """One access to one byte, by the scene memory_bug."""

    allocator: str
    size: int
    writes: bool
    state: str
    index: int
    route: str

    def __str__(self):
        kernel = "pokes" if self.writes else "peeks"
        return f"{self.allocator},{self.size},{kernel},{self.state},{self.index},{self.route}"

    @property
    def group(self):
        if self.state != "live":
            return "use after a free" + ", and a new allocation" * (self.state == "reused")
        place = "before the start" if self.index < 0 else "past the end"
        return f"{'write' if self.writes else 'read'} {place}"

    @property
    def must_be_found(self):
        if self.state != "live":
            return True
        if self.writes and -256 <= self.index < self.size + 2 * MIB:
            return True
        return self.allocator not in ("managed", "pinned") and self.index >= self.size + 15

    def run(self, product):
        """Returns whether it was found. Whatever is said must be right."""
        traced = product.traced(
            *command_for(product, f"memory_bug {self}"),
            env={"STANDIN": "contents"},
            check="memory",
            log="findings",
        )
        if not traced.findings:
            assert not self.must_be_found, traced.stderr
            return False
        finding = traced.finding
        if self.route == "indirect" and self.index > self.size + 4 * MIB:
            assert finding["kind"] == "kernel-fault", "no argument says which buffer it was"
            return True
        assert finding["kind"] == ("out-of-bounds" if self.state == "live" else "use-after-free"), (
            traced.stderr
        )
        assert finding["access"]["kind"] == ("write" if self.writes else "read")
        assert f"a buffer of {self.size:,} byte" in finding["message"]
        assert ("before the start" in finding["message"]) == (self.index < 0)
        calls = " ".join(note["call"] or "" for note in finding["notes"])
        assert ("Alloc" in calls, "Free" in calls) == (True, self.state != "live")
        if self.route == "indirect" and not finding["error"]:
            assert "no launch had the buffer" in words_of(finding)
        else:
            kernel = "pokes(" if self.writes else "peeks("
            assert [name for name in names(finding) if kernel not in name] == []
            assert finding["launches"]
        return True


def seeded_bugs(count):
    """Every allocator meets every place, and the rest is random."""
    chance = random.Random(15)
    places = [0, 100, 2 * MIB - 1, 16 * MIB, -1, -256, "freed", "reused"]
    bugs = []
    for number in range(count):
        allocator, place = KINDS[number % len(KINDS)], places[number // len(KINDS) % len(places)]
        size = chance.choice([1000, 1001, 4096, 40_000, 2 * MIB, 3 * MIB + 8])
        size = -(-size // 512) * 512 if allocator == "pitched" else size
        # Further out, these two would overwrite the driver's own memory.
        place = 4096 if place == 16 * MIB and allocator in ("managed", "pinned") else place
        state = place if isinstance(place, str) else "live"
        index = chance.randrange(size) if state != "live" else place + size * (place >= 0)
        route = chance.choice(["direct", "direct", "graph", "indirect"])
        bugs.append(Bug(allocator, size, chance.random() < 0.6, state, index, route))
    return bugs
