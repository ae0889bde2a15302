"""The packages of tools/package. tools/test-package runs this, with a `cc` for glibc 2.28."""

import re
import subprocess
import sys
import tarfile
import zipfile
from email import message_from_string

import pytest
from support.product import ROOT, place

GLIBC = re.compile(r"lib(c|dl|pthread)\.so|ld-linux")
LIBRARIES = {"elfutils", "libunwind", "zlib", "libiberty", "json-c", "uthash", "xxhash"}


def output_of(*command):
    return subprocess.check_output(list(map(str, command)), text=True)


@pytest.fixture(autouse=True)
def arch(request):
    return request.config.getoption("--portable") or pytest.skip("tools/test-package runs this")


@pytest.fixture
def wheel(arch):
    (path,) = ROOT.glob(f"dist/launchtrace-*_{arch}.whl")
    return path


@pytest.fixture(params=["tarball", "wheel"])
def files(request, arch, wheel, tmp_path):
    """A package as it comes, so its command starts this machine's own loader."""
    folder = tmp_path / "package"
    if request.param == "wheel":
        pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-index"]
        output_of(*pip, "--platform", f"manylinux_2_28_{arch}", "--target", folder, wheel)
        return folder / "launchtrace/native"
    (archive,) = ROOT.glob(f"dist/launchtrace-*-{arch}.tar.gz")
    folder.mkdir()
    output_of("tar", "xf", archive, "-C", folder, "--strip-components=1")
    return folder


@pytest.fixture
def compile_c(product):
    def build(source, *flags, compiler="cc"):
        path = product.scratch / "program.c"
        path.write_text(source)
        output_of(compiler, "-g", "-D_GNU_SOURCE", path, "-o", path.with_suffix(""), *flags)
        return path.with_suffix("")

    return build


@pytest.fixture
def with_cuda(product):
    """The flags of a program that uses the stand-in."""
    folder = product.variables["LD_LIBRARY_PATH"] = product.build / "tests/standin"
    return [f"-I{ROOT}/tests/standin", f"-Wl,-rpath-link,{folder}", folder / "libcudart-standin.so"]


def binaries(files):
    return [files / "bin/launchtrace", *files.glob("lib/launchtrace/*")]


def test_auditwheel_agrees_with_the_wheel_s_tag(arch, wheel):
    assert wheel.name.endswith(f"-py3-none-manylinux_2_28_{arch}.whl")
    verdict = " ".join(output_of(sys.executable, "-m", "auditwheel", "show", wheel).split())
    tag = re.search(
        rf'consistent with the following platform tag: "manylinux_2_(\d+)_{arch}"', verdict
    )
    assert tag, verdict
    assert int(tag[1]) <= 28


def test_a_package_needs_only_glibc_2_28(files):
    own = {path.name for path in binaries(files)}
    assert len(own) == 7
    for path in binaries(files):
        dynamic = output_of("readelf", "--wide", "--dynamic", "--dyn-syms", path)
        needed = set(re.findall(r"NEEDED.*\[(.*)\]", dynamic)) - own
        assert all(map(GLIBC.match, needed)), path
        assert max(map(int, re.findall(r"@GLIBC_2\.(\d+)", dynamic))) <= 28, path
        for folders in re.findall(r"R(?:UN)?PATH.*\[(.*)\]", dynamic):
            assert all(folder.startswith("$ORIGIN") for folder in folders.split(":")), path
        assert b"libdebuginfod" not in path.read_bytes(), path


def test_the_binaries_fit_the_largest_pages(arch, files):
    page = {"x86_64": 4 << 10, "aarch64": 64 << 10}[arch]
    for path in binaries(files):
        headers = output_of("readelf", "--wide", "--segments", path)
        segments = re.findall(r"LOAD +(\w+) (\w+)", headers)
        assert {(int(start, 16) - int(offset, 16)) % page for offset, start in segments} == {0}, (
            path
        )


def test_each_library_has_its_version_licence_and_source(files):
    folder = files / "share/doc/launchtrace/licenses"
    _, *entries = map(message_from_string, (folder / "SOURCES.txt").read_text().split("\n\n"))
    assert {entry["Name"] for entry in entries} == LIBRARIES
    for entry in entries:
        assert re.match(r"\d", entry["Version"])
        assert entry["Licence"]
        assert entry["Homepage"].startswith("http")
        assert entry["Source"].endswith(f"{entry['Name']}={entry['Version']}")
        assert "copyright" in (folder / entry["Licence-Text"]).read_text().lower()


