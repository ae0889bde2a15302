"""What the programs in tests/programs must give, on the simulated GPU and on a real one."""

from dataclasses import dataclass, field

HANG = {"hang_timeout_s": 0.5}
ALL = {"markers": "all"}
WRITE = {"marker_method": "write"}


def names(finding):
    return [work["kernel"] or work["call"] for work in finding["launches"]]


def words_of(finding):
    notes = [note["message"] for note in finding["notes"]]
    return "\n".join([finding["message"], *notes, finding["help"] or ""])


@dataclass
class Scene:
    words: str
    kind: str | None = None
    only: str = ""  # the suspects
    among: str = ""  # one of them
    says: str = ""
    never_says: str = ""
    options: dict = field(default_factory=dict)
    standin: str = ""
    real: bool = True

    def __str__(self):
        settings = [f"{name}={value}" for name, value in self.options.items()]
        return " ".join([self.words, *settings, self.standin]).strip()

    def check(self, product):
        command = [product.build / "tests/programs/scene", *self.words.split()]
        env = {"STANDIN": self.standin}
        traced = product.traced(*command, env=env, **self.options)
        assert (traced.status, traced.kinds) == (0, [self.kind] * bool(self.kind)), traced.stderr
        if self.kind != "kernel-fault":
            assert traced.stdout == product.native(*command, env=env).stdout
        if not self.kind:
            assert self.says in traced.stderr
            return traced
        finding = traced.finding
        assert not self.only or names(finding) == self.only.split(), traced.stderr
        assert not self.among or self.among in names(finding), traced.stderr
        assert self.says in words_of(finding)
        assert not self.never_says or self.never_says not in words_of(finding)
        return traced


def fault(words, **details):
    return Scene(words, "kernel-fault", **details)


def hang(words, only, options=HANG, **details):
    return Scene(words, "kernel-hang", only=only, options=options, **details)


def refusal(words, **details):
    return Scene(words, "launch-rejected", **details)


