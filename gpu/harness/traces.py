"""Traces of jobs. Each job has a long and a short one, which differ by six steps in steady state."""

import shutil
import tarfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from .catalog import Job, arguments
from .launcher import Launcher
from .report import Report

STEPS = {"long": 7, "short": 1}
EXTRA_STEPS = STEPS["long"] - STEPS["short"]
ARCHIVE = "traces.tar.gz"


def path(folder: Path, job: str, length: str) -> Path:
    return folder / f"{job}.{length}.trace"


def has_both(folder: Path, job: str) -> bool:
    return all(path(folder, job, length).exists() for length in STEPS)


def per_step(long: Mapping[str, float], short: Mapping[str, float], name: str) -> float:
    """A figure for one step, from the totals of a long and a short run."""
    return (long[name] - short[name]) / EXTRA_STEPS


def record(
    jobs: Sequence[Job], folder: Path, launcher: Launcher, report: Report, long_only: Collection[str] = ()
) -> None:
    """Records the traces that `folder` lacks. A failed run leaves none.

    It needs the GPU and the CPU to itself, since a trace holds times.
    """
    runs = {}
    for job in jobs:
        for length in ["long"] if job.name in long_only else STEPS:
            file = path(folder, job.name, length)
            if not file.exists():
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


def copy(jobs: Collection[str], source: Path, folder: Path) -> None:
    """Copies what `source` has of the jobs' traces, in its archive or loose. Loose ones win."""
    wanted = {path(folder, job, length).name for job in jobs for length in STEPS}
    if (source / ARCHIVE).exists():
        with tarfile.open(source / ARCHIVE) as tar:
            for member in tar:
                if member.name in wanted and (contents := tar.extractfile(member)):
                    (folder / member.name).write_bytes(contents.read())
    for name in wanted:
        if (source / name).exists():
            shutil.copyfile(source / name, folder / name)
