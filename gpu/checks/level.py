"""Judges a soak's samples: nothing grows after the warm-up, and every feature was used.

The first third of a run is its warm-up. A figure's rise is its median in the last third, less that in the
middle third."""

import json
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

from harness import MIB
from harness.child import Failure
from harness.report import Report

Sample = dict[str, Any]

LEAST_SAMPLES = 9
SHORTEST_THIRD = 8
# The predictor's history grows until it has this many launches, by at most this much for each.
HISTORY_LAUNCHES, HISTORY_BYTES = 1 << 17, 1024
USED = (
    *("checks", "allocations", "reductions", "pins", "tasks", "scopes", "allreduces", "large_allreduces"),
    *("bytes_in", "bytes_out", "disk_read_bytes", "disk_written_bytes"),
    *("file_read_bytes", "file_written_bytes", "mapped_files"),
)
USED_WITH_GRAPHS = ("graph_hits", "graph_misses", "graph_updates", "graph_evictions")


def read(file: Path) -> list[Sample]:
    """The lines that are whole."""
    return [json.loads(line) for line in file.read_text().split("\n")[:-1]]


def unused(sample: Sample, has_graphs: bool) -> list[str]:
    return [name for name in (*USED, *(USED_WITH_GRAPHS if has_graphs else ())) if not sample[name]]


def allowances(samples: Sequence[Sample]) -> dict[str, float]:
    """How far each figure may rise. The part that is due to chance shrinks as the run gets longer."""
    warm, last = samples[len(samples) // 3], samples[-1]
    chance = max(1, last["round"] / 3 / SHORTEST_THIRD) ** -0.5
    history = HISTORY_BYTES * max(0, min(last["launches"], HISTORY_LAUNCHES) - warm["launches"])
    budget = last["budget_bytes"]
    return {
        "heap_bytes": MIB + history + chance * 16 * MIB,
        "resident_bytes": budget / 4 + history + chance * (16 * MIB + 2 * budget),
        "held_bytes": budget / 8 + chance * budget / 2,
        "spill_file_bytes": budget / 2 + chance * 2 * budget,
        "descriptors": 2 + chance * 10,
        "mappings": 16 + chance * 100,
        "threads": 2 + chance * 10,
    }


def judge_rise(report: Report, subject: str, name: str, values: Sequence[int], allowed: float) -> None:
    def show(value: float) -> str:
        return f"{value / MIB:.1f}" if name.endswith("_bytes") else f"{value:.0f}"

    def medians(parts: int) -> list[float]:
        return [
            median(values[len(values) * n // parts : len(values) * (n + 1) // parts]) for n in range(parts)
        ]

    _, middle, last = medians(3)
    target = f"{name.replace('_bytes', ' (MiB)')} rises by at most {show(allowed)}"
    course = " ".join(map(show, medians(min(len(values), LEAST_SAMPLES))))
    report.verdict("level", subject, target, f"{show(last - middle)}, in {course}", last - middle <= allowed)


def judge(report: Report, subject: str, samples: Sequence[Sample], has_graphs: bool) -> None:
    """The last sample is taken after all has been freed."""
    if len(samples) <= LEAST_SAMPLES:
        raise Failure(f"{subject} left only {len(samples)} samples")
    *running, end = samples
    for name, allowed in allowances(running).items():
        judge_rise(report, subject, name, [sample[name] for sample in running], allowed)
    unmeasured = [name for name in allowances(running) if not any(sample[name] for sample in running)]
    idle = unused(end, has_graphs) + unmeasured
    done = f"{end['round']} rounds, {end['launches']} launches, {end['seconds']:.0f} s"
    report.verdict("use", subject, "every feature is used", f"never: {idle}" if idle else done, not idle)
    for name, limit in (
        ("peak_held_bytes", end["budget_bytes"]),
        ("peak_host_bytes", end["host_limit_bytes"]),
        ("live_bytes", 0),
        ("pinned_bytes", 0),
    ):
        report.verdict("end", subject, f"{name} is at most {limit}", str(end[name]), end[name] <= limit)


def judge_card(report: Report, used: Sequence[int]) -> None:
    """What the driver counts, for all ranks and their contexts."""
    if len(used) >= 3:
        judge_rise(report, "all ranks", "card_bytes", used, 32 * MIB)
