"""healthy.py NAME: programs without a mistake, whose output does not vary between runs."""

import json
import os
import sys


def deterministic_torch():
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    import torch

    torch.manual_seed(0)
    torch.backends.cudnn.deterministic = True
    return torch


def train(torch, model, batch, steps=3):
    optimiser = torch.optim.SGD(model.parameters(), lr=0.001)
    for _ in range(steps):
        optimiser.zero_grad()
        loss = model(batch).square().mean()
        loss.backward()
        optimiser.step()
        os.write(1, f"{loss.item():.3g}\n".encode())  # in one piece, since ranks share stdout


def training():
    torch = deterministic_torch()
    import torchvision

    train(torch, torchvision.models.resnet18().cuda(), torch.randn(8, 3, 64, 64).cuda())
    layer = torch.nn.TransformerEncoderLayer(64, 4, dropout=0, batch_first=True)
    train(torch, torch.nn.TransformerEncoder(layer, 2).cuda(), torch.randn(4, 32, 64).cuda())
    try:
        torch.empty(1 << 44, device="cuda")
    except RuntimeError as error:  # an OutOfMemoryError only while the pool is on
        if "out of memory" not in str(error):
            raise
        print(torch.ones(4, device="cuda").sum().item())
    for method in ("fork", "spawn"):
        loader = torch.utils.data.DataLoader(
            range(8), 4, num_workers=2, pin_memory=True, multiprocessing_context=method
        )
        print([batch.cuda().sum().item() for batch in loader])


def compiled(mode):
    torch = deterministic_torch()
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.GELU()).cuda()
    train(torch, torch.compile(model, mode=mode), torch.randn(64, 64).cuda(), steps=4)


def two_streams():
    """They share one hardware queue, and overlap all the same."""
    os.environ["CUDA_DEVICE_MAX_CONNECTIONS"] = "1"
    import torch

    slow, quick = torch.cuda.Stream(), torch.cuda.Stream()
    for cycles in (1, 1_000_000_000):
        torch.cuda.synchronize()
        with torch.cuda.stream(slow):
            torch.cuda._sleep(cycles)
        with torch.cuda.stream(quick):
            torch.cuda._sleep(1)
        quick.synchronize()
    assert not slow.query()
    torch.cuda.synchronize()


def captured():
    torch = deterministic_torch()
    model, batch = torch.nn.Linear(64, 64).cuda(), torch.randn(8, 64).cuda()
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.no_grad():
        with torch.cuda.stream(side):
            model(batch)
        with torch.cuda.graph(graph):
            result = model(batch).relu().sum()
    for _ in range(3):
        batch += 1
        graph.replay()
        print(f"{result.item():.3g}")


def reduce_overhead():
    compiled("reduce-overhead")


def max_autotune():
    compiled("max-autotune")


def distributed():
    torch = deterministic_torch()
    torch.distributed.init_process_group("gloo")  # NCCL refuses two ranks on one GPU
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8).cuda())
    train(torch, model, torch.randn(4, 8).cuda())
    torch.distributed.destroy_process_group()


def jax_grad():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax
    import jax.numpy as jnp

    gradient = jax.jit(jax.grad(lambda weights: jnp.tanh(weights @ weights).sum()))
    for _ in range(3):
        print(f"{gradient(jnp.eye(256)).sum():.3g}")


def cupy_then_torch():
    import cupy

    cells = cupy.arange(1000, dtype="f")
    print(float((cells * 2).sum()), float(cupy.sort(cells)[-1]), float(cells @ cells))
    import torch

    print(torch.ones(4, device="cuda").sum().item())
    with open("/proc/self/maps") as maps:
        print({line.split()[-1] for line in maps if "libcupti" in line})


def numba_grid():
    import numpy

    numpy.row_stack = numpy.vstack
    from numba import cuda

    @cuda.jit
    def where_am_i():
        x, y, z = cuda.grid(3)
        print(x, y, z)

    where_am_i[(2, 2, 2), (2, 2, 2)]()
    cuda.synchronize()


def profiled():
    """Prints the kernels that each of two profiles saw, with a labelled step in each phase."""
    import ctypes

    import torch

    label = getattr(ctypes.CDLL(None), "launchtrace_label_v1", lambda _: None)
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU(), torch.nn.Linear(30, 4))
    model, batch = model.cuda(), torch.randn(4, 3, 32, 32, device="cuda")

    def step(name):
        label(name)
        model.zero_grad()
        model(batch).sum().backward()
        torch.cuda.synchronize()
        label(None)

    step(b"warm-up")
    for _ in range(2):
        step(b"step")
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            step(b"step")
        names = [e.name for e in profile.events() if e.device_type.name == "CUDA"]
        print(json.dumps([name for name in names if not name.startswith(("Memset", "Memcpy"))]))
    step(b"step")


def kernels_in(tree):
    count = tree["metrics"].get("count", 0) if not tree["children"] else 0
    return [tree["frame"]["name"]] * count + [k for c in tree["children"] for k in kernels_in(c)]


def proton():
    """Prints the kernels that Proton saw of the second of three steps."""
    import ctypes

    import torch
    from triton import profiler

    label = getattr(ctypes.CDLL(None), "launchtrace_label_v1", lambda _: None)
    values = torch.ones(1024, device="cuda")
    for step in range(3):
        if step == 1:
            profiler.start("profile")
        label(b"step")
        (values * 2 + values.sin()).sum().item()
        label(None)
        if step == 1:
            profiler.finalize()
    with open("profile.hatchet") as file:
        print(json.dumps(sorted(kernels_in(json.load(file)[0]))))


def jax_profiler():
    """Prints the kernels that jax.profiler saw of the second of three steps."""
    import contextlib
    import ctypes
    import glob
    import tempfile

    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    label = getattr(ctypes.CDLL(None), "launchtrace_label_v1", lambda _: None)
    values, folder = jax.numpy.ones(1024), tempfile.mkdtemp(dir=".")

    def compute():
        (values * 2 + jax.numpy.sin(values)).sum().block_until_ready()

    compute()
    for step in range(3):
        with jax.profiler.trace(folder) if step == 1 else contextlib.nullcontext():
            label(b"step")
            compute()
            label(None)
    (path,) = glob.glob(f"{folder}/**/*.xplane.pb", recursive=True)
    planes = [p for p in jax.profiler.ProfileData.from_file(path).planes if "GPU" in p.name]
    events = [event for plane in planes for line in plane.lines for event in line.events]
    print(json.dumps(sorted(e.name for e in events if "kernel_details" in dict(e.stats))))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
