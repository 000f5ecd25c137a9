"""Shows the rows: as lines for a terminal, as JSON and as a Markdown table."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from .attempt import Attempt
from .catalog import CHECK, DEFAULT, KEEP, PLAIN, SAFE
from .judge import Standing

STDERR_CHARACTERS = 4000
CAUSE_CHARACTERS = 6000
"""For all rows together, so that the lines stay within a few screens however many fail."""


def cost(standing: Standing) -> str:
    return "" if standing.safe_cost is None else f"{standing.safe_cost:.1f}x {standing.cost_base}"


def lines(standings: Sequence[Standing]) -> list[str]:
    """One for each row. A mode alone is right; `~` is within the tolerance."""
    room = CAUSE_CHARACTERS // max(1, sum(not standing.passed for standing in standings))
    shown = []
    for standing in standings:
        words = [standing.row.name]
        for mode, verdict in standing.verdicts.items():
            if verdict.mark != "ok":
                words.append(f"{mode}:{verdict.mark}")
            elif mode != PLAIN:
                near = "~" if verdict.text.startswith("within") else ""
                words.append(f"{mode}{near}" + (f"({standing.safe_cost or 0:.1f}x)" if mode == SAFE else ""))
        failed = [verdict.text for verdict in standing.verdicts.values() if not verdict.passed]
        shown.append(" ".join(["NO", *words, "|", failed[0][:room]] if failed else ["ok", *words]))
    return shown


def summary(standing: Standing) -> str:
    verdicts = standing.verdicts
    if not standing.is_right(PLAIN):
        return f"Not known: the plain run failed ({verdicts[PLAIN].text})"
    if standing.is_right(DEFAULT):
        return f"Works by default, {verdicts[DEFAULT].text}"
    if DEFAULT not in verdicts:
        return "Not run by default"
    if standing.is_right(SAFE):
        return f"Works with `--safe`, {verdicts[SAFE].text}. Without: {verdicts[DEFAULT].text}"
    return f"Does not work: {verdicts[DEFAULT].text}"


def cell(standing: Standing, mode: str) -> str:
    verdict = standing.verdicts.get(mode)
    if verdict is None:
        return ""
    if verdict.mark != "ok":
        return verdict.text if verdict.passed else f"Fails: {verdict.text}"
    if mode == KEEP and standing.row.keep_fits_mib:
        return "Right when it fits"
    return f"Right, {cost(standing)} time" if mode == SAFE and cost(standing) else "Right"


def markdown(standings: Sequence[Standing]) -> str:
    modes = (CHECK, SAFE, KEEP)
    table = [["Program", "Result", *(f"`--{mode}`" for mode in modes)]]
    for standing in standings:
        title = f"{standing.row.family}: {standing.row.title}"
        table.append([title, summary(standing), *(cell(standing, mode) for mode in modes)])
    text = ["| " + " | ".join(entry.replace("|", "\\|") for entry in row) + " |" for row in table]
    text.insert(1, "|---" * len(table[0]) + "|")
    return "\n".join(text) + "\n"


def record(attempt: Attempt, standing: Standing) -> dict[str, Any]:
    return {
        "row": attempt.row.name,
        "mode": attempt.mode,
        **asdict(standing.verdicts[attempt.mode]),
        "error": attempt.error,
        "seconds": attempt.seconds,
        "work_seconds": [result["seconds"] for result in attempt.results],
        "digests": [result["digest"] for result in attempt.results],
        "stats": attempt.stats,
        "vramp_said": [line for line in attempt.stderr.splitlines() if line.startswith("vramp: ")][:20],
        "stderr_tail": attempt.stderr[-STDERR_CHARACTERS:],
    }