def test_the_wheel_s_metadata_has_them_too(arch, wheel):
    (archive,) = ROOT.glob(f"dist/launchtrace-*-{arch}.tar.gz")
    with zipfile.ZipFile(wheel) as zipped, tarfile.open(archive) as tarred:
        in_metadata = {
            name.rpartition("/")[2]: zipped.read(name)
            for name in zipped.namelist()
            if re.search(r"\.dist-info/licenses/bundled/.", name)
        }
        in_tarball = {
            member.name.rpartition("/")[2]: tarred.extractfile(member).read()
            for member in tarred
            if "/licenses/" in member.name and member.isfile()
        }
    assert {"SOURCES.txt", "elfutils.txt", "LGPL-3", "GPL-3"} <= set(in_metadata)
    assert in_metadata == in_tarball


FAULTS = '#include <standin.h>\nint main(void) {\n launch("faulty", 1, 1, 0);\n return 0; }'
SAYS_VERSION = """#include <gnu/libc-version.h>
#include <stdio.h>
int main(void) { printf("%s", gnu_get_libc_version()); }"""


@pytest.fixture(params=["glibc 2.28", "this machine's glibc"])
def compiler(request, product):
    if request.param == "glibc 2.28":
        return "cc"
    return pytest.skip("this machine has no glibc for Arm") if product.emulator else "gcc"


def test_the_tests_really_run_on_glibc_2_28(product, compile_c):
    traced = product.traced(compile_c(SAYS_VERSION))
    assert (traced.stdout, traced.stderr) == ("2.28", "")


def test_a_package_finds_a_fault(product, files, compile_c, compiler, with_cuda):
    product.prefix = files
    gated = product.gated(compile_c(FAULTS, *with_cuda, compiler=compiler))
    assert (gated.status, gated.kinds) == (1, ["kernel-fault"]), gated.stderr
    assert place(gated.finding["launches"][0]["stack"]) == ("program.c", 3)


UNRELATED = {
    "with libc alone": (
        """static void on(int number) { puts("caught"); }
        int main(void) { signal(SIGSEGV, on); raise(SIGSEGV); return 3; }""",
        [],
    ),
    "whose malloc calls dlsym": (
        """void *malloc(size_t size) {
            static void *(*next)(size_t);
            if (!next) next = dlsym(RTLD_NEXT, "malloc");
            return next(size); }
        int main(void) { printf("%d", !malloc(1)); return 3; }""",
        ["-ldl"],
    ),
    "whose calloc calls dlsym": (
        """void *calloc(size_t count, size_t size) {
            static void *(*next)(size_t, size_t);
            if (!next) next = dlsym(RTLD_NEXT, "calloc");
            return next(count, size); }
        int main(void) { printf("%d", !calloc(1, 1)); return 3; }""",
        ["-ldl"],
    ),
}


@pytest.mark.parametrize("name", UNRELATED)
def test_an_unrelated_program_is_unchanged(product, compile_c, compiler, name):
    source, flags = UNRELATED[name]
    headers = "".join(f"#include <{name}.h>\n" for name in ("dlfcn", "signal", "stdio", "stdlib"))
    program = compile_c(headers + source, *flags, compiler=compiler)
    native, traced = product.native(program), product.traced(program)
    assert (traced.status, traced.stdout, traced.stderr) == (3, native.stdout, "")


def test_a_program_without_threads_that_loads_cuda_and_names_a_range(product, compile_c, with_cuda):
    """On glibc 2.28, libpthread arrives after libtrace.so."""
    source = """#include <dlfcn.h>
    #include <nvtx3/nvToolsExt.h>
    int main(int count, char **words) {
        int (*launch)(const char *, int, int, long) = dlsym(dlopen(words[1], RTLD_NOW), "launch");
        nvtxRangePushA("the step");
        launch("faulty", 1, 1, 0); }"""
    nvtx = re.search(r"NVTX_INCLUDE:PATH=(.*)", (product.build / "CMakeCache.txt").read_text())[1]
    traced = product.traced(compile_c(source, f"-I{nvtx}", "-ldl"), with_cuda[-1])
    assert (traced.status, traced.kinds) == (0, ["kernel-fault"])
    assert "the step" in traced.stderr


def test_a_stack_goes_through_signed_return_addresses(arch, product, compile_c, with_cuda):
    if arch != "aarch64":
        pytest.skip("only Arm signs them")
    source = """#include <standin.h>
    int inner(void) { return 1 + launch("a", 1, 1, 0); }
    int outer(void) { return 1 + inner(); }
    int main(void) { for (int i = 0; i < 3; i++) outer(); }"""
    traced = product.traced(compile_c(source, "-mbranch-protection=standard", *with_cuda))
    stacks = [[frame["function"] for frame in e["stack"]] for e in traced.events("launch")]
    assert stacks == [["inner", "outer", "main"]] * 3
