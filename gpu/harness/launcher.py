"""Starts programs, plain or under `vramp run`, and makes sure that none outlives the script."""

import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import FOLDER
from .catalog import Job
from .child import Child
from .run import Run

# Inherited from the caller's shell, these would change what a run measures.
UNSET = (
    "PYTORCH_ALLOC_CONF",
    "PYTORCH_CUDA_ALLOC_CONF",
    "VRAMP_VRAM",
    "VRAMP_HOST",
    "VRAMP_DISK",
    "VRAMP_POLICY",
    "VRAMP_KEEP_ALLOCATOR",
    "VRAMP_SAFE",
    "VRAMP_CHECK",
    "VRAMP_RECORD",
    "VRAMP_TIMELINE",
    "VRAMP_TEST_CORRUPT",
)


class Launcher:
    """Use it in a `with` statement. `vramp=None` is a plain run; a list holds `vramp run`'s flags."""

    def __init__(self, vramp: str, timeout: float) -> None:
        self.timeout = timeout
        self._vramp = vramp
        self._children: list[Child] = []
        self._scratch = tempfile.TemporaryDirectory(prefix="vramp-gpu-")
        self.scratch = Path(self._scratch.name)

    def __enter__(self) -> "Launcher":
        return self

    def __exit__(self, *_: object) -> None:
        for child in self._children:
            child.stop()
        self._scratch.cleanup()

    def child(self, command: Sequence[str], env: Mapping[str, str] | None = None) -> Child:
        inherited = {name: value for name, value in os.environ.items() if name not in UNSET}
        child = Child(command, {**inherited, **(env or {})})
        self._children.append(child)
        return child

    def vramp(self, *arguments: str) -> Child:
        return self.child([self._vramp, *arguments])

    def under_vramp(self, command: Sequence[str], flags: Sequence[str], stats: Path) -> list[str]:
        return [self._vramp, "run", "--stats", str(stats), *flags, "--", *command]

    def program(
        self,
        label: str,
        command: Sequence[str],
        *,
        vramp: Sequence[str] | None = None,
        env: Mapping[str, str] | None = None,
        gated: bool = False,
    ) -> Run:
        """Starts a program that prints a JSON object on one line."""
        stats = None
        if vramp is not None:
            stats = self.scratch / f"stats-{len(self._children)}.json"
            command = self.under_vramp(command, vramp, stats)
        return Run(label, self.child(command, env), stats, self.timeout, gated=gated)

    def job(
        self,
        job: Job,
        label: str,
        arguments: Sequence[str],
        *,
        vramp: Sequence[str] | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Run:
        """Starts a job's imports. It touches the GPU only when its `Run` is told to go."""
        command = [sys.executable, str(FOLDER / "gate.py"), ",".join(job.imports), job.name, *arguments]
        return self.program(f"{job.name}, {label}", command, vramp=vramp, env=env, gated=True)
