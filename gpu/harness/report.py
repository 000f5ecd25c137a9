"""Prints results as they come, keeps them in a JSON file, and ends with a table."""

import contextlib
import json
import textwrap
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .child import Failure

UNSHOWN = ("job", "checksum", "step_seconds")


@dataclass
class Outcome:
    """How one process ended. `result` and `stats` are complete only if there is no `error`."""

    label: str
    seconds: float
    result: dict[str, Any] = field(default_factory=dict)
    """The JSON that the program printed."""
    stats: dict[str, Any] = field(default_factory=dict)
    """The JSON of `vramp run --stats`."""
    error: str | None = None
    stderr_tail: str = ""
    reused: bool = False
    """Whether it comes from an earlier report."""


@dataclass(frozen=True)
class Verdict:
    check: str
    subject: str
    target: str
    figure: str
    met: bool | None
    """`None` marks a figure that has no target."""

    @property
    def mark(self) -> str:
        return {True: "ok", False: "MISS", None: "-"}[self.met]


def brief(value: object) -> str:
    """A float is rounded, since a cut would lose its exponent."""
    return f"{value:.8g}" if isinstance(value, float) else f"{value!s:.16}"


def read_outcomes(file: str) -> list[Outcome]:
    """The runs of an earlier report that ended well."""
    runs = json.loads(Path(file).read_text())["runs"]
    return [Outcome(**{**run, "reused": True}) for run in runs if run["error"] is None]


class Report:
    """The file is whole after every entry, so a script that is killed leaves what it had.

    Any thread may add entries.
    """

    def __init__(self, file: Path, earlier: Sequence[Outcome] = ()) -> None:
        self._earlier = {outcome.label: outcome for outcome in earlier}
        self._file = file
        self._start = time.monotonic()
        self._outcomes: list[Outcome] = []
        self._verdicts: list[Verdict] = []
        self._complete = False
        self._lock = threading.Lock()
        self.machine: dict[str, Any] = {}
        self._add("started")

    def earlier(self, label: str) -> Outcome | None:
        """An earlier report's run, which the user has offered in place of a new one."""
        return self._earlier.get(label)

    def outcome(self, outcome: Outcome, *, failure_wanted: bool = False) -> None:
        self._outcomes.append(outcome)
        cost = "reused" if outcome.reused else f"{outcome.seconds:.1f} s"
        text = f"{outcome.label} ({cost}): "
        if outcome.error is None:
            shown = {key: value for key, value in outcome.result.items() if key not in UNSHOWN}
            text += " ".join(f"{key}={brief(value)}" for key, value in shown.items())
        elif failure_wanted:
            text += f"{outcome.error}, {outcome.stderr_tail.rstrip().rpartition(chr(10))[2]:.100}"
        else:
            text += f"FAILED, {outcome.error}\n{textwrap.indent(outcome.stderr_tail[-1500:], '    | ')}"
        self._add(text.rstrip())

    def verdict(self, check: str, subject: str, target: str, figure: str, met: bool | None) -> None:
        verdict = Verdict(check, subject, target, figure, met)
        self._verdicts.append(verdict)
        self._add(f"{verdict.mark} {check} {subject}: {target}: {figure}")

    def note(self, check: str, subject: str, name: str, figure: str) -> None:
        """Records a figure that has no target."""
        self.verdict(check, subject, name, figure, None)

    def all_ran(self, check: str, subject: str, *outcomes: Outcome) -> bool:
        """Says whether every process succeeded, and records a miss if not."""
        failed = [outcome for outcome in outcomes if outcome.error is not None]
        if failed:
            self.verdict(
                check, subject, "every run ends well", f"{failed[0].label}: {failed[0].error}", False
            )
        return not failed

    def failure(self, check: str, subject: str, failure: Failure) -> None:
        """Records a miss for something that a check needs, but could not get."""
        self.outcome(Outcome(subject, 0, error=str(failure), stderr_tail=failure.tail))
        self.verdict(check, subject, "it works", str(failure), False)

    @contextlib.contextmanager
    def attempt(self, check: str, subject: str) -> Iterator[None]:
        """Records a failure of its body as a miss, so that the other checks go on."""
        try:
            yield
        except Failure as failure:
            self.failure(check, subject, failure)
        except OSError as error:
            self.failure(check, subject, Failure(str(error)))

    def run_checks(self, checks: object, names: Sequence[str]) -> None:
        """Attempts the method of each name in turn."""
        for name in names:
            with self.attempt(name, name):
                getattr(checks, name)()

    def finish(self, *, complete: bool) -> bool:
        """Prints the table, and says whether every check was made and met its target."""
        self._complete = complete
        verdicts = sorted(self._verdicts, key=lambda verdict: verdict.check)
        rows = [("", "check", "subject", "target", "figure")]
        rows += [(v.mark, v.check, v.subject, v.target, v.figure) for v in verdicts]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        print()
        for row in rows:
            print("  ".join(map(str.ljust, row, widths)).rstrip())
        judged = [verdict.met for verdict in verdicts if verdict.met is not None]
        cut = "" if complete else ", but the checks were cut short"
        self._add(f"{self.tally(judged)}{cut}; details are in {self._file}")
        return complete and sum(judged) == len(judged) > 0

    def tally(self, judged: Sequence[bool]) -> str:
        return f"{sum(judged)} of {len(judged)} targets met"

    def _add(self, text: str) -> None:
        with self._lock:
            seconds = round(time.monotonic() - self._start, 1)
            print(f"[{seconds:5.1f} s] {text}", flush=True)
            document = {
                "complete": self._complete,
                "seconds": seconds,
                "machine": self.machine,
                "verdicts": [asdict(verdict) for verdict in self._verdicts],
                "runs": [asdict(outcome) for outcome in self._outcomes],
            }
            draft = self._file.with_suffix(".part")
            draft.write_text(json.dumps(document, indent=1) + "\n")
            draft.replace(self._file)
