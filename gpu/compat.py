"""Runs many kinds of CUDA program under `vramp run` in half of their memory or less, compares each with
its plain run, and writes the compatibility table. The exit status is 1 if any row fails."""

import argparse
import fnmatch
import json
import signal
import sys
import time
from collections.abc import Sequence

from harness.launcher import Launcher
from harness.options import add_names, common_parser, positive
from rows import table
from rows.attempt import Attempt
from rows.catalog import MODES, PLAIN, ROWS
from rows.judge import standing
from rows.schedule import Schedule


def row_names(text: str) -> list[str]:
    patterns = text.split(",")
    for pattern in patterns:
        if not fnmatch.filter(ROWS, pattern):
            raise argparse.ArgumentTypeError(f"{pattern!r} matches none of {', '.join(ROWS)}")
    return [name for name in ROWS if any(fnmatch.fnmatch(name, pattern) for pattern in patterns)]


def parse_arguments() -> argparse.Namespace:
    parser = common_parser(__doc__, "compat.json and compat.md")
    add_names(parser, "--modes", MODES, purpose="plain always runs; some of")
    add = parser.add_argument
    add("--rows", type=row_names, default="*", metavar="A,B", help="names, or patterns such as 'jax_*'")
    add("--at-once", type=positive, default=13, metavar="N", help="plain runs at a time (%(default)s)")
    add("--deadline", type=positive, default=400, metavar="SECONDS", help="for everything (%(default)s)")
    return parser.parse_args()


def conclude(args: argparse.Namespace, attempts: Sequence[Attempt], seconds: float) -> bool:
    """Writes the files, prints a line for each row, and says whether all passed."""
    standings = {
        name: standing(ROWS[name], {run.mode: run for run in attempts if run.row.name == name})
        for name in args.rows
    }
    runs = [table.record(attempt, standings[attempt.row.name]) for attempt in attempts]
    document = {"seconds": round(seconds, 1), "at_once": args.at_once, "runs": runs}
    (args.out / "compat.json").write_text(json.dumps(document, indent=1) + "\n")
    rows = list(standings.values())
    (args.out / "compat.md").write_text(table.markdown(rows))
    passed = sum(row.passed for row in rows)
    print("", *table.lines(rows), sep="\n")
    print(f"{passed} of {len(rows)} rows passed in {seconds:.0f} s; details are in {args.out}/compat.json")
    return passed == len(rows)


def main() -> int:
    args, start = parse_arguments(), time.monotonic()
    # With a handler here, children start with SIGINT's default action even if this script's shell ignores it.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    attempts = [
        Attempt(ROWS[name], mode)
        for name in args.rows
        for mode in ROWS[name].modes
        if mode == PLAIN or mode in args.modes
    ]

    def done(attempt: Attempt) -> None:
        what = f"{attempt.row.name}, {attempt.mode} ({attempt.seconds} s)"
        print(f"[{time.monotonic() - start:5.1f} s] {what}: {attempt.error or 'ended'}", flush=True)

    try:
        with Launcher(args.vramp, args.timeout) as launcher:
            Schedule(launcher, args.at_once, args.deadline, done).run(attempts)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
    finally:
        passed = conclude(args, attempts, time.monotonic() - start)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
