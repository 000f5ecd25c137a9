"""Checks vramp's promises on a real GPU, and exits with status 1 if any target is missed."""

import argparse
import shutil
import signal
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from checks import alloc
from checks.fits import Fits
from checks.verify import CONTROL_JOB, Verify
from harness.card import Hog, run_together
from harness.catalog import JOBS
from harness.child import Failure
from harness.launcher import Launcher
from harness.report import Report

CHECKS = ("verify", "fits", "alloc", "corrupt")


def names_from(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        for name in text.split(","):
            if name not in known:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
        return text.split(",")

    return parse


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--vramp", required=True, metavar="PATH", help="the vramp command")
    add("--only", nargs="+", type=names_from(CHECKS), metavar="CHECK", help=f"some of {','.join(CHECKS)}")
    add("--jobs", nargs="+", type=names_from(JOBS), metavar="JOB", help=f"some of {','.join(JOBS)}")
    add("--out", type=Path, default="target/gpu", metavar="DIR", help="for acceptance.json (%(default)s)")
    add("--rounds", type=positive, metavar="N", help="timed runs of each kind (1; 3 for decode)")
    add(
        "--timeout", type=positive, default=90, metavar="SECONDS", help="for each wait on a run (%(default)s)"
    )
    add(
        "--corrupt-pages",
        nargs="+",
        type=positive,
        default=[50, 2000],
        metavar="N",
        help="which fetched page to damage, tried in order until the digest changes (50 2000)",
    )
    args = parser.parse_args()
    args.only = {name for group in args.only or [CHECKS] for name in group}
    args.jobs = {name for group in args.jobs or [JOBS] for name in group}
    if shutil.which(args.vramp) is None:
        parser.error(f"--vramp: {args.vramp} is not a program; build it with cargo build --release")
    return args


def run_job_checks(args: argparse.Namespace, launcher: Launcher, report: Report) -> None:
    """Orders the work so that imports overlap untimed runs, and timed runs overlap nothing."""
    hog = Hog(launcher)
    verified = [
        job
        for name, job in JOBS.items()
        if ("verify" in args.only and name in args.jobs) or ("corrupt" in args.only and name == CONTROL_JOB)
    ]
    pages = args.corrupt_pages if "corrupt" in args.only else []
    verify = Verify(verified, pages, launcher, report) if verified else None
    timed = [job for name, job in JOBS.items() if "fits" in args.only and name in args.jobs]
    fits = [Fits(job, args.rounds or job.timed_rounds, launcher, report) for job in timed]

    untimed = verify.start_untimed() if verify else []
    untimed += [run for check in fits for run in check.start_untimed()]
    free_bytes = hog.release()
    untimed[0].run.wait_until_ready()
    for check in fits:
        check.start_timed()
    run_together(untimed, free_bytes)

    if verify:
        try:
            verify.measure(hog)
        except Failure as failure:
            report.failure("verify", "the hog", failure)
            verify.cancel()
    hog.stop()

    for check in fits:
        for run in check.timed:
            run.wait_until_ready()
    for check in fits:
        check.measure()


def main() -> int:
    args = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    report = Report(args.out / "acceptance.json")
    complete = False
    try:
        with Launcher(args.vramp, args.timeout) as launcher:
            if "alloc" in args.only:
                alloc.measure(launcher, report)
            if args.only - {"alloc"}:
                run_job_checks(args, launcher, report)
        complete = True
    except Failure as failure:
        report.failure("all", "the GPU", failure)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
    finally:
        passed = report.finish(complete=complete)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
