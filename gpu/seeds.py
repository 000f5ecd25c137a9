"""Runs the seeded random program under each policy. The exit status is 1 if it reads a wrong byte."""

import argparse
import sys

from harness import FOLDER
from harness.launcher import Launcher
from harness.options import common_parser, positive
from harness.report import Report
from harness.script import run_script

SCRIPT = FOLDER.parent / "scripts/random_program.sh"
POLICIES = ("predict", "lru")
SECONDS_PER_SEED = 2
"""It comes on top of `--timeout`."""


def measure(args: argparse.Namespace, launcher: Launcher, report: Report) -> None:
    """Nothing here is timed, so the policies run together, each with seeds of its own."""
    runs = {
        policy: launcher.child(
            [str(SCRIPT), args.vramp, str(index * args.seeds), str(args.seeds), "--policy", policy],
            {"JOBS": str(args.at_once), "TMPDIR": str(launcher.scratch)},
        )
        for index, policy in enumerate(POLICIES)
    }
    for policy, run in runs.items():
        with report.attempt("seeds", policy):
            said = run.output(args.timeout + args.seeds * SECONDS_PER_SEED)
            report.verdict("seeds", policy, "every byte is right", said, " seeds passed: " in said)


def main() -> int:
    parser = common_parser(__doc__, "seeds.json")
    add = parser.add_argument
    add("--seeds", type=positive, default=150, metavar="N", help="for each policy (%(default)s)")
    add("--at-once", type=positive, default=3, metavar="N", help="processes for each policy (%(default)s)")
    args = parser.parse_args()
    return run_script(measure, args, Report(args.out / "seeds.json"), "the random program")


if __name__ == "__main__":
    sys.exit(main())
