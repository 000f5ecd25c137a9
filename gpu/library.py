"""Checks the library and its Python package on a real GPU. The exit status is 1 if a target is missed."""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness import FOLDER
from harness.child import Child, Failure
from harness.launcher import Launcher
from harness.options import add_names, common_parser, positive
from harness.report import Report
from harness.run import IMPORT_TIMEOUT
from harness.script import run_script
from library_checks import weights
from library_checks.talk import MARK

FRAMEWORKS = ("torch", "cupy", "jax")
TIMED = ("safetensors", "cached", "cold")
PARTS = (*FRAMEWORKS, "budget", "gds", "c", "lazy", "tasks", *TIMED)
FRESH_PROCESSES = 2
LEAST_SPEEDUP = 2
TASK_BUDGET = "256MiB"


class Checks:
    """Starts the programs of `library_checks`, and passes on what they find."""

    def __init__(self, args: argparse.Namespace, launcher: Launcher, report: Report, folder: Path) -> None:
        self._launcher, self._report, self._folder = launcher, report, folder
        self.weights = folder / "weights.safetensors"
        # The package finds the library through the command.
        (launcher.scratch / "bin").mkdir()
        self._vramp = launcher.scratch / "bin" / "vramp"
        self._vramp.symlink_to(Path(shutil.which(args.vramp) or args.vramp).resolve())
        places = (str(FOLDER), str(FOLDER.parent / "python"), os.environ.get("PYTHONPATH"))
        self._env = {
            "PATH": f"{self._vramp.parent}:{os.environ['PATH']}",
            "PYTHONPATH": ":".join(filter(None, places)),
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        }

    def start(self, module: str, *arguments: object, vramp: Sequence[str] | None = None, **env: str) -> Child:
        command = [sys.executable, "-m", f"library_checks.{module}", tempfile.mkdtemp(dir=self._folder)]
        return self._child([*command, *map(str, arguments)], vramp, env)

    def _child(self, command: list[str], vramp: Sequence[str] | None, env: dict[str, str]) -> Child:
        prefix = [] if vramp is None else [str(self._vramp), "run", *vramp, "--"]
        return self._launcher.child([*prefix, *command], self._env | env)

    def ask(self, part: str, subject: str, child: Child, line: str = "go") -> list[float]:
        """Lets a program do a step, and reports its findings as they come. Gives the step's figures."""
        with self._report.attempt(part, subject):
            child.send(line)
            while "figures" not in (finding := self._hear(child, self._launcher.timeout)):
                if finding:
                    self._report.verdict(part, subject, **finding)
            return list(finding["figures"])
        return []

    @staticmethod
    def _hear(child: Child, timeout: float) -> dict[str, Any]:
        return dict(json.loads(child.expect(MARK, timeout).removeprefix(MARK)))

    def await_imports(self, part: str, subject: str, child: Child) -> None:
        with self._report.attempt(part, subject):
            self._hear(child, IMPORT_TIMEOUT)

    def run(self, part: str, subject: str, child: Child) -> list[float]:
        """Has a program that stands ready do its one step and end."""
        figures = self.ask(part, subject, child) if child.status is None else []
        if child.status is None:
            with self._report.attempt(part, subject):
                child.finish(self._launcher.timeout)
        return figures

    def c_program(self) -> None:
        timeout, binary = self._launcher.timeout, str(self._launcher.scratch / "library")
        sdk = self._launcher.scratch / "sdk"
        self._launcher.vramp("sdk", "--prefix", str(sdk)).finish(timeout)
        command = ["nvcc", "-arch=native", str(FOLDER / "programs/cuda/library.cu"), "-o", binary]
        command += [f"-I{sdk}/include", f"-L{sdk}/lib", "-lvramp", f"-Xlinker=-rpath,{sdk}/lib"]
        self._launcher.child(command).finish(timeout)
        for subject, flags in (("alone", None), ("vramp run", [])):
            with self._report.attempt("c", subject):
                said = self._child(["env", "-C", str(self._folder), binary], flags, {}).output(timeout)
                self._report.verdict("c", subject, "library.cu passes", said, said == "passed")

    def compare_loads(self, loaders: list[tuple[str, Child]]) -> None:
        seconds: dict[str, list[list[float]]] = {"vramp": [], "safetensors": []}
        for name, child in loaders:
            seconds[name] += filter(None, [self.run("safetensors", name, child)])
        if all(seconds.values()):
            for subject, some in (("first load", slice(1)), ("repeated", slice(1, None))):
                ours, theirs = (
                    statistics.median(s for run in runs for s in run[some]) for runs in seconds.values()
                )
                figure = f"{theirs / ours:.2f} x ({ours:.3f} / {theirs:.3f} s)"
                target = f"{LEAST_SPEEDUP} times as fast as load_file"
                self._report.verdict("safetensors", subject, target, figure, theirs >= LEAST_SPEEDUP * ours)


