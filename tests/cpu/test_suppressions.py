import codecs

import pytest
from support.product import ROOT, line_of

STEPS = ["label", "one", "launch", "_ZN2ns4fillIiEEvPT_,1,2048"]
LINE = line_of(ROOT / "tests/standin/app.c", "/* the launch */")
CLEAN = "# why\n[too large]\nkind: launch-rejected\nkernel: ns::fill<*>\nfile: standin/app.c\n"


def gate(product, app, content, *steps):
    path = product.scratch / "accepted.supp"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return product.cli("run", "--suppressions", path.name, app, *(steps or STEPS))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        codecs.BOM_UTF8 + CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.upper(),
        CLEAN.replace("\n", " \u00a0\n\n\t ").replace(": ", "  =  "),
        CLEAN.replace("launch-rejected", '"launch-rejected"  # see the wiki'),
    ],
)
def test_files_as_people_save_them(product, app, content):
    gated = gate(product, app, content)
    assert (gated.status, gated.stderr.count("\n")) == (0, 2), gated.stderr
    assert "0 errors, 0 warnings, 1 suppressed" in gated.stderr


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("kind: launch-*", "kind: kernel-fault"),
        ("error: cudaErrorInvalidConf*", "error: cudaErrorAssert"),
        ("error: 9", "error: 700"),
        ("call: cudaLaunchKernel", "call: cudaMemcpy"),
        ("kernel: fill", "kernel: fil"),
        ("function: main\nfunction: launch_as_*", "function: main\nfunction: other"),
        ("file: app.c", "file: pp.c"),
        (f"file: app.c:{LINE}", f"file: app.c:{LINE + 1}"),
        ("file: ./standin/app.c", "file: ./other/app.c"),
        ("label: one", "label: two"),
    ],
)
def test_each_key(product, app, right, wrong):
    assert gate(product, app, f"[a]\n{right}").status == 0
    unmatched = gate(product, app, f"\n[stale entry]\n{wrong}")
    assert unmatched.status == 1
    assert "unused suppression accepted.supp:2: [stale entry]" in unmatched.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[a]\nkernal: x", ":2: 'kernal' is not a key"),
        ("[a]\r\nkind: launch-refused", ":2: 'launch-refused' is no kind"),
        ("[a]\nerror: cudaErrorAsert", ":2: 'cudaErrorAsert' is no CUDA error"),
        ("[a]\nkernel: a\nkernel: b", ":3: 'kernel' is repeated"),
        ("[a]\nkernel:", ":2: 'kernel' has no pattern"),
        ("kind: *", ":1: 'kind' comes before"),
        ("[a]\n[b]\nkind: *", ":1: 'a' has no condition"),
        ("[a\nkind: *", ":1: '[a' lacks its closing"),
        ("[a]\n\x1b[2J", ":2: '\\x1b[2J' is neither"),
        (b"\x7fELF\0\0", ": is not a text file"),
    ],
)
def test_a_wrong_line_is_refused_before_the_program_runs(product, app, content, message):
    gated = gate(product, app, content, "say", "ran")
    assert (gated.status, gated.stdout) == (2, "")
    assert f"accepted.supp{message}" in gated.stderr


def test_the_tracer_goes_on_without_a_wrong_file(product, app):
    (product.scratch / "bad").write_text(CLEAN + "oops")
    traced = product.traced(app, *STEPS, suppressions="bad", error_exitcode=7)
    assert (traced.status, "bad:6:" in traced.stderr) == (7, True)


def test_one_accepted_suspect_does_not_hide_another(product, app):
    steps = ["launch", "spinner,500,1,1", "launch", "faulty", "sync"]
    assert gate(product, app, "[a]\nkernel: spinner", *steps).status == 1


def test_not_traced_is_accepted_only_by_name(product, app):
    assert gate(product, app, "[all]\nkind: *", "say", "x").status == 1
    assert gate(product, app, "[a]\nkind: not-traced", "say", "x").status == 0


@pytest.mark.parametrize("kernel", ["faulty", "faulty [a]* #\\ \x1b\n\u00e9 "])
def test_generated_entries_work_as_they_are(product, app, kernel):
    steps = [*STEPS, "launch", kernel, "sync"]
    printed = product.cli("run", "--gen-suppressions", app, *steps).stderr
    gated = gate(product, app, "\n".join(printed.split("\n\n")[1:-1]), *steps)
    assert (gated.status, "2 suppressed" in gated.stderr) == (0, True), gated.stderr


def test_the_entries_can_be_saved_as_a_file(product, app):
    steps = [*STEPS, "label", "two", *STEPS[2:]]
    assert product.cli("run", "--output", "all.supp", app, *steps).status == 1
    saved = (product.scratch / "all.supp").read_text()
    assert saved.count("kind: launch-rejected") == 1
    assert gate(product, app, saved, *steps).status == 0


def test_no_generated_entry_switches_the_gate_off(product, app):
    product.cli("run", "--output", "all.supp", "true")
    assert gate(product, app, (product.scratch / "all.supp").read_text(), "say", "x").status == 1


def test_the_built_in_entries_can_be_listed_and_read_back(product, app):
    listed = product.cli("suppressions").stdout
    assert "Triton" in listed
    assert gate(product, app, listed, "launch", "a").status == 0


def test_an_entry_for_unfinished_launches_accepts_no_untraced_run(product, app, build_host):
    other = product.scratch / "other.c"
    other.write_text('void other(void) { launch("spinner_b", 9000, 1, 2); }')
    source = (
        'void other(void); int main(void) { launch("spinner_a", 9000, 1, 1); other(); _exit(0); }'
    )
    product.cli("run", "--output", "all.supp", build_host(source, "host.c", other))
    assert gate(product, app, (product.scratch / "all.supp").read_text(), "say", "x").status == 1
