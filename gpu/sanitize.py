"""Runs the GPU paths under compute-sanitizer, side by side. The exit status is 1 if it finds an error."""

import argparse
import json
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import mpi
from harness import FOLDER
from harness.child import Failure
from harness.launcher import Launcher
from harness.options import add_names, common_parser
from harness.report import Outcome, Report
from harness.script import run_script

FOUND_ERRORS = 86
FIRST_PORT, PORTS = 49152, 16
"""The sanitizer reaches its program through a local port, so each run has a range of its own."""
SHOWN_LINES = 60
BUDGET = ("--vram", "32MiB")


@dataclass(frozen=True)
class Case:
    tool: str
    program: str
    arguments: tuple[str, ...] = ()
    run_flags: tuple[str, ...] | None = None
    """Those of `vramp run`, if the program runs under it."""
    is_inside: bool = False
    """Whether `vramp run` starts the sanitizer, and not the other way round."""

    @property
    def is_control(self) -> bool:
        return "stray" in self.arguments


DEMO = ("demo", "--json", *BUDGET)
CASES = {
    "control": Case("memcheck", "paging", ("stray",), BUDGET),
    "paging": Case("memcheck", "paging", (), BUDGET),
    "paging-inside": Case("memcheck", "paging", (), BUDGET, is_inside=True),
    "demo": Case("memcheck", "vramp", DEMO),
    "library": Case("memcheck", "library"),
    "tasks": Case("memcheck", "tasks"),
    "graph-cache": Case("memcheck", "graph_cache", ("--quick",)),
    "reduce": Case("memcheck", "reduce", ("--quick",)),
    "datatypes": Case("memcheck", "cases", ("datatypes",), mpi.PAGED_FLAGS),
    "demo-races": Case("racecheck", "vramp", DEMO),
    "demo-barriers": Case("synccheck", "vramp", DEMO),
    "reduce-races": Case("racecheck", "reduce", ("--quick",)),
    "reduce-barriers": Case("synccheck", "reduce", ("--quick",)),
}


def text_of(file: Path) -> str:
    return file.read_text(errors="replace") if file.exists() else ""


def flaw(case: Case, status: int | None, log: str, said: str, stats: str) -> str | None:
    """What is wrong with a run that has ended, if anything is."""
    if case.is_control:
        is_caught = status != 0 and "Invalid __global__ write" in log and "stray_write" in log
        return None if is_caught else "the planted write was not reported"
    if status != 0:
        return "the sanitizer found errors" if status == FOUND_ERRORS else f"exit status {status}"
    if "SUMMARY: 0 " not in log:
        return "the sanitizer gave no clean summary"
    # The demo turns to the CPU if the GPU fails it, and a program passes without vramp too.
    if case.program == "vramp" and '"cuda"' not in said:
        return "the demo did not use the GPU"
    if case.run_flags is not None and not json.loads(stats or "{}").get("bytes_out"):
        return "vramp paged nothing, so its hooks were passed by"
    return None


class Runs:
    """Builds the programs together. Each run starts as soon as its program is there."""

    def __init__(self, args: argparse.Namespace, launcher: Launcher, pool: ThreadPoolExecutor) -> None:
        self._args, self._launcher, self._sdk = args, launcher, launcher.scratch / "sdk"
        launcher.vramp("sdk", "--prefix", str(self._sdk)).finish(launcher.timeout)
        programs = {CASES[name].program for name in args.only}
        self._builds = {name: pool.submit(self._build, name) for name in programs}

    def _build(self, name: str) -> str:
        if name == "vramp":
            return str(shutil.which(self._args.vramp))
        if name == "cases":
            return mpi.build(self._launcher, name, mpi.CASE_SOURCES)
        binary, sdk = str(self._launcher.scratch / name), self._sdk
        command = ["nvcc", "-std=c++17", "-O2", "-lineinfo", "-arch=native", "-o", binary]
        command += [str(FOLDER / f"programs/cuda/{name}.cu")]
        if name != "paging":
            command += [f"-I{sdk}/include", f"-L{sdk}/lib", "-lvramp", f"-Xlinker=-rpath,{sdk}/lib"]
        self._launcher.child(command).finish(self._launcher.timeout)
        return binary

    def _command(self, name: str, log: Path, stats: Path) -> list[str]:
        case, port = CASES[name], FIRST_PORT + PORTS * list(CASES).index(name)
        checker = ["compute-sanitizer", "--tool", case.tool, "--log-file", str(log), "--port", str(port)]
        checker += ["--target-processes", "all", "--error-exitcode", str(FOUND_ERRORS), "--print-limit", "5"]
        # vramp asks the driver things that it may refuse, and the programs misuse it on purpose.
        checker += ["--report-api-errors", "no"]
        if case.program == "cases":
            filler = [f"{name}={value}" for name, value in mpi.PAGED_ENV.items()]
            limits = ["--timeout", str(self._args.timeout), "-n", "1"]
            checker = ["env", *filler, "mpirun", *mpi.MPIRUN, *limits, *checker]
        program = [self._builds[case.program].result(), *case.arguments]
        if case.run_flags is None:
            return [*checker, *program]
        if case.is_inside:
            return self._launcher.under_vramp([*checker, *program], case.run_flags, stats)
        return [*checker, *self._launcher.under_vramp(program, case.run_flags, stats)]

    def run(self, name: str) -> tuple[Outcome, str]:
        """Gives the outcome, and all that was said."""
        log, stats = (
            self._args.out.resolve() / f"sanitize-{name}.log",
            self._launcher.scratch / f"{name}.json",
        )
        log.unlink(missing_ok=True)
        outcome, said = Outcome(name, 0), ""
        try:
            command = self._command(name, log, stats)
            child, start = self._launcher.child(command, {"VRAMP_BACKEND": "cuda"}), time.monotonic()
            try:
                said = child.output(self._launcher.timeout)
            except Failure as failure:
                outcome.error = str(failure) if "timed out" in str(failure) else None
            outcome.seconds = time.monotonic() - start
            outcome.error = outcome.error or flaw(
                CASES[name], child.status, text_of(log), said, text_of(stats)
            )
            said = "\n".join([" ".join(command), *said.splitlines()[-10:], child.tail])
        except (Failure, OSError) as error:
            outcome.error, said = str(error), getattr(error, "tail", "")
        return outcome, "\n".join([said, *text_of(log).splitlines()[:SHOWN_LINES]])


def measure(args: argparse.Namespace, launcher: Launcher, report: Report) -> None:
    if shutil.which("compute-sanitizer") is None:
        raise Failure("compute-sanitizer is not on the PATH; it comes with the CUDA toolkit")
    with ThreadPoolExecutor(2 * len(CASES)) as pool:
        runs = Runs(args, launcher, pool)
        for outcome, said in pool.map(runs.run, args.only):
            case = CASES[outcome.label]
            report.outcome(outcome)
            if outcome.error is not None:
                print(said, flush=True)
            target = "the planted write is reported" if case.is_control else "no error"
            report.verdict(case.tool, outcome.label, target, outcome.error or "yes", outcome.error is None)


def main() -> int:
    parser = common_parser(__doc__, "sanitize.json and the sanitizer's logs")
    parser.set_defaults(timeout=50)
    add_names(parser, "--only", CASES)
    args = parser.parse_args()
    return run_script(measure, args, Report(args.out / "sanitize.json"), "sanitize")


if __name__ == "__main__":
    sys.exit(main())
