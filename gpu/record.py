"""Records traces of the jobs on a real GPU, for `vramp replay` and paging.py."""

import signal
import sys

from harness import traces
from harness.catalog import ALL_JOBS
from harness.launcher import Launcher
from harness.options import add_names, common_parser
from harness.report import Report


def main() -> int:
    parser = common_parser(__doc__, f"{traces.ARCHIVE} and record.json")
    add_names(parser, "--jobs", ALL_JOBS)
    add_names(parser, "--long-only", ALL_JOBS, (), "skip the short trace of some of")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    report = Report(args.out / "record.json")
    complete = False
    with Launcher(args.vramp, args.timeout) as launcher:
        try:
            jobs = [ALL_JOBS[name] for name in args.jobs]
            traces.record(jobs, launcher.scratch, launcher, report, args.long_only)
            complete = True
        except KeyboardInterrupt:
            print("interrupted", file=sys.stderr)
        finally:
            traces.pack(launcher.scratch, args.out / traces.ARCHIVE)
    return 0 if report.finish(complete=complete) else 1


if __name__ == "__main__":
    sys.exit(main())
