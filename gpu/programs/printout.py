"""What every Python program here prints: a digest of its results, samples of them, and its time."""

import hashlib
import json
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

COUNT = 24
"""Buffers in a working set. Each has 32 MiB."""
ROUNDS = 3
SAMPLES = 32

Arrays = list[Any]


def in_rounds(buffers: Arrays, *steps: Callable[[Any, Any], Any], rounds: int = ROUNDS) -> Arrays:
    """Replaces each buffer in turn by a step's result for it and the next. The steps take turns too."""
    for turn in range(rounds * len(buffers)):
        lap, index = divmod(turn, len(buffers))
        step = steps[(lap + index) % len(steps)]
        buffers[index] = step(buffers[index], buffers[(index + 1) % len(buffers)])
    return buffers


def run(
    programs: Sequence[Callable[[], Arrays]], wait: Callable[[Arrays], object], to_host: Callable[[Any], Any]
) -> None:
    """Runs the program that the first argument names. `wait` must also start the GPU, which is not timed."""
    program = {program.__name__: program for program in programs}[sys.argv[1]]
    wait([])
    start = time.perf_counter()
    results = program()
    wait(results)
    seconds = time.perf_counter() - start
    digest, samples = hashlib.sha256(), []
    for result in results:
        values = np.ascontiguousarray(to_host(result)).reshape(-1)
        digest.update(values.data)
        samples.append(values[np.linspace(0, values.size - 1, SAMPLES, dtype=int)].astype(float).tolist())
    # Results that have overflowed or died away would agree whatever had happened to them.
    if not np.isfinite(samples).all() or np.ptp(samples) == 0:
        sys.exit("the results are not finite, or all the same")
    printout = {"digest": digest.hexdigest()[:16], "seconds": round(seconds, 4), "samples": samples}
    print(json.dumps(printout), flush=True)
