"""Decides who gets the GPU's memory: a hog that withholds it, and runs that share it."""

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
        return self.peak_mib * MIB + CONTEXT_BYTES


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
