"""failing.py NAME: one mistake in each framework. A comment marks the line to be named."""

import sys


def embedding():
    import torch

    table = torch.nn.Embedding(10, 4).cuda()
    for step in range(20):
        with torch.cuda.nvtx.range(f"step {step}"):
            indexes = torch.tensor([1, 12 if step == 17 else 2], device="cuda")
            rows = table(indexes)  # embedding's line
            for _ in range(5):
                rows = rows * 2 + 1
    print(rows.sum().item())


def triton_store():
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def fill(target, stride, block: tl.constexpr):
        tl.store(target + tl.arange(0, block).to(tl.int64) * stride, 1.0)

    cells = torch.zeros(100, device="cuda")
    fill[(1,)](cells, 1 << 30, 128)  # triton_store's line
    print((cells + 1).sum().item())


def triton_unmasked():
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def fill(target, block: tl.constexpr):
        tl.store(target + tl.arange(0, block), 1.0)

    cells = torch.zeros(1000, device="cuda")  # the tensor
    fill[(1,)](cells, 1024)  # triton_unmasked's line
    print(cells.sum().item())


def triton_misaligned():
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def fill(target, shift, is_second: tl.constexpr):
        cell = (target.to(tl.pointer_type(tl.int8)) + shift).to(tl.pointer_type(tl.float32))
        if is_second:
            tl.store(cell, 2.0)  # the misaligned store
        else:
            tl.store(cell, 1.0)

    cells = torch.zeros(100, device="cuda")
    for is_second in (False, True, False):
        fill[(1,)](cells, 4, is_second)
    fill[(1,)](cells, 2, True)  # triton_misaligned's line
    print(cells.sum().item())


def compiled():
    import torch

    table = torch.nn.Embedding(10, 4).cuda()
    model = torch.compile(lambda indexes: table(indexes).relu())
    with torch.no_grad():
        for last in (2, 12):
            rows = model(torch.tensor([1, last], device="cuda"))  # compiled's line
    print(rows.sum().item())


def cupy_kernel():
    import cupy

    source = """extern "C" __global__ void scatter(float *cells, long stride) {
        cells[threadIdx.x * stride] = 1;
    }"""
    return cupy.RawKernel(source, "scatter", options=("-lineinfo",)), cupy.zeros(64, "f")


def cupy_grid():
    scatter, cells = cupy_kernel()
    scatter((1, 70000), (64,), (cells, 1))  # cupy_grid's line


def cupy_fault():
    scatter, cells = cupy_kernel()
    scatter((1,), (64,), (cells, 1))
    scatter((1,), (64,), (cells, 1 << 36))  # cupy_fault's line
    print(cells.sum())


def numba_print():
    import numpy

    numpy.row_stack = numpy.vstack
    import cupy
    from numba import cuda

    # By itself, Numba releases the context at exit, which flushes. CuPy keeps it alive.
    globals()["kept"] = cupy.zeros(1)

    @cuda.jit
    def greet():
        for _ in range(2500):
            cuda.nanosleep(1_000_000)
        print(cuda.threadIdx.x)

    globals()["greet"] = greet
    greet[1, 4]()  # numba_print's line


def graph_replay():
    import torch

    table, indexes = torch.ones(10, 4, device="cuda"), torch.zeros(2, device="cuda").long()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        doubled = table * 2
        rows = doubled[indexes]  # graph_replay's line
        total = rows.sum()
    graph.replay()
    indexes += 100
    graph.replay()
    print(total.item())


def decode_loop():
    import torch

    cache, row = torch.zeros(64, 8, device="cuda"), torch.ones(1, 8, device="cuda")
    position = torch.zeros(1, device="cuda").long()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for layer in range(150):
            row = row.sin()
            if layer == 90:
                cache.index_copy_(0, position, row)  # decode_loop's line
    for _ in range(100):
        graph.replay()
        position += 1
    print(row.sum().item())


def backward():
    import torch

    indexes = torch.tensor([1], device="cuda")
    values = torch.ones(4, device="cuda", requires_grad=True)
    values.gather(0, indexes).sum().backward()
    loss = values.gather(0, indexes).sum()
    indexes.data += 100
    with torch.cuda.nvtx.range("step 2"):
        loss.backward()  # backward's line
    print(values.grad.sum().item())


globals()[sys.argv[1]]()
