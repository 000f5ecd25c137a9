"""Checks vramp's promises on a real GPU, and exits with status 1 if any target is missed."""

import argparse
import sys

from checks import alloc
from checks.fits import Fits
from checks.verify import CONTROL_JOB, Verify
from harness.card import Hog, run_alone, run_together
from harness.catalog import JOBS
from harness.child import Failure
from harness.launcher import Launcher
from harness.options import add_names, common_parser, positive
from harness.report import Report, read_outcomes
from harness.script import run_script

CHECKS = ("verify", "time", "held", "fits", "alloc", "corrupt")


def parse_arguments() -> argparse.Namespace:
    parser = common_parser(__doc__, "acceptance.json")
    add_names(parser, "--only", CHECKS, purpose="fits is time and held; some of")
    add_names(parser, "--jobs", JOBS)
    add = parser.add_argument
    add("--with-async", action="store_true", help="also time plain PyTorch on cudaMallocAsync")
    add("--reuse", metavar="FILE", help="take plain digests and memory figures from this acceptance.json")
    add(
        "--corrupt-pages",
        nargs="+",
        type=positive,
        default=[2020, 2035, 3000],
        metavar="N",
        help="which fetched page to damage, tried in order until the digest changes (2020 2035 3000)",
    )
    args = parser.parse_args()
    args.only = set(args.only) | ({"time", "held"} if "fits" in args.only else set())
    try:
        args.earlier = read_outcomes(args.reuse) if args.reuse else []
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"--reuse: {args.reuse} is not a report of this script ({error})")
    return args


def run_job_checks(args: argparse.Namespace, launcher: Launcher, report: Report) -> None:
    """Orders the work so that imports overlap untimed runs, and timed runs overlap nothing."""
    hog = Hog(launcher)
    free_bytes = hog.release()
    verified = [
        job
        for name, job in JOBS.items()
        if ("verify" in args.only and name in args.jobs) or ("corrupt" in args.only and name == CONTROL_JOB)
    ]
    pages = args.corrupt_pages if "corrupt" in args.only else []
    verify = Verify(verified, pages, launcher, report) if verified else None
    fits = [
        Fits(JOBS[name], args.only, launcher, report, free_bytes, with_async=args.with_async)
        for name in args.jobs
    ]

    untimed = verify.start_untimed() if verify else []
    untimed += [run for check in fits for run in check.start_untimed()]
    if untimed:
        untimed[0].run.wait_until_ready()
    duels = [duel for check in fits for duel in check.start_timed()]
    run_together(untimed, free_bytes)

    if verify:
        try:
            verify.measure(hog)
        except Failure as failure:
            report.failure("verify", "the hog", failure)
            verify.cancel()
    hog.stop()

    # Those that grow least go first, which leaves the most room to build the others early.
    run_alone(sorted(duels, key=lambda duel: duel.peak_bytes - duel.built_bytes), free_bytes)
    for check in fits:
        check.judge()


def measure(args: argparse.Namespace, launcher: Launcher, report: Report) -> None:
    if "alloc" in args.only:
        alloc.measure(launcher, report)
    if args.only - {"alloc"}:
        run_job_checks(args, launcher, report)


def main() -> int:
    args = parse_arguments()
    return run_script(measure, args, Report(args.out / "acceptance.json", args.earlier), "the GPU")


if __name__ == "__main__":
    sys.exit(main())
