"""Every call that CUPTI names is sorted, and the cubin reader reads what nvcc writes."""

import re
import subprocess
from pathlib import Path

import pytest
from support.product import ROOT


def ask(product, *words):
    lines = product.ask_tracer(*words)
    return {name: (sort, int(stream_offset)) for name, sort, stream_offset in lines}


def header(product, name):
    cache = (product.build / "CMakeCache.txt").read_text()
    return (Path(re.search(r"CUPTI_INCLUDE:PATH=(.*)", cache)[1]) / name).read_text()


@pytest.mark.parametrize("domain", ["driver", "runtime"])
def test_every_name_of_every_release_is_sorted(product, domain):
    """A newer toolkit fails this. Give each new call a row, or its place in api_names.c."""
    names = set((ROOT / f"tests/callback_names/{domain}.txt").read_text().split())
    names |= set(re.findall(r"CBID_([_a-z]\w+)\s*=", header(product, f"cupti_{domain}_cbid.h")))
    sorts = ask(product, domain, *names)
    assert len(sorts) > 500
    assert [name for name, (sort, _) in sorts.items() if sort == "unknown"] == []


def test_no_call_both_has_a_row_and_is_listed():
    rows = (ROOT / "src/tracer/intake/apis.c").read_text().split("ROWS[] =")[1].split("};")[0]
    listed = (ROOT / "src/tracer/intake/api_names.c").read_text()
    assert not set(re.findall(r"\bcu\w+", rows)) & set(re.findall(r"\bcu\w+", listed))


def test_a_name_that_only_looks_familiar_is_unknown(product):
    driver = ask(product, "driver", "cuLaunchKernel_v9", "cuDeviceGetMood", "cuStream", "cuda9999")
    runtime = ask(product, "runtime", "cudaMemcpyEverywhere_v14000")
    assert {sort for sort, _ in (driver | runtime).values()} == {"unknown"}


# These take a stream and put nothing on it that could fault, hold it or be waited for.
QUEUES_NOTHING = re.compile(r"cuStream(Get|Set|Copy|Is|Update)|cuMemAlloc")


def test_each_call_that_takes_a_stream_is_followed_to_that_stream(product):
    structs = re.findall(
        r"struct (\w+)_params_st \{(.*?)\}", header(product, "generated_cuda_meta.h"), re.DOTALL
    )
    known = set((ROOT / "tests/callback_names/driver.txt").read_text().split())
    takers = [
        (name, field[1])
        for name, body in structs
        if name in known and (field := re.search(r"CUstream (\w+);", body))
    ]
    prints = "".join(f'printf("%zu ", offsetof({name}_params, {field}));' for name, field in takers)
    source = product.scratch / "offsets.c"
    source.write_text(f"#include <cupti.h>\n#include <stdio.h>\nint main(void) {{ {prints} }}")
    folders = re.findall(r"CU\w+_INCLUDE:PATH=(.*)", (product.build / "CMakeCache.txt").read_text())
    flags = [f"-I{folder}" for folder in folders]
    subprocess.run(["cc", *flags, source, "-o", source.with_suffix("")], check=True)
    offsets = map(int, product.native(source.with_suffix("")).stdout.split())
    sorts = ask(product, "driver", *dict(takers))
    assert len(takers) > 100
    for (name, _), offset in zip(takers, offsets, strict=True):
        reads_it_itself = re.match(r"cuLaunch(Cooperative)?Kernel|cuGraphLaunch", name)
        if sorts[name][0] != "opaque" and not QUEUES_NOTHING.match(name):
            assert sorts[name] == ("followed", -1 if reads_it_itself else offset), name


PRINTS, MAY_RECURSE, TRIGGERS_EARLY, LAUNCHES, IS_EMPTY = 1, 2, 4, 8, 64


def flags_in(product, cubin):
    with cubin.open("rb") as image:
        return {name: int(flags) for name, flags in product.ask_tracer("cubin", stdin=image)}


def test_a_kernel_s_traits(product):
    assert flags_in(product, product.build / "tests/programs/traits.cubin") == {
        "prints_through_a_call": PRINTS,
        "printer": PRINTS,
        "late_printer": PRINTS,
        "does_nothing": IS_EMPTY,
        "recurses": MAY_RECURSE,
        "triggers": TRIGGERS_EARLY,
        "faulty_parent": LAUNCHES,
        "launches_a_graph": LAUNCHES,
    }


@pytest.mark.parametrize("length", [0, 3, 64, 1000])
def test_a_cubin_that_is_cut_short_has_no_traits(product, length):
    cut = product.scratch / "cut.cubin"
    cut.write_bytes((product.build / "tests/programs/traits.cubin").read_bytes()[:length])
    assert flags_in(product, cut) == {}
