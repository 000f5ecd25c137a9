"""A safetensors file shaped like a language model's. Each 32-bit word tells its own place."""

import json
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

WIDTH = 2048
LAYER = {
    **dict.fromkeys(("q", "o"), (WIDTH, WIDTH)),
    **dict.fromkeys(("k", "v"), (512, WIDTH)),
    **dict.fromkeys(("gate", "up", "down"), (7168, WIDTH)),
    **dict.fromkeys(("norm_in", "norm_out"), (WIDTH,)),
}
FACTOR = 1_640_531_527
"""Word n is n times this, which is odd."""
CHUNK_WORDS = 1 << 24


def tensors(layers: int) -> Iterator[tuple[str, tuple[int, ...], int, int]]:
    """Each one's name, shape, first byte after the header, and size."""
    shapes = {f"layers.{index}.{name}": shape for index in range(layers) for name, shape in LAYER.items()}
    start = 0
    for name, shape in {"embedding": (32000, WIDTH), **shapes}.items():
        yield name, shape, start, 2 * math.prod(shape)
        start += 2 * math.prod(shape)


def write(path: Path, layers: int) -> None:
    """Leaves the file both on the disk and in the page cache."""
    import numpy

    header = {
        name: {"dtype": "BF16", "shape": shape, "data_offsets": (start, start + size)}
        for name, shape, start, size in tensors(layers)
    }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    words = sum(size for *_, size in tensors(layers)) // 4
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for first in range(0, words, CHUNK_WORDS):
            chunk = numpy.arange(first, min(first + CHUNK_WORDS, words), dtype="uint32")
            chunk *= FACTOR
            file.write(chunk.data)
        file.flush()
        os.fsync(file.fileno())


def holds(tensor: Any, start: int) -> bool:
    """Whether a PyTorch tensor has the bytes from `start` after the header."""
    import torch

    first = start // 4
    for chunk in tensor.view(-1).view(torch.int32).split(CHUNK_WORDS):
        wanted = torch.arange(first, first + len(chunk), dtype=torch.int32, device=chunk.device)
        if not torch.equal(chunk, wanted.mul_(FACTOR)):
            return False
        first += len(chunk)
    return True


def check(loaded: dict[str, Any], layers: int) -> None:
    assert len(loaded) == 1 + layers * len(LAYER), f"{len(loaded)} tensors"
    for name, shape, start, _ in tensors(layers):
        assert (loaded[name].shape, str(loaded[name].dtype)) == (shape, "torch.bfloat16"), (
            f"{name} is misshapen"
        )
        assert holds(loaded[name], start), f"{name} has wrong bytes"
