"""The PyTorch workloads. It speaks the protocol of workloads.cu."""

import functools
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import torchvision
import transformers

Step = Callable[[], object]


def training(model: Any, loss: Callable[[], Any]) -> Step:
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-4)

    def step() -> None:
        optimiser.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            value = loss()
        value.backward()
        optimiser.step()

    return step


@functools.cache
def gpt2() -> Any:
    with torch.device("cuda"):
        return transformers.GPT2LMHeadModel(transformers.GPT2Config())


@functools.cache
def step_of(name: str) -> Step:
    if name == "resnet":
        with torch.device("cuda"):
            model, images = torchvision.models.resnet50(), torch.randn(128, 3, 224, 224)
        return training(model, lambda: model(images).square().mean())
    if name == "gpt2":
        text = torch.randint(50000, (16, 1024), device="cuda")
        return training(gpt2().train(), lambda: gpt2()(text, labels=text).loss)
    prompt = torch.randint(50000, (1, 16), device="cuda")
    gpt2().eval()
    return torch.no_grad()(lambda: gpt2()(prompt))  # type: ignore[no-any-return]


def time_first_finding() -> float:
    """The call that meets a fault returns once the finding is printed."""
    torch.ones(4, device="cuda")[torch.tensor([0], device="cuda")].sum().item()
    torch.ones(4, device="cuda")[torch.tensor([9], device="cuda")]
    start = time.perf_counter()
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return time.perf_counter() - start
    raise AssertionError("the index is out of range")


def time_steps(name: str, count: int) -> float:
    step = step_of(name)
    step()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        step()
    torch.cuda.synchronize()
    taken = time.perf_counter() - start
    if name == "gpt2":  # the other modes' processes need the memory
        torch.cuda.empty_cache()
    return taken


for line in sys.stdin:
    workload, size = line.split()
    seconds = time_first_finding() if workload == "finding" else time_steps(workload, int(size))
    print("result", seconds, 0, flush=True)
