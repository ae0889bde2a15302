"""Which step: NVTX ranges, and how often a line had launched."""

import json
import sys

import pytest


def ranges_of(traced):
    return [launch["ranges"] for launch in traced.events("launch")]


STEPS = """int main(int count, char **words) {
    nvtxRangePushA("epoch");
    for (int step = 0; step < atoi(words[1]); step++) {
        char name[32]; sprintf(name, "step %d", step);
        nvtxRangePushA(name);
        launch(step == atoi(words[2]) ? "faulty" : "healthy", 1, 1, 0);
        nvtxRangePop();
    }
    synchronise();
    struct rusage usage; getrusage(RUSAGE_SELF, &usage); printf("%ld", usage.ru_maxrss);
}"""


def test_every_output_has_the_step(product, build_with_ranges):
    traced = product.traced(build_with_ranges(STEPS), 30, 17, log="all")
    (launch,) = traced.finding["launches"]
    assert (launch["ranges"], launch["repeat"]) == (["epoch", "step 17"], 18)
    assert "    in epoch > step 17; the 18th launch from here\n" in traced.stderr
    assert ", in epoch > step 3\n" in traced.stderr
    assert ranges_of(traced) == [["epoch", f"step {step}"] for step in range(30)]
    assert [launch["repeat"] for launch in traced.events("launch")] == list(range(1, 31))
    timeline = json.loads(product.cli("report", "--format", "timeline", traced.traces).stdout)
    assert ["epoch", "step 29"] in [
        e.get("args", {}).get("ranges") for e in timeline["traceEvents"]
    ]


def test_a_million_ranges_take_bounded_memory_and_the_last_is_known(
    product, build_with_ranges, unsanitized
):
    host = build_with_ranges(STEPS)
    few, many = (product.traced(host, n, n - 1, trace_limit="1M") for n in (100_000, 1_000_000))
    (launch,) = many.finding["launches"]
    assert (launch["ranges"], launch["repeat"]) == (["epoch", "step 999999"], 1_000_000)
    assert int(many.stdout) - int(few.stdout) < 4096


def test_ranges_are_no_part_of_a_finding_s_identity(product, build_with_ranges):
    traced = product.traced(build_with_ranges(STEPS.replace("1, 1, 0", "1, 2048, 0")), 100, -1)
    assert (traced.finding["count"], traced.finding["launches"][0]["ranges"][1]) == (100, "step 0")


def test_threads_domains_and_every_kind_of_name(product, build_with_ranges):
    host = build_with_ranges(
        r"""#define NAMED(kind, ...) &(nvtxEventAttributes_t){NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE, \
            .messageType = NVTX_MESSAGE_TYPE_##kind, .message = {__VA_ARGS__}}
        static void *work(void *name) {
            if (name) nvtxRangePushA(name);
            launch("a", 1, 1, 0); return NULL;
        }
        int main(void) {
            nvtxRangePop();
            nvtxDomainHandle_t library = nvtxDomainCreateA("library");
            nvtxRangePushW(L"wide");
            nvtxDomainRangePushEx(library, NAMED(REGISTERED, .registered = nvtxDomainRegisterStringA(library, "kept")));
            nvtxRangePushEx(NAMED(ASCII, .ascii = "größe\x1b[31m\n"));
            work(NULL);
            for (int i = 0; i < 2; i++) {
                pthread_t thread; pthread_create(&thread, NULL, work, i ? NULL : "own"); pthread_join(thread, NULL);
            }
            nvtxDomainRangePop(nvtxDomainCreateA("library"));
            work(NULL);
            nvtxRangePop(); nvtxRangePop();
            work(NULL);
            for (int i = 0; i < 100; i++) nvtxRangePushA("deep");
            for (int i = 0; i < 99; i++) nvtxRangePop();
            work(NULL);
        }"""
    )
    traced = product.traced(host, log="all")
    odd = "größe\x1b[31m\n"
    assert ranges_of(traced) == [["wide", "kept", odd], ["own"], [], ["wide", odd], [], ["deep"]]
    assert "\x1b" not in traced.stderr


TOOL = """static int depth;
static int push(const char *name) { printf("tool %s\\n", name); return depth++; }
static void mark(const char *name) { printf("mark %s\\n", name); }
int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get) {
    NvtxFunctionTable table; unsigned size;
    ((const NvtxExportTableCallbacks *)get(NVTX_ETID_CALLBACKS))->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size);
    *table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE_MarkA] = (NvtxFunctionPointer)mark;
    return 1;
}"""


