"""Times loads of the safetensors file, by vramp or by safetensors, in a process whose context exists."""

import sys
import time
from pathlib import Path

import torch
import vramp
from safetensors.torch import load_file

from . import talk, weights
from .device import DEVICE, synchronize

LOADS = 4


def main() -> None:
    name, path, layers = sys.argv[2], Path(sys.argv[3]), int(sys.argv[4])
    seconds: list[float] = []

    def loads_are_right() -> str:
        for _ in range(LOADS):
            start = time.perf_counter()
            loaded = (
                vramp.load(path, framework="torch") if name == "vramp" else load_file(path, device=DEVICE)
            )
            synchronize()
            took = time.perf_counter() - start
            weights.check(loaded, layers)
            seconds.append(took)
            del loaded
        return f"{path.stat().st_size / 1e9:.2f} GB in {', '.join(f'{one:.3f}' for one in seconds)} s"

    torch.ones(1, device=DEVICE).item()
    for _ in talk.steps():
        talk.check(loads_are_right)
        talk.done(*seconds if len(seconds) == LOADS else ())


if __name__ == "__main__":
    main()
