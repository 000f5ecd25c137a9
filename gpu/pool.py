"""Checks `vramp pool` and `vramp report` on DaCe programs. The exit status is 1 if a target is missed."""

import argparse
import sys
from pathlib import Path
from typing import Any

from harness import FOLDER, MIB
from harness.child import Child
from harness.launcher import Launcher
from harness.options import common_parser, positive
from harness.report import Outcome, Report
from harness.run import Run, finish_together, parse_object
from harness.script import run_script

KEPT = {"model": [], "nudge": ["mean"]}
"""The programs, and the arrays that carry a value between their calls."""
STREAMS = {"model": ("many", "one"), "nudge": ("many",)}
VERSIONS = ("before", "after")
TURNS = 2


class Checks:
    def __init__(self, args: argparse.Namespace, launcher: Launcher, report: Report) -> None:
        self._launcher, self._report = launcher, report
        self._symbols = [f"NX={args.n}", f"NY={args.n}", f"NZ={args.levels}"]

    def _file(self, name: str, version: str) -> Path:
        return self._launcher.scratch / f"{name}_{version}.sdfg"

    def _command(self, *arguments: object) -> list[str]:
        return [sys.executable, "-Wignore", str(FOLDER / "programs/dace_programs.py"), *map(str, arguments)]

    def _start(self, *arguments: object) -> Child:
        return self._launcher.child(self._command(*arguments))

    def _ask(self, verb: str, file: Path, *flags: object) -> dict[str, Any]:
        arguments = (verb, file, "--json", "--symbol", ",".join(self._symbols), *flags)
        said = self._launcher.vramp(*map(str, arguments)).output(self._launcher.timeout)
        return parse_object(said, f"vramp {verb}")

    def prepare(self) -> None:
        """Saves, pools and compiles. Nothing here is timed, so the programs build together."""
        saves = {name: self._start("save", name, self._file(name, "before")) for name in KEPT}
        builds = []
        for name, wanted in KEPT.items():
            saves[name].finish(self._launcher.timeout)
            summary = self._ask("pool", self._file(name, "before"), "-o", self._file(name, "after"))
            kept = [array["name"] for array in summary["kept"]]
            figure = f"{len(summary['pooled'])} pooled; kept: {', '.join(kept) or 'none'}"
            self._report.verdict("pool", name, "keeps only what carries a value", figure, kept == wanted)
            files = [self._file(name, version) for version in VERSIONS]
            builds += [self._start("build", file, streams) for file in files for streams in STREAMS[name]]
        for build in builds:
            build.finish(self._launcher.timeout)

    def _runs(self, name: str, streams: str, turns: int = 1, *, under_vramp: bool = False) -> list[Run]:
        return [
            self._launcher.program(
                f"{name}, {version}, {streams}{', vramp run' * under_vramp}",
                self._command("run", self._file(name, version), streams, *self._symbols),
                vramp=[] if under_vramp else None,
            )
            for version in VERSIONS * turns
        ]

    def _same(self, name: str, outcomes: list[Outcome]) -> None:
        digests = sorted({outcome.result["digest"] for outcome in outcomes})
        self._report.verdict("result", name, "the same bits", ", ".join(digests), len(digests) == 1)

    def _ratio(self, check: str, subject: str, new: float, old: float, most: float, unit: str) -> None:
        figure = f"{new / old:.3f} x ({new:.1f} / {old:.1f} {unit})"
        self._report.verdict(check, subject, f"at most {most} x", figure, new <= most * old)

    def run(self) -> None:
        groups = [
            self._runs("nudge", "many"),
            self._runs("model", "many", under_vramp=True),
            *(self._runs("model", streams, TURNS) for streams in STREAMS["model"]),
        ]
        outcomes = iter(finish_together([run for group in groups for run in group]))
        nudge, counted, many, one = ([next(outcomes) for _ in group] for group in groups)
        for outcome in nudge + counted + many + one:
            self._report.outcome(outcome)
        if self._report.all_ran("result", "nudge", *nudge):
            self._same("nudge", nudge)
        if self._report.all_ran("result", "model", *counted, *many, *one):
            self._same("model", counted + many + one)
            self._time("DaCe's default streams", many)
            self._time("default streams, both under vramp run", counted)
            self._kernels(self._time("one stream", one))
            taken = [run.result["taken_bytes"] / MIB for run in many]
            self._ratio("memory", "model, the driver's figure", taken[1], taken[0], 0.5, "MiB")
            self._peaks([run.stats["peak_live_bytes"] / MIB for run in counted])

    def _time(self, subject: str, outcomes: list[Outcome]) -> float:
        old, new = (min(run.result["seconds"] for run in outcomes[at::2]) * 1e6 for at in (0, 1))
        self._ratio("time", f"model, {subject}", new, old, 1.05, "us")
        return float(old / 1e3)

    def _peaks(self, measured: list[float]) -> None:
        self._ratio("memory", "model, vramp run", measured[1], measured[0], 0.5, "MiB")
        for version, peak in zip(VERSIONS, measured, strict=True):
            figures = self._ask("report", self._file("model", version))
            told, live = figures["peak_allocated_bytes"] / MIB, figures["peak_live_bytes"] / MIB
            figure = f"{peak / told:.3f} x ({peak:.0f} / {told:.0f} MiB; {live:.0f} live)"
            met = abs(peak - told) <= 0.05 * told
            self._report.verdict("report", f"model, {version}", "the peak within 5%", figure, met)

    def _kernels(self, step_ms: float) -> None:
        figures = self._ask("report", self._file("model", "before"), "--kernels")
        least = sum(kernel["least_seconds"] for kernel in figures["kernels"] if kernel["gpu"])
        subject = f"least time at {figures['bandwidth_bytes_per_second'] / 1e9:.0f} GB/s"
        self._ratio("report", subject, least * 1e3, step_ms, 1, "ms")


def measure(args: argparse.Namespace, launcher: Launcher, report: Report) -> None:
    checks = Checks(args, launcher, report)
    checks.prepare()
    checks.run()


def main() -> int:
    parser = common_parser(__doc__, "pool.json")
    add = parser.add_argument
    add("--n", type=positive, default=512, help="the side of the horizontal grid (%(default)s)")
    add("--levels", type=positive, default=80, metavar="N", help="its vertical levels (%(default)s)")
    args = parser.parse_args()
    return run_script(measure, args, Report(args.out / "pool.json"), "pool")


if __name__ == "__main__":
    sys.exit(main())