SCENES = [
    fault("unmapped write", only="cuStreamWriteValue32"),
    fault("unmapped copy", only="cuMemcpyDtoHAsync"),
    fault("unmapped rows", only="cuMemcpy2DAsync"),
    fault("unmapped at-once", among="cuMemcpyDtoHAsync"),
    fault("unmapped at-once", says="marker-method=write narrows", standin="shifted", real=False),
    fault("unmapped at-once", only="cuMemcpyDtoHAsync", options=WRITE),
    fault("blocking_copy", among="cuMemcpyDtoH"),
    fault("blocking_copy unified", among="cuMemcpy"),
    fault("copy_after_fault", only="guilty"),
    fault("stored_launch", only="guilty_stored"),
    fault("launch_on_devices", among="guilty"),
    fault("between_host_functions", only="guilty"),
    fault("event_recorded_again graph", among="guilty"),
    fault("event_recorded_again changed-graph", among="guilty"),
    fault("event_recorded_again attribute", among="guilty"),
    fault("event_recorded_again green", among="guilty"),
    fault("event_recorded_again unknown", among="guilty", real=False),
    fault("others_wait", only="guilty"),
    fault("others_wait chain", only="guilty"),
    fault("others_wait context-record", only="guilty"),
    fault("others_wait context-wait", only="guilty"),
    fault("overlaps", only="innocent guilty", real=False),
    fault("overlaps after-nothing", among="guilty"),
    fault("overlaps after-a-wait", among="guilty"),
    fault("idle_stream", only="guilty"),
    fault("green_sync", only="guilty"),
    fault("green_sync", only="guilty", options={"markers": "off"}),
    fault("green_sync default", only="guilty", options={"markers": "off"}),
    fault("green_holds_the_last_reference", only="guilty"),
    fault("overtaken launch", among="guilty", standin="slow-return"),
    fault("overtaken wait", among="guilty", standin="slow-return"),
    fault("unknown_call", among="cuFutureCall", says="cannot see what", real=False),
    fault("unknown_call_in_another_context", among="cuFutureCall", says="newer than", real=False),
    fault("ends_before_noticing", only="guilty"),
    fault("stored_launch", says="another MPS client", standin="mps", real=False),
    fault("pointer host", says="ordinary host memory", real=False),
    fault("pointer host", never_says="host memory", standin="hmm", real=False),
    fault("pointer device", says="on device 1", real=False),
    fault("pointer peer-device", never_says="on device 1", real=False),
    fault("pointer freed", says="was freed", real=False),
    fault("pointer reused", never_says="was freed", real=False),
    fault("freed_in_graph", says="of the node `guilty` points into 32 MiB"),
    fault("freed_in_graph update", says="of the node `guilty` points into 32 MiB"),
    fault("freed_in_graph child", says="of the node `guilty` points into 32 MiB"),
    fault("freed_in_graph", only="guilty", says="argument points into 32 MiB", options=ALL),
    fault("child_swap", only="guilty"),
    fault("child_swap generic", only="guilty", options=ALL),
    fault("disabled_node", only="guilty"),
    fault("conditional", only="guilty"),
    fault("conditional", only="guilty", says="cannot take markers", options=ALL),
    fault("reordered_update", only="guilty", options=ALL),
    fault("reordered_update and-set", among="guilty"),
    fault("graph_loop", only="guilty", options=ALL),
    fault("long_queue", only="guilty"),
    fault("long_queue", only="guilty", options=WRITE),
    Scene("long_queue_behind_a_flag"),
    Scene("long_queue_behind_a_flag", options=WRITE),
    refusal("refused_node add", only="innocent", says="2,048 threads"),
    refusal("refused_node set", only="innocent", says="2,048 threads"),
    refusal("refused_node generic", only="innocent", says="2,048 threads"),
    refusal("refused_node memset", says="cuGraphAddNode refused a graph node"),
    Scene("refused_free captured", "api-error", never_says="device memory"),
    Scene("refused_free pinned", "api-error", says="pinned host memory", real=False),
    Scene("refused_opt_in", "api-error", says="cuFuncSetAttribute failed"),
    Scene("refused_copy", "api-error", says="its source had been freed", real=False),
    hang("slow_host_function", "cuLaunchHostFunc", says="the host function"),
    hang("slow_host_function alone", "cuLaunchHostFunc"),
    hang("value_wait", "cuStreamWaitValue32"),
    hang("value_wait alone", "cuStreamWaitValue32"),
    hang("semaphore_wait", "cuWaitExternalSemaphoresAsync", real=False),
    hang("other_process", "cuStreamWaitEvent", real=False),
    hang("other_process alone", "cuStreamWaitEvent", real=False),
    hang("context_waits_for_other_process", "cuCtxWaitEvent", real=False),
    hang("context_waits_for_other_process alone", "cuCtxWaitEvent", real=False),
    hang("host_function_in_graph", "cuLaunchHostFunc", options=HANG | ALL),
    hang("slow_host_function", "cuLaunchHostFunc", options=HANG | WRITE),
    hang("stuck_at_exit", "innocent", options=HANG | {"exit_wait_s": 0.1}),
    hang("stuck_at_exit from-handler", "innocent"),
    hang("stuck_at_exit from-handler", "innocent", options=HANG | {"exit_wait_s": 0.1}),
    hang("stuck_at_exit late-launch", "innocent", real=False),
    hang("stuck_behind free", "innocent"),
    hang("stuck_behind copy", "innocent"),
    hang("stuck_behind module", "innocent"),
    hang("stuck_behind full-queue", "innocent"),
    hang("other_context stuck", "innocent_stored"),
    Scene("other_context", options=HANG),
    Scene("other_context whole", options=HANG),
    Scene("other_context default", options=HANG),
    Scene("other_context value", options=HANG),
    Scene("other_context idle", options=HANG),
    Scene("semaphore_wait failed", real=False),
    Scene("exits_on_seeing_the_result", options={"exit_wait_s": 0}),
    Scene("many_streams"),
    Scene("deep_queue"),
    Scene("deep_queue graphs"),
    Scene("query_after_copy"),
    Scene("failed_update", options=ALL),
    fault("after_long_rest", only="guilty"),
    Scene("capture_ends in-another-thread"),
    Scene("capture_ends with-its-stream"),
    Scene("capture_ends later", "capture-escape"),
    Scene("capture_ends_by_reset"),
    Scene("later_capture standin_recapture", real=False),
    Scene("later_capture standin_begin_cig", real=False),
    Scene("later_capture standin_future_capture", real=False),
    Scene(
        "prefetch",
        says="operation by cuMemPrefetchAsync on stream 1",
        options={"log": "all"},
        real=False,
    ),
    Scene("operations"),
    Scene("prefetch", says="refused a marker", standin="no-events", real=False),
    Scene("operations", says="refused a marker", options=WRITE, standin="no-writes", real=False),
    Scene("exits_with_work_queued"),
    Scene("exits_with_work_queued", standin="no-context-events", real=False),
]

