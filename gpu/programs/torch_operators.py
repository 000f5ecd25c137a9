"""PyTorch operators whose kernels or libraries find their operands in unusual ways."""

from typing import Any

import torch
from printout import ROUNDS, Arrays, in_rounds
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch_common import DEVICE, WIDTH, run, working_set


def cudnn_autotuning() -> Arrays:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    weight = (torch.randn(32, 32, 3, 3, device=DEVICE) / 34).requires_grad_()

    def step(a: Any, b: Any) -> Any:
        image = b.detach().requires_grad_()
        features = functional.conv2d(image, weight, padding=1)
        features.backward(a)
        return torch.add(features.detach(), image.grad).add_(a, alpha=0.5).tanh_()

    return [*in_rounds(working_set(64, 32, 64, 64), step, rounds=2), weight.grad]


def flash_attention() -> Arrays:
    def step(a: Any, b: Any) -> Any:
        # The queries' gradient is left out, since it is summed in no fixed order.
        keys = b.detach().requires_grad_()
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            attended = functional.scaled_dot_product_attention(a, keys, keys, is_causal=True)
        attended.backward(a)
        return torch.add(attended.detach(), keys.grad).add_(a).sin_()

    return in_rounds(working_set(16, 16, 512, 128, dtype=torch.bfloat16), step, rounds=2)


def batched_linalg() -> Arrays:
    shift = 32 * torch.eye(32, device=DEVICE)
    steps = (
        lambda a, b: torch.linalg.solve(a + shift, b).mul_(32),
        lambda a, b: torch.linalg.cholesky(torch.baddbmm(shift, b, b.mT)).add_(a).sin_(),
        lambda a, b: torch.linalg.solve_triangular(a + shift, b, upper=True).mul_(32),
        lambda a, b: torch.linalg.inv(b + shift).add_(a),
    )
    return in_rounds(working_set(8192, 32, 32), *steps, rounds=2)


def sparse_tensors() -> Arrays:
    """The values are small whole numbers, so the order of a sum does not matter."""
    rows, entries = 65536, 1 << 18
    buffers = [buffer.mul_(2).round_() for buffer in working_set(rows, 128)]
    places = torch.randint(rows, (2, entries), device=DEVICE)
    coo = torch.sparse_coo_tensor(places, torch.ones(entries, device=DEVICE), (rows, rows)).coalesce()
    csr = coo.to_sparse_csr()
    steps = (
        lambda a, b: (csr @ b).add_(a).remainder_(7),
        lambda a, b: torch.sparse.mm(coo, b).add_(a).remainder_(7),
    )
    return [*in_rounds(buffers, *steps, rounds=2), (coo + coo.t()).coalesce().values()]


def embedding_backward() -> Arrays:
    """Counting each index's uses runs a scan backwards, through iterators that point past the end."""
    words, uses = 50000, 4 << 20
    weight = torch.randn(words, 2, device=DEVICE, requires_grad=True)
    texts = [torch.randint(words, (uses,), device=DEVICE) for _ in range(12)]
    gradients = working_set(uses, 2, count=len(texts))
    return [
        torch.autograd.grad(functional.embedding(text, weight, scale_grad_by_freq=True), weight, gradient)[0]
        for text, gradient in zip(texts, gradients, strict=True)
    ]


def concatenation() -> Arrays:
    buffers = working_set()
    for lap in range(ROUNDS):
        for first in range(0, len(buffers), 4):
            pieces = [piece for buffer in buffers[first : first + 4] for piece in buffer.chunk(256)[lap::4]]
            buffers[first - 5].add_(torch.cat(pieces))
        stripes = torch.cat([buffer[:, lap * 64 : lap * 64 + 64] for buffer in buffers], dim=1)
        buffers[lap][:, : stripes.shape[1]] += stripes
    return buffers


def grouped_mm() -> Arrays:
    side = WIDTH // 2
    ends = [side * group - 256 * (group % 2) for group in range(1, 17)]
    offsets = torch.tensor(ends, dtype=torch.int32, device=DEVICE)

    def step(a: Any, b: Any) -> Any:
        return torch._grouped_mm(a, b.view(16, side, side).mT, offs=offsets).div_(16).sin_()

    return in_rounds(working_set(16 * side, side, dtype=torch.bfloat16), step, rounds=2)


if __name__ == "__main__":
    run(
        cudnn_autotuning,
        flash_attention,
        batched_linalg,
        sparse_tensors,
        embedding_backward,
        concatenation,
        grouped_mm,
    )
