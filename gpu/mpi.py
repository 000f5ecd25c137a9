"""Checks MPI calls on device buffers, and times them beside CUDA-aware Open MPI. All ranks share one card."""

import argparse
import os
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness import FOLDER, MIB
from harness.child import Child, Failure
from harness.launcher import Launcher
from harness.options import add_names, common_parser, folder, positive
from harness.report import Outcome, Report
from harness.run import parse_object
from harness.script import run_script

PARTS = ("allreduce", "host", "kernels", "cases", "paged", "ordering", "mpi4py")
CASES = FOLDER.parent / "crates/vramp-mpi/tests/cases"
CASE_SOURCES = sorted(CASES.glob("*.c"))
CALLS = ("reductions", "point_to_point", "datatypes", "collectives", "large_reductions", "same_bits")
MODULES = ("p2p_buf", "p2p_buf_matched", "cco_buf", "cco_nb_buf", "cco_ngh_buf", "cco_vec", "cco_nb_vec")
MPIRUN = ("--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--mca", "pml", "ob1")
CUDA_AWARE = ("--mca", "opal_cuda_support", "1", "--mca", "btl", "self,sm")
HOST_PATH = {"VRAMP_MPI_IPC": "0"}
PAGED_FLAGS, PAGED_ENV = ("--vram", "64MiB", "--host", "1GiB"), {"FILLER_MIB": "64"}


def nvcc(launcher: Launcher, name: str, *arguments: object) -> str:
    program = str(launcher.scratch / name)
    launcher.child(["nvcc", "-O2", *map(str, arguments), "-o", program]).finish(90)
    return program


def build(launcher: Launcher, name: str, sources: list[Path], prefix: Path | None = None) -> str:
    """Builds a program for the MPI at `prefix`, or else for that of `mpicc`."""

    def ask(what: str) -> list[str]:
        return launcher.child(["mpicc", f"--showme:{what}"]).output(30).split()

    headers = [f"{prefix}/include"] if prefix else ask("incdirs")
    libraries = [f"{prefix}/lib"] if prefix else ask("libdirs")
    flags = ["-DON_CUDA", f"-Xcompiler=-iquote{CASES}", "-Xlinker=--allow-shlib-undefined"]
    flags += [f"-I{path}" for path in headers]
    flags += [flag for path in libraries for flag in (f"-L{path}", f"-Xlinker=-rpath,{path}")]
    return nvcc(launcher, name, *sources, *flags, "-lmpi", "-ldl")


class Jobs:
    """Starts MPI jobs, and reports on their groups of cases."""

    def __init__(self, args: argparse.Namespace, launcher: Launcher, report: Report) -> None:
        self._args, self._launcher, self._report = args, launcher, report

    def start(
        self, ranks: int, *command: object, env: dict[str, str] | None = None, peer: bool = False
    ) -> Child:
        """`mpirun` has the time limit itself, so that it ends its ranks."""
        env, mpirun = {"VRAMP_QUIET": "1", **(env or {})}, ["mpirun", *MPIRUN]
        if peer:
            prefix = str(self._args.peer)
            env |= dict.fromkeys(("OPAL_PREFIX", "PRTE_PREFIX", "PMIX_PREFIX", "PMIX_INSTALL_PREFIX"), prefix)
            env |= {"OMPI_PRTERUN": f"{prefix}/bin/prterun"}
            search = f"{prefix}/lib:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")
            mpirun = [f"{prefix}/bin/mpirun", *MPIRUN, *CUDA_AWARE, "-x", f"LD_LIBRARY_PATH={search}"]
        limits = ("--timeout", self._args.timeout, "-n", ranks)
        return self._launcher.child([*mpirun, *map(str, (*limits, *command))], env)

    def follow(self, check: str, label: str, child: Child, groups: Sequence[str]) -> str | None:
        """Reports each group as it ends. Gives the job's digest, if it prints one."""
        digest, wait = None, self._args.timeout + 5
        with self._report.attempt(check, label):
            try:
                for group in groups:
                    if group == "same_bits":
                        digest = child.expect("digest", wait)
                    line = child.expect("", wait)
                    while f"ed {group}: " not in line:
                        line = child.expect("", wait)
                    figure, passed = line.partition(": ")[2], line.startswith("passed")
                    self._report.verdict(check, f"{group}, {label}", "passes", figure, passed)
                child.finish(10)
            except Failure as failure:
                # The cause comes before mpirun's long account of it.
                raise Failure(str(failure), child.errors[:1400]) from None
        return digest

    def cases(
        self, check: str, program: str, ranks: int, groups: Sequence[str], flags: Sequence[str], **env: str
    ) -> None:
        """A case's data depends on how many came before it, so both paths run the same groups."""
        command = (self._args.vramp, "run", *flags, "--", program)
        digests = [
            self.follow(check, label, self.start(ranks, *command, *groups, env=env | more), groups)
            for label, more in (("IPC", {}), ("host path", HOST_PATH))
        ]
        if all(digests):
            self._report.verdict(
                check, "both paths", "the same bits", str(digests[1]), len(set(digests)) == 1
            )


