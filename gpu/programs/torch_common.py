"""What the PyTorch programs share: a working set, a model and its training."""

from collections.abc import Callable
from typing import Any

import printout
import torch
from printout import COUNT, Arrays

DEVICE = "cuda"
WIDTH = 2048


def working_set(*shape: int, dtype: Any = torch.float32, count: int = COUNT) -> Arrays:
    return [torch.randn(shape or (4096, WIDTH), dtype=dtype, device=DEVICE) for _ in range(count)]


def mix(a: Any, b: Any) -> Any:
    return torch.add(a, b, alpha=0.5).sin_()


def network(layers: int = 16, width: int = WIDTH, dtype: Any = torch.float32) -> Any:
    """As it comes, it has 256 MiB of weights."""
    model = torch.nn.Sequential()
    for _ in range(layers):
        linear = torch.nn.Linear(width, width, device=DEVICE, dtype=dtype)
        torch.nn.init.normal_(linear.weight, std=width**-0.5)
        model.extend([linear, torch.nn.Tanh()])
    return model


def backward(model: Any, step: int) -> None:
    """Each step has another batch size, so that the allocator splits and merges blocks."""
    model.zero_grad()
    batch = torch.randn(700 + 300 * step, WIDTH, device=DEVICE)
    (model(batch) - batch).square().mean().backward()


def to_host(tensor: Any) -> Any:
    tensor = tensor.detach().cpu()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


def run(*programs: Callable[[], Arrays]) -> None:
    torch.manual_seed(0)
    printout.run(programs, lambda _: torch.cuda.synchronize(), to_host)
