"""PyTorch programs that train or run a model."""

import tempfile
from typing import Any

import torch
from printout import COUNT, ROUNDS, Arrays, in_rounds
from torch_common import DEVICE, WIDTH, backward, mix, network, run, working_set


def descend(model: Any, momenta: Arrays, step: int) -> None:
    backward(model, step)
    with torch.no_grad():
        for weight, momentum in zip(model.parameters(), momenta, strict=True):
            torch.add(weight.grad, momentum, alpha=0.9, out=momentum)
            weight.sub_(momentum, alpha=0.1)


def training() -> Arrays:
    model = network()
    momenta = [torch.zeros_like(weight) for weight in model.parameters()]
    for step in range(ROUNDS):
        descend(model, momenta, step)
    return [*model.parameters(), *momenta]


def adam(**kind: bool) -> Arrays:
    model = network(12)
    optimizer = torch.optim.AdamW(model.parameters(), **kind)
    for step in range(ROUNDS):
        backward(model, step)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1, foreach=True)
        optimizer.step()
    return [*model.parameters(), *(state["exp_avg"] for state in optimizer.state.values())]


def fused_optimizer() -> Arrays:
    return adam(fused=True)


def foreach_optimizer() -> Arrays:
    return adam(foreach=True)


def checkpoint() -> Arrays:
    model = network()
    momenta = [torch.zeros_like(weight) for weight in model.parameters()]
    descend(model, momenta, 0)
    with tempfile.TemporaryFile() as file:
        torch.save({"model": model.state_dict(), "momenta": momenta}, file)
        descend(model, momenta, 1)
        file.seek(0)
        saved = torch.load(file, map_location=DEVICE)
    model.load_state_dict(saved["model"])
    descend(model, saved["momenta"], 2)
    return [*model.parameters(), *saved["momenta"]]


def large_weights() -> Arrays:
    model = network(COUNT, 2 * WIDTH, torch.bfloat16)
    with torch.inference_mode():
        return [model(batch) for batch in working_set(64, 2 * WIDTH, dtype=torch.bfloat16, count=4)]


def data_loader() -> Arrays:
    buffers = working_set()
    loader = torch.utils.data.DataLoader(
        torch.utils.data.TensorDataset(torch.randn(64 * COUNT, WIDTH)),
        batch_size=64,
        shuffle=True,
        num_workers=2,
        pin_memory=True,
        multiprocessing_context="fork",
    )
    for _ in range(2):
        for buffer, (batch,) in zip(buffers, loader, strict=True):
            buffer.view(-1, *batch.shape).add_(batch.to(DEVICE, non_blocking=True))
        in_rounds(buffers, mix, rounds=1)
    return buffers


if __name__ == "__main__":
    run(training, fused_optimizer, foreach_optimizer, checkpoint, large_weights, data_loader)
