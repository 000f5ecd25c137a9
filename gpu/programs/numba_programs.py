"""A Numba program with two streams, shared memory and atomics."""

# mypy: allow-untyped-decorators

from typing import Any

import numpy as np
from numba import cuda
from printout import COUNT, Arrays, in_rounds, run

# numba-cuda 0.30 names this function when it first compiles, and NumPy 2.5 has dropped it.
if not hasattr(np, "row_stack"):
    np.row_stack = lambda arrays: np.vstack(arrays)

WORDS, THREADS, BINS = 8 << 20, 256, 4096


@cuda.jit("void(uint32[::1], uint32[::1], uint32[::1])")
def mix(to: Any, other: Any, counts: Any) -> None:
    tile = cuda.shared.array(THREADS, np.uint32)
    index, thread = cuda.grid(1), cuda.threadIdx.x
    tile[thread] = other[index]
    cuda.syncthreads()
    to[index] = to[index] * 1664525 + (tile[THREADS - 1 - thread] >> 3)
    if thread == 0:
        cuda.atomic.add(counts, to[index] % BINS, 1)


def kernels() -> Arrays:
    words = np.random.default_rng(0).integers(1 << 32, size=WORDS + COUNT, dtype=np.uint32)
    buffers = [cuda.to_device(words[first : first + WORDS]) for first in range(COUNT)]
    counts = cuda.to_device(np.zeros(BINS, np.uint32))
    cuda.synchronize()

    def half(part: Arrays) -> Arrays:
        stream = cuda.stream()

        def step(a: Any, b: Any) -> Any:
            mix[WORDS // THREADS, THREADS, stream](a, b, counts)
            return a

        return in_rounds(part, step)

    return [*half(buffers[::2]), *half(buffers[1::2]), counts]


if __name__ == "__main__":
    run([kernels], lambda _: cuda.synchronize(), lambda array: array.copy_to_host())
