"""One run of a program that prints a JSON result, from its start to its `Outcome`."""

import contextlib
import json
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .child import Child, Failure
from .report import Outcome

IMPORT_TIMEOUT = 180
STATS_FIELDS = ("peak_live_bytes", "peak_held_bytes", "bytes_in", "bytes_out")


class Run:
    """A started process. No method raises `Failure`: the first one ends up in the outcome."""

    def __init__(self, label: str, child: Child, stats: Path | None, timeout: float, *, gated: bool) -> None:
        self.label = label
        self._child = child
        self._stats = stats
        self._timeout = timeout
        self._ready = not gated
        self._started = None if gated else time.monotonic()
        self._going = not gated
        self._error: str | None = None

    @property
    def pid(self) -> int:
        """Under vramp, it is the launcher's."""
        return self._child.pid

    @property
    def failed(self) -> bool:
        return self._error is not None

    def wait_until_ready(self) -> None:
        """Waits until the job has done its imports and stands at the gate."""
        if not self._ready:
            self._ready = True
            with self._noting_failure():
                self._child.expect("gate: ready", IMPORT_TIMEOUT)

    def advance(self, steps: int) -> None:
        """Lets the job be built, if it is not yet, and run some steps. Call `wait_until_paused` next."""
        self._send(str(steps))

    def wait_until_paused(self) -> None:
        if not self.failed:
            with self._noting_failure():
                self._child.expect("gate: paused", self._timeout)

    def pin(self, cores: Sequence[int]) -> None:
        """Keeps a paused job on these CPU cores."""
        self._send(" ".join(["pin", *map(str, cores)]))
        self.wait_until_paused()

    def go(self) -> None:
        """Opens the gate. The job keeps its GPU memory until `finish`."""
        if not self._going:
            self._going = True
            self._send("go")

    def wait_until_hashing(self) -> None:
        """Runs a --verify job until only its final digest is left."""
        self.go()
        if not self.failed:
            with self._noting_failure():
                self._child.expect("gate: hashing", self._timeout)

    def finish(self) -> Outcome:
        """Runs the program to its end."""
        self.go()
        assert self._started is not None
        result: dict[str, Any] = {}
        stats: dict[str, Any] = {}
        if not self.failed:
            with self._noting_failure():
                result = parse_object(self._child.expect("{", self._timeout), "the result")
                self._child.finish(self._timeout)
                stats = self._read_stats()
        self._child.stop()
        seconds = round(time.monotonic() - self._started, 2)
        return Outcome(self.label, seconds, result, stats, self._error, self._child.tail)

    def cancel(self) -> None:
        self._child.stop()

    def _send(self, line: str) -> None:
        self.wait_until_ready()
        if self._started is None:
            self._started = time.monotonic()
        if not self.failed:
            self._child.send(line)

    def _read_stats(self) -> dict[str, Any]:
        if self._stats is None:
            return {}
        if not self._stats.exists():
            raise Failure("vramp wrote no statistics")
        stats = parse_object(self._stats.read_text(), "vramp's statistics")
        if missing := [name for name in STATS_FIELDS if name not in stats]:
            raise Failure(f"vramp's statistics lack {', '.join(missing)}")
        if not stats["peak_live_bytes"]:
            raise Failure("vramp served no allocation")
        return stats

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            self._error = str(failure)


def advance_together(runs: Sequence[Run], steps: int) -> None:
    for run in runs:
        run.advance(steps)
    for run in runs:
        run.wait_until_paused()


def finish_together(runs: Sequence[Run]) -> list[Outcome]:
    pool = ThreadPoolExecutor(len(runs))
    try:
        return list(pool.map(Run.finish, runs))
    finally:
        # After an interrupt, the threads end when the launcher stops their processes.
        pool.shutdown(wait=False)


def parse_object(text: str, what: str) -> dict[str, Any]:
    try:
        # A damaged run's checksum may be NaN, which strict JSON cannot hold as a number.
        return dict(json.loads(text, parse_constant=str))
    except (ValueError, TypeError) as error:
        raise Failure(f"{what}: not a JSON object ({error})") from None
