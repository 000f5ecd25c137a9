"""Runs `vramp selftest` on an NVIDIA card: through CUDA, and through the HIP back end over a thin library."""

import argparse
import os
import shutil
import site
import sys
from pathlib import Path

import mpi
from harness import FOLDER
from harness.child import Child, Failure
from harness.launcher import Launcher
from harness.options import add_names, common_parser, folder
from harness.report import Report
from harness.run import parse_object
from harness.script import run_script

PARTS = ("cuda", "hip", "rocm6", "demo", "mpi")
BUILD = FOLDER.parent / "crates/vramp-standin/hip/build.sh"
MAY_SKIP = {
    "cuda": set(),
    "hip": {"sharing: exported frames"},
    "rocm6": {
        "sharing: exported frames",
        "memory: host frames in place of VRAM",
        "runtime: oversize launches",
    },
}
MPI_GROUPS = ("reductions", "point_to_point", "datatypes", "collectives", "same_bits")


def find_nvrtc() -> Path:
    """The toolkit's, or else that of the wheel that PyTorch needs."""
    toolkit = Path(shutil.which("nvcc") or "nvcc").resolve().parent.parent
    folders = [*toolkit.glob("lib*"), *toolkit.glob("targets/*/lib")]
    folders += [path for root in site.getsitepackages() for path in Path(root).glob("nvidia/*/lib")]
    for path in folders:
        for library in path.glob("libnvrtc.so.??"):
            return library
    raise Failure(f"NVRTC is neither in {toolkit} nor in a wheel; install it")


class Checks:
    """The thin library builds while the suite runs on CUDA."""

    def __init__(self, args: argparse.Namespace, launcher: Launcher, report: Report) -> None:
        self._args, self._launcher, self._report = args, launcher, report
        self._thin, nvrtc = launcher.scratch / "hip", find_nvrtc()
        nvidia = args.hip_include / "nvidia" if (args.hip_include / "nvidia").is_dir() else args.hip_include
        flags = (f"-I{nvidia}", f"-L{nvrtc.parent}", f"-Xlinker=-l:{nvrtc.name}")
        self._build = launcher.child(
            [*map(str, ("bash", BUILD, self._thin, args.hip_include, "nvidia")), *flags]
        )
        search = f"{self._thin}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")
        self._on_hip = {"LD_LIBRARY_PATH": f"{search}:{nvrtc.parent}", "VRAMP_BACKEND": "hip"}

    def _start(self, command: str, env: dict[str, str]) -> Child:
        if env["VRAMP_BACKEND"] == "hip":
            self._build.finish(self._args.timeout)
        return self._launcher.child([self._args.vramp, *command.split()], env)

    def _selftest(self, check: str, env: dict[str, str]) -> None:
        """Reads the text, which shows how far a run came that is cut short."""
        child = self._start("selftest", env)
        line = child.expect("", self._args.timeout)
        self._report.verdict(
            check, "back end", env["VRAMP_BACKEND"], line, f" {env['VRAMP_BACKEND']} " in line
        )
        while not (line := child.expect("", self._args.timeout))[:1].isdigit():
            verdict, _, rest = line.partition(" ")
            name, _, reason = rest.strip().partition(" (")
            if verdict != "passed":
                met = None if verdict == "skipped" and name in MAY_SKIP[check] else False
                self._report.verdict(check, name, "passes", f"{verdict}: {reason[:-1]}", met)
        self._report.verdict(check, "selftest", "no case fails", line, line.endswith(" 0 failed"))
        child.finish(10)
        self._report.verdict(
            check, "selftest", "no misuse", child.tail or "none", "stand-in:" not in child.errors
        )

    def cuda(self) -> None:
        self._selftest("cuda", {"VRAMP_BACKEND": "cuda"})

    def hip(self) -> None:
        self._selftest("hip", self._on_hip)

    def rocm6(self) -> None:
        self._selftest("rocm6", self._on_hip | {"STANDIN_ROCM_6": "1"})

    def demo(self) -> None:
        said = parse_object(self._start("demo --json", self._on_hip).output(self._args.timeout), "vramp demo")
        figure = "on {backend} ({backend_reason}), correct: {correct}, {bytes_in} bytes in".format(**said)
        met = said["backend"] == "hip" and said["correct"] is True and said["bytes_in"] > 0
        self._report.verdict("demo", "hip", "pages, and is correct", figure, met)

    def mpi(self) -> None:
        self._build.finish(self._args.timeout)
        program = str(self._launcher.scratch / "cases")
        flags = ["-O2", "-DON_HIP", f"-iquote{mpi.CASES}", f"-I{self._args.hip_include}"]
        flags += [f"-L{self._thin}", f"-Wl,-rpath,{self._thin}", "-lamdhip64", "-ldl", "-lm", "-o", program]
        self._launcher.child(["mpicc", *map(str, mpi.CASE_SOURCES), *flags]).finish(90)
        jobs = mpi.Jobs(self._args, self._launcher, self._report)
        jobs.cases("mpi", program, 3, MPI_GROUPS, (), **self._on_hip)


def measure(args: argparse.Namespace, launcher: Launcher, report: Report) -> None:
    report.run_checks(Checks(args, launcher, report), args.only)


def main() -> int:
    parser = common_parser(__doc__, "conformance.json")
    add_names(parser, "--only", PARTS)
    parser.add_argument("--hip-include", required=True, type=folder, metavar="DIR", help="HIP's headers")
    args = parser.parse_args()
    return run_script(measure, args, Report(args.out / "conformance.json"), "conformance")


if __name__ == "__main__":
    sys.exit(main())
