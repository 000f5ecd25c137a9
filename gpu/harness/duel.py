"""Times processes against each other in short turns, so that the machine's drift hits all alike."""

import os
import statistics
from collections.abc import Sequence

from .catalog import WARMUP, Job
from .report import Outcome
from .run import Run, advance_together, finish_together

CORES = 4


def fight(job: Job, contenders: Sequence[Run]) -> list[Outcome]:
    """Needs the GPU and the CPU to itself. The seeds are equal, so a turn has the same shapes in each."""
    advance_together(contenders, WARMUP)
    cores = sorted(os.sched_getaffinity(0))[-CORES:]
    for run in contenders:
        run.pin(cores)
    for turn in range(job.turns):
        first = turn % len(contenders)
        for run in (*contenders[first:], *contenders[:first]):
            advance_together([run], job.turn_steps)
    return finish_together(contenders)


def turn_seconds(job: Job, outcome: Outcome) -> list[float]:
    steps = outcome.result["step_seconds"][WARMUP:]
    return [sum(steps[first : first + job.turn_steps]) for first in range(0, len(steps), job.turn_steps)]


def compare(job: Job, ours: Outcome, theirs: Outcome) -> tuple[float, str]:
    """The ratio of the times, and the same in words, with its range over the turns."""
    mine, other = turn_seconds(job, ours), turn_seconds(job, theirs)
    ratios = [a / b for a, b in zip(mine, other, strict=True)]
    ratio = statistics.median(ratios) if job.launch_bound else sum(mine) / sum(other)
    means = f"{ours.result['s_per_step']} / {theirs.result['s_per_step']} s a step"
    kind = "median of" if job.launch_bound else "sum of"
    return ratio, f"{ratio:.3f} x ({means}; {kind} turns from {min(ratios):.2f} to {max(ratios):.2f})"
