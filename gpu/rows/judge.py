"""Judges each run beside its plain run, and each row by its runs."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from harness import MIB

from .attempt import Attempt
from .catalog import CHECK, DEFAULT, FRAMEWORKS, PLAIN, SAFE, Row

EXACT = "bit for bit"
NAMES_SAFE = r"^vramp: .*--safe"

Runs = Mapping[str, Attempt]
"""One row's, by mode."""


@dataclass(frozen=True)
class Verdict:
    mark: str
    """`ok`, `told` for a failure that the row may have and that vramp explained, `FAIL` or `WRONG`."""
    text: str

    @property
    def passed(self) -> bool:
        return self.mark in ("ok", "told")


def says(attempt: Attempt, pattern: str) -> bool:
    return re.search(pattern, attempt.stderr, re.MULTILINE) is not None


def cause(attempt: Attempt) -> str:
    """How a run ended, with vramp's first messages and the program's first error."""
    lines = [line.strip() for line in attempt.stderr.splitlines() if line.strip()]
    ours = [line for line in lines if re.match(r"vramp: (?!at most|paged|\d+ of \d+ launches)", line)]
    theirs = [line for line in lines if not line.startswith("vramp: ")]
    errors = [line for line in theirs if re.search(r"\w*(Error|Exception): |\berror\b", line)]
    return "; ".join([str(attempt.error), *ours[:2], *(errors[:1] or theirs[-1:])])


def difference(result: Mapping[str, Any], plain: Mapping[str, Any]) -> float:
    """The largest difference between samples, each over the largest plain sample of its array."""
    ours, theirs = result.get("samples", []), plain.get("samples", [])
    if not theirs or len(ours) != len(theirs):
        return math.inf
    return max(
        float(max(abs(a - b) for a, b in zip(one, other, strict=True)) / (max(map(abs, other)) or 1))
        for one, other in zip(ours, theirs, strict=True)
    )


def compare(attempt: Attempt, plain: Attempt) -> Verdict:
    wanted = plain.results[0]
    differences = [difference(got, wanted) for got in attempt.results if got["digest"] != wanted["digest"]]
    if not differences:
        return Verdict("ok", EXACT)
    worst, tolerance = max(differences), attempt.row.tolerance
    if tolerance is not None and worst <= tolerance:
        return Verdict("ok", f"within {tolerance:g}")
    samples = f"; samples differ by {worst:.1e}" if math.isfinite(worst) else ""
    return Verdict("WRONG", f"another digest than the plain run's{samples}")


def paging_fault(attempt: Attempt) -> str | None:
    """What shows that a run did not page in half of its peak, or left its budget."""
    budget = attempt.budget_bytes
    if not attempt.stats:
        return "vramp wrote no statistics"
    held = max(stats["peak_held_bytes"] for stats in attempt.stats)
    if held > budget:
        return f"held {held // MIB} MiB in a budget of {budget // MIB}"
    if attempt.crowded and held > budget // 2:
        return f"held {held // MIB} MiB, so the card was not short of memory"
    large = [stats for stats in attempt.stats if stats["peak_live_bytes"] >= 2 * budget]
    if not attempt.fits and len(large) < attempt.row.copies:
        live = max(stats["peak_live_bytes"] for stats in attempt.stats)
        return f"{live // MIB} MiB live is less than twice the budget"
    if not attempt.fits and not all(stats["bytes_in"] or stats["launches_from_host"] for stats in large):
        return "nothing was paged"
    return None


def judge_failure(attempt: Attempt) -> Verdict:
    """Outside the frameworks, a run may fail on a missed pointer if vramp says so."""
    if attempt.row.family not in FRAMEWORKS and not attempt.hung:
        if attempt.mode == DEFAULT and says(attempt, NAMES_SAFE):
            return Verdict("told", "fails, and vramp names --safe")
        if attempt.mode == CHECK and not attempt.row.hiding_kernel and says(attempt, NAMES_SAFE):
            return Verdict("told", cause(attempt))
    return Verdict("FAIL", cause(attempt))


def judge(attempt: Attempt, plain: Attempt) -> Verdict:
    row = attempt.row
    comparison = compare(attempt, plain) if attempt.results and plain.results else None
    if comparison and not comparison.passed:
        return comparison
    if attempt.mode == CHECK and row.hiding_kernel and not attempt.hung:
        if says(attempt, f"^vramp: .*{row.hiding_kernel}"):
            return Verdict("told", "vramp names the kernel")
        return Verdict("FAIL", f"the kernel is not named: {cause(attempt) if attempt.error else 'no error'}")
    if attempt.error:
        return judge_failure(attempt)
    if comparison is None:
        return Verdict("FAIL", "no plain result to compare with")
    if attempt.mode != PLAIN:
        if not row.dies and (fault := paging_fault(attempt)):
            return Verdict("FAIL", fault)
        if missing := [pattern for pattern in row.says if not says(attempt, pattern)]:
            return Verdict("FAIL", f"standard error lacks {missing[0]}")
    return comparison


@dataclass(frozen=True)
class Standing:
    """A row's verdicts, by mode."""

    row: Row
    verdicts: Mapping[str, Verdict]
    safe_cost: float | None
    """The seconds of its work under `--safe`, over those of the `cost_base` mode."""
    cost_base: str

    @property
    def passed(self) -> bool:
        return all(verdict.passed for verdict in self.verdicts.values())

    def is_right(self, mode: str) -> bool:
        return mode in self.verdicts and self.verdicts[mode].mark == "ok"


def standing(row: Row, runs: Runs) -> Standing:
    verdicts = {mode: judge(attempt, runs[PLAIN]) for mode, attempt in runs.items()}
    right = {mode: runs[mode].results[0]["seconds"] for mode in runs if verdicts[mode].mark == "ok"}
    base = DEFAULT if DEFAULT in right else PLAIN
    cost = right[SAFE] / right[base] if SAFE in right and right.get(base) else None
    return Standing(row, verdicts, cost, base)
