"""Allocating and freeing through vramp is several times faster than through the driver's pool."""

import shutil

from harness import FOLDER
from harness.child import Failure
from harness.launcher import Launcher
from harness.report import Report

MIN_SPEEDUP = 3


def measure(launcher: Launcher, report: Report) -> None:
    """Needs the GPU and the CPU to itself."""
    program = str(launcher.scratch / "alloc_bench")
    try:
        _compile(launcher, program)
    except Failure as failure:
        report.failure("alloc", "the compiler", failure)
        return
    plain = launcher.program("alloc_bench, plain", [program]).finish()
    report.outcome(plain)
    vramp = launcher.program("alloc_bench, vramp", [program], vramp=[]).finish()
    report.outcome(vramp)
    if report.all_ran("alloc", "all", plain, vramp):
        for name, theirs in plain.result.items():
            ours = vramp.result[name]
            figure = f"{theirs / ours:.2f} x ({theirs} / {ours} ns a pair)"
            met = theirs >= MIN_SPEEDUP * ours
            report.verdict("alloc", name.removesuffix("_ns"), f">= {MIN_SPEEDUP} x faster", figure, met)


def _compile(launcher: Launcher, program: str) -> None:
    compiler = shutil.which("cc") or shutil.which("nvcc")
    if compiler is None:
        raise Failure("neither cc nor nvcc is on the PATH")
    command = [compiler, "-O2", "-o", program, str(FOLDER / "alloc_bench.c"), "-ldl", "-lm"]
    launcher.child(command).finish(launcher.timeout)
