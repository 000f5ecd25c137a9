"""Runs a script's measurements, and ends with its table however they end."""

import argparse
import signal
import sys
from collections.abc import Callable

from .child import Failure
from .launcher import Launcher
from .report import Report

Measure = Callable[[argparse.Namespace, Launcher, Report], None]


def run_script(measure: Measure, args: argparse.Namespace, report: Report, subject: str) -> int:
    """Returns the exit status. A `Failure` that ends `measure` is reported under `subject`."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    complete = False
    try:
        with Launcher(args.vramp, args.timeout) as launcher:
            measure(args, launcher, report)
        complete = True
    except Failure as failure:
        report.failure("all", subject, failure)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
    finally:
        passed = report.finish(complete=complete)
    return 0 if passed else 1
