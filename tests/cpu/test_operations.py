"""Which frames a finding shows, and the source under them."""

import json
import os
import re
import sys
import time

import pytest
from support.product import place

MAIN = 'int main(void) {\n\tlaunch("faulty", 1, 1, 0); /* größe */\n}\n'


def shown(traced):
    return [line.split()[0] for line in traced.stderr.splitlines() if line.startswith(" " * 6)]


@pytest.mark.parametrize(
    "saved", [MAIN, "\ufeff" + MAIN.replace("\n", "\r\n")], ids=["", "windows"]
)
def test_the_source_line_is_under_the_frame(product, build_host, saved):
    traced = product.traced(build_host(saved))
    assert 'host.c:2\n          launch("faulty", 1, 1, 0); /* größe */\n' in traced.stderr


@pytest.mark.parametrize("change", ["edited", "removed", "a pipe"])
def test_a_file_that_is_not_as_it_was_compiled_is_not_shown(product, build_host, change):
    host, source = build_host(MAIN), product.scratch / "host.c"
    if change == "edited":
        time.sleep(0.02)
        source.write_text("\n" + MAIN)
    else:
        source.unlink()
    if change == "a pipe":
        os.mkfifo(source)
    traced = product.traced(host)
    assert "host.c:2\n" in traced.stderr
    texts = traced.stderr + product.cli("report", traced.traces).stdout
    assert ("launch(" in texts, "main(void)" in texts) == (False, False)


@pytest.fixture
def vendored(product, build_host):
    header = product.scratch / "third party/tpl/each.h"
    header.parent.mkdir(parents=True)
    header.write_text(
        'static void inner(void) { launch("faulty", 1, 1, 0); }\nstatic void each(void) { inner(); }'
    )
    return build_host(f'#include "{header}"\nint main(void) {{ each(); return 0; }}')


@pytest.mark.parametrize("globs", ["tpl", "tpl/", "./third party", "*/tpl/*", "other, */each.h"])
def test_library_path(product, vendored, globs):
    traced = product.traced(vendored, library_path=globs, log="findings")
    assert shown(traced)[:2] == ["each", "main"]
    report = product.report_json("--library-path", globs, traced.traces)
    assert place(report["findings"][0]["launches"][0]["stack"]) == ("host.c", 2)
    sarif = product.cli("report", "--library-path", globs, "--format", "sarif", traced.traces)
    (where,) = json.loads(sarif.stdout)["runs"][0]["results"][0]["locations"]
    assert where["physicalLocation"]["artifactLocation"]["uri"].endswith("host.c")


@pytest.mark.parametrize("globs", ["", "tp", "pl"])
def test_library_path_takes_whole_names(product, vendored, globs):
    assert shown(product.traced(vendored, library_path=globs, log="findings"))[0] == "inner"


def test_a_library_s_entry_is_kept(product, build_host):
    library = build_host(
        """static int choose(void) { return launch("faulty", 1, 1, 0); }
        int cublasSgemm_v2(void) { return choose(); }""",
        "libcublas.so.c",
        *("-shared", "-fPIC", "-O0"),
    )
    host = build_host(
        "int cublasSgemm_v2(void); int main(void) { cublasSgemm_v2(); }", "a.c", library
    )
    traced = product.traced(host, log="findings")
    assert shown(traced)[:2] == ["cublasSgemm_v2", "main"]
    assert "(1 library frame folded)" in traced.stderr


@pytest.mark.usefixtures("standin", "unsanitized")
def test_a_module_s_line_is_kept_and_generated_code_is_not_the_user_s(product):
    module = product.scratch / "site-packages/layers.py"
    module.parent.mkdir()
    module.write_text(
        "import ctypes\n"
        "def helper(): ctypes.CDLL('libcudart-standin.so').launch(b'faulty', 1, 1, 0)\n"
        "exec('def generated(): helper()')\n"
        "def forward(): generated()\n"
        "def call(): forward()\n"
    )
    script = product.scratch / "mine.py"
    script.write_text("import layers\nlayers.call()\n")
    variables = {"PYTHONPATH": module.parent}
    traced = product.traced(sys.executable, script, env=variables, log="findings")
    assert shown(traced)[:3] == ["forward", "<module>", "layers.call()"]
    assert place(traced.finding["launches"][0]["stack"]) == ("mine.py", 2)


def test_the_gate_prints_a_headline_once(product, app):
    gated = product.gated(app, "launch", "faulty", "sync")
    assert gated.stderr.count("error[kernel-fault]") == 1
    assert re.search(r"the kernel-fault finding is shown above, at .*app\.c:\d+\n", gated.stderr)


def test_the_sanitizer_s_command_is_behind_an_option(product, app):
    traced = product.traced(app, "launch", "faulty", "sync")
    command = traced.finding["sanitizer_command"]
    assert command.startswith("compute-sanitizer ")
    assert command not in traced.stderr
    assert command in product.traced(app, "launch", "faulty", "sync", sanitizer_command=1).stderr
