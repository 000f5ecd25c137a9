"""Runs a job in stages, so that it can get ready before its turn on the GPU, and take turns there.

    python gate.py MODULE[,MODULE...] JOB [ARGUMENT...]

It imports the modules, prints `gate: ready`, and then obeys lines on standard input:

    N           build the job if need be, run N steps (0 will do), and print `gate: paused`
    pin N...    keep every thread on these CPU cores, and print `gate: paused`
    go          run to the end

It prints `gate: hashing` when only the final digest is left. The job's result gains `step_seconds`,
the time of each step from the first. No time in it includes a pause. After the job, the process
keeps its GPU memory until standard input closes.
"""

import argparse
import contextlib
import importlib
import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch

import jobs
import more_jobs
import peer_jobs


def pin(cores: list[int]) -> None:
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cores)


class Pacer:
    """Times a job's steps, and lets it run only as many as standard input allows."""

    def __init__(self) -> None:
        self.seconds: list[float] = []
        self._allowed = 0.0

    def wait(self, announcement: str) -> None:
        print(f"gate: {announcement}", flush=True)
        line = sys.stdin.readline().strip()
        if not line:
            sys.exit()
        if line.startswith("pin "):
            pin([int(core) for core in line.split()[1:]])
        else:
            self._allowed = math.inf if line == "go" else int(line)

    def paced(self, build: Callable[[], jobs.Step]) -> jobs.Step:
        step = build()
        torch.cuda.synchronize()
        self._pause_if_due()

        def paced_step() -> Any:
            # Each job's step ends by reading a result back, which waits for its kernels.
            start = time.perf_counter()
            result = step()
            self.seconds.append(round(time.perf_counter() - start, 6))
            self._allowed -= 1
            self._pause_if_due()
            return result

        return paced_step

    def _pause_if_due(self) -> None:
        while self._allowed <= 0:
            self.wait("paused")


def main() -> None:
    for module in sys.argv.pop(1).split(","):
        importlib.import_module(module)
    if torch.cuda.is_initialized():
        sys.exit("gate: an import initialised CUDA, so this process would hold GPU memory out of turn")

    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--warmup", type=int, default=3)
    warmup = parser.parse_known_args()[0].warmup
    name = sys.argv[1]
    build = {**jobs.JOBS, **more_jobs.JOBS, **peer_jobs.JOBS}[name]
    pacer = Pacer()
    final_digest, memory_figures = jobs.final_digest, jobs.memory_figures

    def announced_digest() -> str:
        print("gate: hashing", flush=True)
        return final_digest()

    def figures() -> dict[str, Any]:
        mean = round(statistics.fmean(pacer.seconds[warmup:]), 4)
        return {**memory_figures(), "s_per_step": mean, "step_seconds": pacer.seconds}

    jobs.final_digest, jobs.memory_figures = announced_digest, figures
    pacer.wait("ready")
    jobs.main({name: lambda: pacer.paced(build)})
    sys.stdout.flush()
    sys.stdin.read()


if __name__ == "__main__":
    main()
