"""CuPy programs. They use few kinds of kernels, since each is compiled at its first use."""

from typing import Any

import cupy
import numpy as np
from printout import COUNT, ROUNDS, Arrays, in_rounds, run

FILL = """
unsigned bits = (unsigned(i) + seed * 99991u) * 2654435761u;
value = ((bits ^ bits >> 15) * 2246822519u >> 8) / 8388608.f - 1;
"""
fill = cupy.ElementwiseKernel("uint32 seed", "float32 value", FILL, "fill_floats")
mix = cupy.ElementwiseKernel("float32 a, float32 b", "float32 mixed", "mixed = sinf(a + 3 * b)", "mix_pair")


def working_set(*shape: int, count: int = COUNT) -> Arrays:
    """Floats from -1 to 1."""
    return [fill(np.uint32(seed), cupy.empty(shape, cupy.float32)) for seed in range(count)]


def transforms() -> Arrays:
    steps = (
        lambda a, b: mix(a, cupy.fft.fft2(b.view(cupy.complex64)).view(cupy.float32)),
        lambda a, b: mix(a, cupy.fft.irfft(cupy.fft.rfft(b))),
    )
    return in_rounds(working_set(2048, 4096), *steps, rounds=2)


def sorting() -> Arrays:
    steps = (lambda a, b: mix(a, cupy.sort(b)), lambda a, b: mix(b, a[cupy.argsort(b)]))
    return in_rounds(working_set(8 << 20), *steps, rounds=1)


def solvers() -> Arrays:
    side = 128
    shift = cupy.asarray(side * np.eye(side, dtype=np.float32))
    steps = (
        lambda a, b: mix(a, cupy.linalg.solve(a[:, :side] + shift, b)),
        lambda a, b: mix(a, cupy.linalg.cholesky(a[:, :side] + shift) @ b),
        lambda a, b: mix(a, cupy.linalg.qr(a[:, :side] + shift)[0] @ b),
    )
    return in_rounds(working_set(side, 65536), *steps, rounds=1)


def batched_linalg() -> Arrays:
    shift = cupy.asarray(32 * np.eye(32, dtype=np.float32))
    steps = (
        lambda a, b: mix(a, cupy.linalg.solve(a + shift, b)),
        lambda a, b: mix(a, cupy.linalg.inv(b + shift)),
        lambda a, b: mix(a, cupy.linalg.cholesky(b + shift)),
        lambda a, b: mix(a, a @ b[:1]),
    )
    return in_rounds(working_set(8192, 32, 32), *steps, rounds=2)


def sparse_matrices() -> Arrays:
    """Each row has two entries, so the order of its sum does not matter."""
    from cupyx.scipy import sparse

    rows = 65536
    columns = np.random.default_rng(0).integers(rows // 2, size=(rows, 2)) + np.array([0, rows // 2])
    parts = (np.ones(2 * rows, "f"), columns.ravel().astype("i"), np.arange(0, 2 * rows + 1, 2, dtype="i"))
    matrix = sparse.csr_matrix(tuple(map(cupy.asarray, parts)), shape=(rows, rows))

    def by_vector(a: Any, b: Any) -> Any:
        return mix(a, (matrix @ b.ravel()[:rows])[:, None])

    return in_rounds(working_set(rows, 128), lambda a, b: mix(a, matrix @ b), by_vector, rounds=2)


def concatenation() -> Arrays:
    """CuPy joins many small arrays with one kernel, which reads their addresses from an uploaded table."""
    buffers = working_set(16, 1 << 18, count=2 * COUNT)
    for lap in range(ROUNDS):
        for first in range(0, len(buffers), 4):
            rows = [buffer[row] for buffer in buffers[first : first + 4] for row in range(lap, 16, 4)]
            target = buffers[first - 9]
            mix(target, cupy.concatenate(rows).reshape(target.shape), target)
    return buffers


if __name__ == "__main__":
    programs = (transforms, sorting, solvers, batched_linalg, sparse_matrices, concatenation)
    run(programs, lambda _: cupy.cuda.runtime.deviceSynchronize(), cupy.asnumpy)
