"""Runs one row in one mode, and notes what happened without judging it."""

import contextlib
import signal
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness import MIB
from harness.card import Hog
from harness.child import Child, Failure
from harness.launcher import Launcher
from harness.run import parse_object

from .build import PROGRAMS
from .catalog import CPP, DEFAULT, KEEP, PLAIN, Row

CROWDED_FREE_BYTES = 128 * MIB


@dataclass
class Attempt:
    row: Row
    mode: str
    seconds: float = 0
    results: list[dict[str, Any]] = field(default_factory=list)
    """What each copy of the program printed."""
    stats: list[dict[str, Any]] = field(default_factory=list)
    """What each process wrote for `--stats`."""
    error: str | None = "not run before the deadline"
    hung: bool = False
    stderr: str = ""

    @property
    def fits(self) -> bool:
        return self.mode == KEEP and self.row.keep_fits_mib is not None

    @property
    def budget_bytes(self) -> int:
        return ((self.fits and self.row.keep_fits_mib) or self.row.budget_mib) * MIB

    @property
    def crowded(self) -> bool:
        return self.row.crowded and self.mode != PLAIN

    def run(self, launcher: Launcher, timeout: float, hog: Hog | None = None) -> None:
        start, timeout = time.monotonic(), min(timeout, self.row.timeout)
        folder = launcher.scratch / f"{self.row.name}.{self.mode}"
        folder.mkdir()
        children: list[Child] = []

        def left() -> float:
            return round(max(0.1, start + timeout - time.monotonic()), 1)

        try:
            for _ in range(self.row.copies):
                children.append(launcher.child(self._command(launcher, folder), self._env(launcher)))
            for child in children:
                if self.row.dies:
                    self._follow_to_death(child, left())
                else:
                    self._disturb(child, hog, left())
                    self.results.append(parse_object(child.expect('{"digest"', left()), "the result"))
                    child.finish(left())
            texts = (file.read_text() for file in sorted(folder.glob("stats-*")))
            self.stats = [parse_object(text, "vramp's statistics") for text in texts if text]
            self.error = None
        except (Failure, OSError) as failure:
            self.error, self.hung = str(failure), str(failure).startswith("timed out")
        for child in children:
            child.stop()
        self.stderr = "".join(child.errors for child in children)
        self.seconds = round(time.monotonic() - start, 1)

    def _disturb(self, child: Child, hog: Hog | None, timeout: float) -> None:
        if self.row.interrupted or self.row.crowded:
            child.expect("ready", timeout)
        if self.row.interrupted:
            time.sleep(0.1)
            child.interrupt()
        if hog:
            hog.leave(CROWDED_FREE_BYTES)
        if self.row.crowded:
            child.send("")

    def _follow_to_death(self, child: Child, timeout: float) -> None:
        self.results.append(parse_object(child.expect('{"digest"', timeout), "the result"))
        self._disturb(child, None, 10)
        with contextlib.suppress(Failure):
            child.finish(10)
        if child.status != -signal.SIGINT:
            raise Failure(f"status {child.status} after SIGINT, which should have ended it")

    def _command(self, launcher: Launcher, folder: Path) -> list[str]:
        row = self.row
        file, function = row.program.split()
        if row.family == CPP:
            command = [str(launcher.scratch / file), function]
        else:
            command = [
                sys.executable,
                *row.interpreter_arguments,
                str(PROGRAMS / file),
                function,
                str(folder),
            ]
        if self.mode == PLAIN:
            return command
        flags = ["--vram", f"{self.budget_bytes // MIB}MiB", *row.flags]
        flags += [] if self.mode == DEFAULT else [f"--{self.mode}"]
        flags += row.keep_flags if self.mode == KEEP else ()
        return launcher.under_vramp(command, flags, folder / "stats-%p.json")

    def _env(self, launcher: Launcher) -> dict[str, str]:
        """Runs share their compilers' caches, and keep to one core where they can."""
        caches = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUPY_CACHE_DIR")
        threads = ("TORCHINDUCTOR_COMPILE_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
        env = {name: str(launcher.scratch / name.lower()) for name in caches} | dict.fromkeys(threads, "1")
        return {**env, **self.row.env, **(self.row.plain_env if self.mode == PLAIN else {})}