@pytest.mark.parametrize("set_by", ["the user", "the program"])
def test_another_tool_keeps_working(product, build_with_ranges, set_by):
    tool = build_with_ranges(TOOL, "tool.c", "-shared", "-fPIC")
    host = build_with_ranges(
        """int main(int count, char **words) {
            if (count > 1) setenv("NVTX_INJECTION64_PATH", words[1], 1);
            nvtxRangePushA("outer"); printf("%d\\n", nvtxRangePushA("inner")); nvtxMarkA("here");
            nvtxRangePop(); launch("a", 1, 1, 0);
        }"""
    )
    words, env = ([], {"NVTX_INJECTION64_PATH": tool}) if set_by == "the user" else ([tool], {})
    traced = product.traced(host, *words, env=env)
    assert traced.stdout == product.native(host, *words, env=env).stdout
    assert traced.stdout == "tool outer\ntool inner\n1\nmark here\n"
    assert ranges_of(traced) == [["outer"]]


def test_with_nvtx_off_a_tool_inside_the_program_gets_its_calls(product, build_with_ranges):
    main = """int main(void) {
        InitializeInjectionNvtx2_fnptr = own_tool; nvtxRangePushA("step"); launch("a", 1, 1, 0);
    }"""
    host = build_with_ranges(TOOL.replace("InitializeInjectionNvtx2", "own_tool") + main)
    assert product.traced(host, nvtx="off").stdout == "tool step\n"
    assert product.gated("--nvtx", "off", "--", host).stdout == "tool step\n"


def test_a_child_without_the_preload_may_use_nvtx(product, build_with_ranges):
    gated = product.gated("--", "env", "-u", "LD_PRELOAD", build_with_ranges(STEPS), 3, -1)
    assert (gated.status, gated.process["launches"]) == (0, 3), gated.stderr


@pytest.mark.parametrize("tool", ["", "core", "both"])
def test_a_range_that_is_closed_with_a_payload_as_nccl_does(product, build_with_ranges, tool):
    payload = "#include <nvtx3/nvToolsExtPayload.h>\n"
    extension = """static int pop(void) { return puts("popped"); }
        int InitializeInjectionNvtxExtension(nvtxExtModuleInfo_t *offer) {
            offer->segments->functionSlots[NVTX3EXT_CBID_nvtxRangePopPayload] = (intptr_t)pop;
            return 1;
        }"""
    source = payload + TOOL + extension * (tool == "both")
    env = (
        {"NVTX_INJECTION64_PATH": build_with_ranges(source, "tool.c", "-shared", "-fPIC")}
        if tool
        else {}
    )
    host = build_with_ranges(
        payload
        + """int main(void) {
            nvtxDomainHandle_t library = nvtxDomainCreateA("library");
            nvtxRangePushA("step");
            nvtxDomainRangePushEx(library, &(nvtxEventAttributes_t){NVTX_VERSION});
            printf("%d", nvtxRangePopPayload(library, NULL, 0));
            nvtxRangePushPayload(library, NULL, 0);
            nvtxDomainRangePop(library);
            launch("a", 1, 1, 0);
        }"""
    )
    traced = product.traced(host, env=env)
    assert (ranges_of(traced), traced.stdout) == ([["step"]], product.native(host, env=env).stdout)


def test_a_push_returns_what_it_does_untraced(product, build_with_ranges):
    host = build_with_ranges(
        'int main(void) { printf("%d %d", nvtxRangePushA("a"), nvtxRangePop()); }'
    )
    assert product.traced(host).stdout == product.native(host).stdout


def test_autograd_s_thread_has_the_ranges_of_the_thread_that_waits(
    product, build_with_ranges, unsanitized
):
    engine = build_with_ranges(
        """static void *work(void *unused) {
            pthread_setname_np(pthread_self(), "pt_autograd_0");
            nvtxRangePushA("node"); launch("gradient", 1, 1, 0); return NULL;
        }
        void forward(const char *step) { nvtxRangePop(); nvtxRangePushA(step); launch("a", 1, 1, 0); }
        void run(void) { pthread_t t; pthread_create(&t, NULL, work, NULL); pthread_join(t, NULL); }""",
        "engine.c",
        "-shared",
        "-fPIC",
    )
    graph = product.scratch / "torch/autograd/graph.py"
    graph.parent.mkdir(parents=True)
    graph.write_text(f"import ctypes\nc = ctypes.CDLL('{engine}')\ndef backward(): c.run()\n")
    script = "from torch.autograd.graph import *\nfor s in b'1', b'2': c.forward(s); backward()"
    traced = product.traced(sys.executable, "-c", script)
    assert ranges_of(traced) == [["1"], ["1", "node"], ["2"], ["2", "node"]]
