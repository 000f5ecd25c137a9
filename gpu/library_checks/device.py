"""PyTorch's name for vramp's device, found without loading the library."""

import os

DEVICE = os.environ.get("VRAMP_BACKEND") or "cuda"
"""With "cpu", the checks that need no stream can be tried without a GPU."""


def synchronize() -> None:
    import torch

    if DEVICE == "cuda":
        torch.cuda.synchronize()
