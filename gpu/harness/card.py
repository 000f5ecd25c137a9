"""Decides who gets the GPU's memory: a hog that withholds it, runs that share it, and runs that
need it to themselves."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from . import FOLDER, MIB
from .child import Failure
from .launcher import Launcher
from .report import Outcome
from .run import Run

CONTEXT_BYTES = 1536 * MIB
"""Room for a process's CUDA context and loaded kernels, on top of its allocations."""

HOG_TOLERANCE = 64 * MIB


def room_for(mib: int) -> int:
    """The bytes of the card that a process takes if it allocates this much."""
    return mib * MIB + CONTEXT_BYTES


class Hog:
    """A process that holds all of the card's memory but a chosen amount. It starts with none."""

    def __init__(self, launcher: Launcher) -> None:
        self._child = launcher.child([sys.executable, str(FOLDER / "hog.py")])
        self._timeout = launcher.timeout

    def leave(self, wanted: int) -> int:
        """Leaves about `wanted` bytes free, and returns the exact figure."""
        free = self._ask(wanted)
        if abs(free - wanted) > HOG_TOLERANCE:
            raise Failure(f"the hog left {free // MIB} MiB free, not {wanted // MIB}; is the GPU in use?")
        return free

    def release(self) -> int:
        """Gives everything back, and returns the bytes that are then free."""
        return self._ask(sys.maxsize)

    def stop(self) -> None:
        self._child.stop()

    def _ask(self, wanted: int) -> int:
        self._child.send(str(wanted))
        try:
            return int(self._child.expect("free: ", self._timeout).split()[1])
        except Failure as failure:
            raise Failure(f"the hog failed: {failure}", failure.tail) from None


@dataclass(frozen=True)
class Untimed:
    """A run whose speed does not matter, so that it may share the card."""

    run: Run
    peak_mib: int
    then: Callable[[Outcome], None]

    @property
    def bytes(self) -> int:
        return room_for(self.peak_mib)


def run_together(runs: Sequence[Untimed], free_bytes: int) -> None:
    """Runs as many at once as fit, earlier ones first. Each `then` is called on this thread."""
    waiting = list(runs)
    running: dict[Future[Outcome], Untimed] = {}
    pool = ThreadPoolExecutor(max(1, len(runs)))
    try:
        while waiting or running:
            for untimed in list(waiting):
                if untimed.bytes <= free_bytes or not running:
                    waiting.remove(untimed)
                    free_bytes -= untimed.bytes
                    running[pool.submit(untimed.run.finish)] = untimed
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                untimed = running.pop(future)
                free_bytes += untimed.bytes
                untimed.then(future.result())
    finally:
        # After an interrupt, the threads end when the launcher stops their processes.
        pool.shutdown(wait=False)


@dataclass(frozen=True)
class Timed:
    """A measurement during which no other process may work."""

    runs: Sequence[Run]
    built_bytes: int
    """What the runs take of the card while they wait for their turn."""
    peak_bytes: int
    measure: Callable[[], None]
    """Runs them to their end."""
    head_start: int = 0
    """Steps to run right after the build. Not for a run under vramp, which would give idle memory
    back to the driver while another run is timed."""


def run_alone(measurements: Sequence[Timed], free_bytes: int, untimed: Sequence[Untimed] = ()) -> None:
    """Measures in order. Contexts and models are built beforehand, for as many at once as fit.

    The `untimed` runs go alongside the first builds, and end before the first measurement.
    """
    for timed in measurements:
        for run in timed.runs:
            run.wait_until_ready()
    waiting = list(measurements)
    while waiting:
        room = free_bytes - sum(run.bytes for run in untimed)
        count = 1
        while count < len(waiting) and _fits(waiting[: count + 1], room, free_bytes):
            count += 1
        batch, waiting = waiting[:count], waiting[count:]
        for timed in batch:
            for run in timed.runs:
                run.advance(timed.head_start)
        run_together(untimed, free_bytes - sum(timed.built_bytes for timed in batch))
        untimed = ()
        for timed in batch:
            for run in timed.runs:
                run.wait_until_paused()
        for timed in batch:
            timed.measure()


def _fits(batch: Sequence[Timed], room_to_build: int, free_bytes: int) -> bool:
    """Each measurement has its peak while the later ones stand built."""
    built = [timed.built_bytes for timed in batch]
    peaks = (timed.peak_bytes + sum(built[index + 1 :]) for index, timed in enumerate(batch))
    return sum(built) <= room_to_build and max(peaks) <= free_bytes
