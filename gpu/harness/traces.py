"""Traces of jobs. Each job has a long and a short one, which differ by six steps in steady state."""

import tarfile
from collections.abc import Collection, Sequence
from pathlib import Path

from .catalog import Job, arguments
from .launcher import Launcher
from .report import Report

STEPS = {"long": 7, "short": 1}
ARCHIVE = "traces.tar.gz"


def path(folder: Path, job: str, length: str) -> Path:
    return folder / f"{job}.{length}.trace"


def record(
    jobs: Sequence[Job], folder: Path, launcher: Launcher, report: Report, long_only: Collection[str] = ()
) -> None:
    """Needs the GPU and the CPU to itself, since a trace holds times. A failed run leaves no trace."""
    runs = {}
    for job in jobs:
        for length in ["long"] if job.name in long_only else STEPS:
            file = path(folder, job.name, length)
            flags = ["--record", str(file)]
            runs[file] = launcher.job(job, f"{length} trace", arguments(STEPS[length]), vramp=flags)
    for run in runs.values():
        run.wait_until_ready()
    for file, run in runs.items():
        outcome = run.finish()
        report.outcome(outcome)
        size = file.stat().st_size if file.exists() else 0
        if report.all_ran("record", file.name, outcome):
            report.verdict("record", file.name, "is written", f"{size} bytes", size > 0)
        if outcome.error or not size:
            file.unlink(missing_ok=True)


def pack(folder: Path, archive: Path) -> None:
    with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
        for file in sorted(folder.glob("*.trace")):
            tar.add(file, file.name)