class Checks:
    """Each of `PARTS` is a method. Programs build together, before anything is timed."""

    def __init__(self, args: argparse.Namespace, launcher: Launcher, report: Report) -> None:
        self._args, self._launcher, self._report = args, launcher, report
        self._jobs, self._vramp = Jobs(args, launcher, report), (args.vramp, "run", "--")
        timing = [FOLDER / "programs/mpi/timing.c", CASES / "memory.c"]
        with ThreadPoolExecutor() as pool:
            self._builds = {
                "timing": pool.submit(build, launcher, "timing", timing),
                "cases": pool.submit(build, launcher, "cases", CASE_SOURCES),
            }
            if args.peer and "allreduce" in args.only:
                self._builds["peer"] = pool.submit(build, launcher, "peer", timing, args.peer)
            if "kernels" in args.only:
                self._builds["reduce"] = pool.submit(self._with_vramp, "reduce")

    def _with_vramp(self, name: str) -> str:
        sdk = self._launcher.scratch / "sdk"
        self._launcher.vramp("sdk", "--prefix", str(sdk)).finish(30)
        flags = (f"-I{sdk}/include", f"-L{sdk}/lib", "-lvramp", f"-Xlinker=-rpath,{sdk}/lib")
        return nvcc(
            self._launcher, name, "-std=c++17", "-arch=native", FOLDER / f"programs/cuda/{name}.cu", *flags
        )

    def _figures(self, check: str, label: str, child: Child) -> dict[str, Any]:
        """What a timing job printed, or nothing if it failed."""
        start = time.monotonic()
        with self._report.attempt(check, label):
            figures = parse_object(child.expect("{", self._args.timeout + 5), label)
            child.finish(10)
            if figures.pop("correct") is not True:
                raise Failure("its result is wrong", str(figures))
            self._report.outcome(Outcome(label, time.monotonic() - start, figures))
            return figures
        return {}

    def allreduce(self) -> None:
        def times(label: str, *command: str, **how: Any) -> dict[str, Any]:
            job = self._jobs.start(4, *command, "allreduce", self._args.mib, **how)
            return self._figures("allreduce", f"{label}, us by bytes", job)

        program = self._builds["timing"].result()
        ours = [
            ("IPC", 50.0, times("IPC", *self._vramp, program)),
            ("host path", 2.5, times("host path", *self._vramp, program, env=HOST_PATH)),
        ]
        theirs = times("peer", self._builds["peer"].result(), peer=True) if self._args.peer else {}
        for label, least, figures in ours:
            if figures and theirs:
                gains = {int(size): theirs[size] / figures[size] for size in figures}
                largest, worst = max(gains), min(gains, key=gains.__getitem__)
                figure = f"{gains[largest]:.1f} x at {largest // MIB} MiB"
                self._report.verdict(
                    "allreduce", label, f"{least} x the peer", figure, gains[largest] >= least
                )
                figure = f"{1 / gains[worst]:.2f} x its time at {worst >> 10} KiB"
                self._report.verdict("allreduce", label, "never 10% slower", figure, gains[worst] >= 1 / 1.1)

    def host(self) -> None:
        program = self._builds["timing"].result()
        control = self._figures("host", "plain", self._jobs.start(4, program, "host"))
        ours = self._figures("host", "vramp run", self._jobs.start(4, *self._vramp, program, "host"))
        for call, (ratio, micros) in ours.items():
            plain = "; plain {} x {} us".format(*control[call]) if control else ""
            self._report.verdict(
                "host", call, "at most 1.05 x", f"{ratio} x {micros} us{plain}", ratio <= 1.05
            )

    def kernels(self) -> None:
        program = self._builds["reduce"].result()
        child, speeds = self._launcher.child([program]), []
        while (got := parse_object(child.expect("{", self._args.timeout), "reduce.cu"))["check"] != "all":
            if got["check"] == "speed":
                speeds.append(got)
            else:
                self._report.outcome(Outcome("reduce.cu", 0, got))
        self._report.machine["kernel_speeds"] = speeds
        for subject, skewed in (("aligned", False), ("at other alignments", True)):
            some = sorted((s for s in speeds if any(s["skews"]) == skewed), key=lambda s: s["ratio"])
            figure = ", ".join("{op} {type} {ratio}".format(**speed) for speed in (*some[:4], some[-1]))
            met = None if skewed else some[0]["ratio"] >= 0.9
            self._report.verdict("kernels", subject, "0.9 x a copy; the worst and best", figure, met)
        self._report.verdict("kernels", "results", "none is wrong", str(got["wrong"]), got["wrong"] == 0)

    def cases(self) -> None:
        groups = ("cuda_aware", "small_table", *CALLS, "large_sample", "refusals")
        self._jobs.cases("cases", self._builds["cases"].result(), 4, groups, ())

    def paged(self) -> None:
        self._jobs.cases("paged", self._builds["cases"].result(), 3, CALLS, PAGED_FLAGS, **PAGED_ENV)

    def ordering(self) -> None:
        job = self._jobs.start(
            2, *self._vramp, sys.executable, "-m", "mpi4py", FOLDER / "programs/mpi/ordering.py"
        )
        self._jobs.follow("ordering", "after a kernel", job, ["ordering"])

    def mpi4py(self) -> None:
        args = self._args
        if args.mpi4py_tests:
            suite = (
                sys.executable,
                "-m",
                "mpi4py",
                FOLDER / "programs/mpi/mpi4py_suite.py",
                args.mpi4py_tests,
            )
            job = self._jobs.start(
                2, *self._vramp, *suite, args.arrays, args.typecodes, args.tests, *args.modules
            )
            self._jobs.follow("mpi4py", args.arrays, job, args.modules)


def measure(args: argparse.Namespace, launcher: Launcher, report: Report) -> None:
    report.run_checks(Checks(args, launcher, report), args.only)


def main() -> int:
    parser = common_parser(__doc__, "mpi.json")
    parser.set_defaults(timeout=90)
    add_names(parser, "--only", PARTS)
    add = parser.add_argument
    add("--peer", type=folder, metavar="DIR", help="the prefix of a CUDA-aware Open MPI 5")
    add("--mib", type=positive, default=256, metavar="N", help="the largest allreduce (%(default)s)")
    add("--mpi4py-tests", type=folder, metavar="DIR", help="the test folder of mpi4py's source")
    add("--modules", nargs="+", default=MODULES, metavar="NAME", help="its test_NAME.py files")
    add("--tests", default=r"World\.|Local\.", metavar="REGEX", help="of their tests' names (%(default)s)")
    add("--typecodes", default="?bhilBHILfdFD", metavar="CODES", help="NumPy's (%(default)s)")
    add("--arrays", default="cupy", choices=("cupy", "dlpack-cupy", "numpy"), help="(%(default)s)")
    args = parser.parse_args()
    return run_script(measure, args, Report(args.out / "mpi.json"), "mpi")


if __name__ == "__main__":
    sys.exit(main())
