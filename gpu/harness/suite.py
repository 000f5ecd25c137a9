"""Runs other scripts one after another, and gathers their verdicts in one table."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from . import FOLDER
from .launcher import Launcher
from .options import add_names, folder, output_folder, positive, program
from .report import Report
from .script import run_script

INPUTS = {
    "examples": "the examples of crates/vramp (by default beside the command)",
    "dir": "a folder on a disk, with 20 GB free (by default that for temporary files)",
    "peers": "what peers/build.sh has built",
    "peer": "the prefix of a CUDA-aware Open MPI 5",
    "mpi4py-tests": "the test folder of mpi4py's source",
    "hip-include": "HIP's headers for NVIDIA cards",
    "traces": "the traces of record.py, which are otherwise recorded anew",
}
# inputs.sh makes these, each in a folder of its name.
FETCHED = ("peers", "peer", "mpi4py-tests", "hip-include")
SECONDS_TO_END = 20


@dataclass(frozen=True)
class Step:
    """A script and its flags. It gets the folders that it `needs`, and any that it `takes`."""

    script: str
    flags: str = ""
    needs: Sequence[str] = ()
    takes: Sequence[str] = ()


class SuiteReport(Report):
    """Its table repeats the steps' misses and not their other verdicts, so it counts steps."""

    def __init__(self, file: Path, steps: int) -> None:
        super().__init__(file)
        self._steps = steps

    def tally(self, judged: Sequence[bool]) -> str:
        return f"{sum(judged)} of {self._steps} steps met every target"


def run_step(name: str, step: Step, args: argparse.Namespace, report: Report) -> None:
    given = {key: vars(args)[key.replace("-", "_")] for key in (*step.needs, *step.takes)}
    if missing := [key for key in step.needs if given[key] is None]:
        needs = [f"--{key} or gpu/inputs.sh" if key in FETCHED else f"--{key}" for key in missing]
        report.verdict(name, "", "it runs", f"it needs {', and '.join(needs)}", False)
        return
    out = args.out / name
    shutil.rmtree(out, ignore_errors=True)
    command = [sys.executable, str(FOLDER / step.script), "--vramp", args.vramp, "--out", str(out)]
    command += [*step.flags.split(), *(f"--{key}={path}" for key, path in given.items() if path)]
    print(f"== {name}", flush=True)
    with subprocess.Popen(command) as child:
        try:
            child.wait(args.limit)
        except subprocess.TimeoutExpired:
            report.verdict(name, "", f"it ends within {args.limit} s", "stopped", False)
        finally:
            # A script answers this by stopping its own processes and writing what it has.
            child.terminate()
            try:
                child.wait(SECONDS_TO_END)
            except subprocess.TimeoutExpired:
                child.kill()
    file = out / Path(step.script).with_suffix(".json")
    results = json.loads(file.read_text()) if file.exists() else {}
    verdicts = results.get("verdicts", [])
    for one in verdicts:
        if one["met"] is False:
            report.verdict(name, f"{one['check']} {one['subject']}", one["target"], one["figure"], False)
    met = [one["met"] for one in verdicts if one["met"] is not None]
    figure = f"status {child.returncode} after {results.get('seconds', 0):.0f} s"
    figure += f", {sum(met)} of {len(met)} met" if met else ""
    report.verdict(name, "", "every target is met", figure, child.returncode == 0 and bool(results))


def run_suite(description: str | None, steps: dict[str, Step], output: str) -> int:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--vramp", type=program, default="target/release/vramp", metavar="PATH", help="(%(default)s)")
    add(
        "--out", type=output_folder, default="target/gpu", metavar="DIR", help="for the results (%(default)s)"
    )
    add("--limit", type=positive, default=1200, metavar="SECONDS", help="for each step (%(default)s)")
    add_names(parser, "--only", steps)
    for key, meaning in INPUTS.items():
        if any(key in (*step.needs, *step.takes) for step in steps.values()):
            fetched = Path("target/inputs", key).resolve()
            default = fetched if key in FETCHED and fetched.is_dir() else None
            meaning += f" (target/inputs/{key})" if key in FETCHED else ""
            add(f"--{key}", type=folder, default=default, metavar="DIR", help=meaning)
    parser.set_defaults(examples=None, dir=None)
    args = parser.parse_args()
    beside = Path(shutil.which(args.vramp) or args.vramp).resolve().with_name("examples")
    args.examples = args.examples or (beside if beside.is_dir() else None)
    args.dir, args.timeout = args.dir or Path(tempfile.gettempdir()), args.limit

    def measure(args: argparse.Namespace, _: Launcher, report: Report) -> None:
        for name in args.only:
            run_step(name, steps[name], args, report)

    return run_script(measure, args, SuiteReport(args.out / output, len(args.only)), "the suite")