def measure_in(folder: Path, args: argparse.Namespace, launcher: Launcher, report: Report) -> None:
    """The untimed parts run together, beside the imports of the timed ones, which then take turns."""
    checks, only = Checks(args, launcher, report, folder), args.only
    file = (checks.weights, args.layers)
    untimed = [
        (name, subject, checks.start("frameworks", name, vramp=flags))
        for name in FRAMEWORKS
        for subject, flags in (("alone", None), ("vramp run", []))
        if name in only
    ]
    if "budget" in only:
        untimed.append(("budget", "1 GiB", checks.start("tiers", "budget", vramp=["--vram", "1GiB"])))
    if "gds" in only:
        untimed.append(("gds", "VRAMP_GDS=1", checks.start("tiers", "gds", VRAMP_GDS="1")))
    if "lazy" in only:
        flags = ["--vram", "1GiB", "--host", "0"]
        untimed.append(("lazy", "1 GiB, no host", checks.start("tiers", "lazy", *file, vramp=flags)))
    for name in ("cupy", "torch") if "tasks" in only else ():
        for subject, way in (("alone", None), ("vramp run", ["--vram", TASK_BUDGET])):
            child = checks.start("tasks", name, vramp=way, VRAMP_VRAM=TASK_BUDGET, VRAMP_DEVICES="0,0")
            untimed.append(("tasks", f"{name}, {subject}", child))
    names = ("vramp", "safetensors") * FRESH_PROCESSES if "safetensors" in only else ()
    loaders = [(name, checks.start("loads", name, *file)) for name in names]
    reads = [part for part in ("cached", "cold") if part in only]
    readers = [("file to GPU", checks.start("reads", *file))] if reads else []

    pool = ThreadPoolExecutor(len(untimed) + 2)
    written = pool.submit(weights.write, *file) if {"lazy", *TIMED} & set(only) else pool.submit(int)

    def run(part: str, subject: str, child: Child) -> None:
        checks.await_imports(part, subject, child)
        if part != "lazy" or not written.exception():
            checks.run(part, subject, child)

    def c_program() -> None:
        with report.attempt("c", "build"):
            checks.c_program()

    try:
        tasks = [pool.submit(run, *one) for one in untimed]
        tasks += [pool.submit(c_program)] if "c" in only else []
        for subject, child in (*loaders, *readers):
            checks.await_imports("imports", subject, child)
        for task in tasks:
            task.result()
    finally:
        # After an interrupt, the threads end when the launcher stops their processes.
        pool.shutdown(wait=False)
    if error := written.exception():
        raise Failure(f"cannot write {checks.weights} ({error}); choose another --dir")
    checks.compare_loads(loaders)
    for subject, child in readers:
        for part in reads:
            checks.ask(part, subject, child, part)


def measure(args: argparse.Namespace, launcher: Launcher, report: Report) -> None:
    with tempfile.TemporaryDirectory(prefix="library-", dir=args.dir) as folder:
        measure_in(Path(folder).resolve(), args, launcher, report)


def main() -> int:
    parser = common_parser(__doc__, "library.json")
    parser.set_defaults(timeout=40)
    add_names(parser, "--only", PARTS)
    add = parser.add_argument
    add("--dir", type=Path, default=tempfile.gettempdir(), help="a folder on the disk to test (%(default)s)")
    add("--layers", type=positive, default=36, metavar="N", help="of 109 MB each in the file (%(default)s)")
    args = parser.parse_args()
    if not args.dir.is_dir():
        parser.error(f"--dir: {args.dir} is not a folder")
    return run_script(measure, args, Report(args.out / "library.json"), "the library")


if __name__ == "__main__":
    sys.exit(main())