RANDOM_OPTIONS = [
    {},
    ALL,
    {"hang_timeout_s": 20},
    ALL,
    {"markers": "sparse"},
    {"markers": "off"},
    {"sync_each_launch": 1},
    WRITE,
    WRITE | ALL | {"hang_timeout_s": 20},
]


def check_random_program(product, seed, env=None):
    """The culprit is listed, finished launches are not, and a healthy program sees no change."""
    command = [product.build / "tests/programs/random_program", seed]
    options = RANDOM_OPTIONS[seed % len(RANDOM_OPTIONS)]
    traced = product.traced(*command, env=env, log="findings", **options)
    lines = [line.split() for line in traced.stdout.splitlines()]
    said = {words[0]: words[1:] for words in lines}
    context = f"seed {seed}, {options}\n{traced.stdout}{traced.stderr}"
    assert (traced.status, "error" in said) == (0, False), context
    # Memory that is unmapped under queued work may still have been there in time.
    if "culprit" not in said or "sum" in said:
        assert traced.findings == [], context
        assert "culprit" in said or traced.stdout == product.native(*command, env=env).stdout
        return
    # The step that meets the fault goes on with what its failed calls did not make.
    finding, *consequences = traced.findings
    assert finding["kind"] == "kernel-fault", context
    assert {later["kind"] for later in consequences} <= {"launch-rejected", "api-error"}, context
    assert said["culprit"][0] in names(finding), context
    settled = int(said.get("settled", [0])[0])
    for work in finding["launches"]:
        assert work["captured"] or not work["grid"] or work["grid"][0] > settled, context


def check_written_markers_differ(product, name):
    """So these scenes do show what the default's markers must not do."""
    command = [product.build / "tests/programs/scene", name]
    assert product.traced(*command, **WRITE).stdout != product.native(*command).stdout


def check_profiler(product, cupti, when, env=None):
    command = [product.build / "tests/programs/profiler", cupti, when]
    traced = product.traced(*command, env=env)
    assert traced.stdout == product.native(*command, env=env).stdout, traced.stderr
    assert "enabled 1, launches 2" in traced.stdout
    assert (traced.process["launches"], traced.findings) == (4, [])
    return traced


def check_graph_updates(product, seed):
    """The suspects are the graph as it was at the fault, whatever its versions were stored as."""
    traced = fault(f"many_updates {seed}", among="guilty").check(product)
    grids = sorted(work["grid"][0] for work in traced.finding["launches"])
    assert grids == sorted(map(int, traced.stdout.split()[:-1]))
    fault(f"many_updates {seed}", only="guilty", options=ALL).check(product)


def check_one_site(product, seed):
    """A launch is never taken for the one before it."""
    traced = product.traced(product.build / "tests/programs/scene", "one_site", seed, log="all")
    logged = [line for line in traced.stderr.splitlines() if "<<<" in line]
    recorded = [
        f"{work['kernel']} {work['grid'][1]} {work['block'][1]} {work['cluster'][0]} "
        f"{work['shared_bytes']} {work['captured']:d} {'overlapping' in line:d}"
        for work, line in zip(traced.events("launch"), logged, strict=True)
    ]
    assert (traced.findings, len(recorded)) == ([], 200)
    assert recorded == traced.stdout.splitlines()[:200]
