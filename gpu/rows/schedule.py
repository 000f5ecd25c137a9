"""Gets all builds and runs done before a deadline, several at a time."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from harness.card import Hog
from harness.child import Failure
from harness.launcher import Launcher

from .attempt import Attempt
from .build import BINARIES, build
from .catalog import CPP, DEFAULT, PLAIN

CROWDED_SECONDS = 6
"""Kept back from the deadline for each run that needs the card to itself."""
LEAST_SECONDS = 2
"""No run starts with less time than this."""

Done = Callable[[Attempt], None]


def binary(attempt: Attempt) -> str | None:
    return attempt.row.program.split()[0] if attempt.row.family == CPP else None


def order(attempt: Attempt) -> tuple[bool, int]:
    """Longest first, but the plain and default runs before the rest, so a deadline costs the least."""
    return attempt.mode not in (PLAIN, DEFAULT), -attempt.row.seconds


def weight(attempt: Attempt | None) -> float:
    """How many of the places at a time a run or a build takes.

    Processes that page take turns on the card for each page, so many at once are slower than a few in a
    row. A Python program spends most of its time on imports.
    """
    if attempt is None or attempt.mode == PLAIN:
        return 1
    return 4 if attempt.row.family == CPP else 1.5


class Schedule:
    def __init__(self, launcher: Launcher, at_once: int, seconds: float, done: Done) -> None:
        self._launcher = launcher
        self._at_once = at_once
        self._deadline = time.monotonic() + seconds
        self._done = done
        self._builds: dict[str, Future[None]] = {}

    def run(self, attempts: Sequence[Attempt]) -> None:
        crowded = [attempt for attempt in attempts if attempt.crowded]
        others = sorted((attempt for attempt in attempts if not attempt.crowded), key=order)
        pool = ThreadPoolExecutor(self._at_once)
        try:
            for name in BINARIES:
                if name in map(binary, attempts):
                    self._builds[name] = pool.submit(build, name, self._launcher, self._left(0))
            self._run_together(pool, others, CROWDED_SECONDS * len(crowded))
        finally:
            # After an interrupt, the threads end when the launcher stops their processes.
            pool.shutdown(wait=False, cancel_futures=True)
        self._run_crowded(crowded)

    def _left(self, reserve: float) -> float:
        return min(self._launcher.timeout, self._deadline - reserve - time.monotonic())

    def _run_together(self, pool: ThreadPoolExecutor, waiting: list[Attempt], reserve: float) -> None:
        running: dict[Future[None], Attempt | None] = dict.fromkeys(self._builds.values())
        while True:
            for attempt in list(waiting):
                taken = sum(map(weight, running.values()))
                is_full = running and taken + weight(attempt) > self._at_once
                if is_full or self._left(reserve) < LEAST_SECONDS:
                    break
                if self._builds.get(binary(attempt) or "") not in running:
                    waiting.remove(attempt)
                    if self._is_built(attempt):
                        running[pool.submit(attempt.run, self._launcher, self._left(reserve))] = attempt
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                if ended := running.pop(future):
                    future.result()
                    self._done(ended)

    def _run_crowded(self, attempts: Sequence[Attempt]) -> None:
        for attempt in attempts:
            if self._left(0) >= LEAST_SECONDS and self._is_built(attempt):
                hog = Hog(self._launcher)
                attempt.run(self._launcher, self._left(0), hog)
                hog.stop()
                self._done(attempt)

    def _is_built(self, attempt: Attempt) -> bool:
        """If the attempt's program failed to build, that is its end."""
        try:
            if name := binary(attempt):
                self._builds[name].result()
        except Failure as failure:
            attempt.error, attempt.stderr = f"not built: {failure}", failure.tail
            self._done(attempt)
            return False
        return True
