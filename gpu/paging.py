"""Measures paging on a real GPU beside its peers, and exits with status 1 if any target is missed."""

import argparse
import sys
import tarfile
from dataclasses import asdict
from pathlib import Path

from checks.fits import Fits
from harness import GIB, machine, traces
from harness.card import run_alone
from harness.catalog import ALL_JOBS, JOBS
from harness.child import Failure
from harness.launcher import Launcher
from harness.options import add_names, common_parser
from harness.report import Report
from harness.script import run_script
from speed.bench import Bench
from speed.rows import GROUPS, ROWS

EXTRAS = ("fits", "bytes")


def parse_arguments() -> argparse.Namespace:
    parser = common_parser(__doc__, "paging.json")
    add_names(parser, "--rows", (*GROUPS, *EXTRAS), GROUPS, "by default all but the last two of")
    add_names(parser, "--jobs", ALL_JOBS)
    parser.add_argument("--traces", type=Path, metavar="DIR", help="reuse the traces of record.py in DIR")
    args = parser.parse_args()
    args.table = [row for row in ROWS if row.group in args.rows and row.job in args.jobs]
    args.fitting = [job for job in JOBS.values() if "fits" in args.rows and job.name in args.jobs]
    if not args.table and not args.fitting:
        parser.error("--rows and --jobs have no row in common")
    if args.traces and not args.traces.is_dir():
        parser.error(f"--traces: {args.traces} is not a folder")
    return args


def gather_traces(args: argparse.Namespace, launcher: Launcher, report: Report) -> None:
    """Puts the rows' traces in the scratch folder, and records those that the user has not given."""
    folder = launcher.scratch
    names = dict.fromkeys(row.job for row in args.table)
    if args.traces:
        try:
            traces.copy(names, args.traces, folder)
        except (OSError, EOFError, tarfile.TarError) as error:
            raise Failure(f"cannot read the traces in {args.traces}: {error}") from None
    if missing := [ALL_JOBS[name] for name in names if not traces.has_both(folder, name)]:
        traces.record(missing, folder, launcher, report)
        if not (args.traces and args.traces.samefile(args.out)):
            traces.pack(folder, args.out / traces.ARCHIVE)


def measure(args: argparse.Namespace, launcher: Launcher, report: Report) -> None:
    found = machine.examine(launcher)
    report.machine = asdict(found)
    figure = f"{found.card}, {found.free_bytes / GIB:.0f} GiB free, {found.link_gb_s} GB/s"
    report.note("card", "", "link, slower way", figure)
    gather_traces(args, launcher, report)
    Bench(args.rows, found, launcher.scratch, launcher, report).measure(args.table)
    fits = [Fits(job, ["time"], launcher, report, found.free_bytes) for job in args.fitting]
    run_alone([duel for check in fits for duel in check.start_timed()], found.free_bytes)


def main() -> int:
    args = parse_arguments()
    return run_script(measure, args, Report(args.out / "paging.json"), "the set-up")


if __name__ == "__main__":
    sys.exit(main())
