"""Runs the examples of the README and the manual on a GPU. The exit status is 1 if one fails."""

import argparse
import shutil
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from harness.child import Failure
from harness.launcher import Launcher
from harness.options import add_names, common_parser
from harness.report import Outcome, Report
from harness.script import run_script
from pages import PAGES
from pages.blocks import Block, read
from pages.reader import Reader

# These need no GPU, and tools that its machine may lack.
ELSEWHERE = {"cpu", "clone", "dace"}


def follow(blocks: Sequence[Block], reader: Reader) -> list[Outcome]:
    """Goes on after a failure, so that one run shows them all."""
    outcomes = []
    for block in blocks:
        start, error, tail = time.monotonic(), None, ""
        try:
            reader.follow(block, {})
        except Failure as failure:
            error, tail = str(failure), failure.tail
        if block.runs:
            outcomes.append(Outcome(block.where, time.monotonic() - start, error=error, stderr_tail=tail))
    return outcomes


def measure(args: argparse.Namespace, launcher: Launcher, report: Report) -> None:
    vramp = Path(shutil.which(args.vramp) or args.vramp)
    pool, pages = ThreadPoolExecutor(len(PAGES)), {}
    for page in PAGES:
        blocks = [block for block in read(page) if (block.runs or block.file) and not block.marks & ELSEWHERE]
        if blocks and page.stem in args.only:
            pages[pool.submit(follow, blocks, Reader(launcher, vramp, launcher.scratch / page.stem))] = page
    for done in as_completed(pages):
        outcomes = done.result()
        for outcome in outcomes:
            report.outcome(outcome)
        good = sum(outcome.error is None for outcome in outcomes)
        figure = f"{good} of {len(outcomes)}"
        report.verdict("manual", pages[done].name, "every example works", figure, good == len(outcomes))


def main() -> int:
    parser = common_parser(__doc__, "manual.json")
    add_names(parser, "--only", [page.stem for page in PAGES])
    args = parser.parse_args()
    return run_script(measure, args, Report(args.out / "manual.json"), "manual")


if __name__ == "__main__":
    sys.exit(main())
