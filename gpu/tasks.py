"""Measures tasks and the graph cache beside their peers. The exit status is 1 if a target is missed."""

import argparse
import sys
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from harness import FOLDER, MIB
from harness.child import Failure
from harness.launcher import Launcher
from harness.options import add_names, common_parser, folder, positive
from harness.report import Outcome, Report
from harness.run import parse_object
from harness.script import run_script

PARTS = ("chain", "stencil", "cholesky", "million", "temporaries", "programs")
PROGRAMS = ("tasks", "graph_cache")
SHARE = 0.25
CHAIN_TASKS = 20_000
LEVEL_BYTES = 8 * MIB
"""A leak of 16 bytes a task would be more than this."""
DRIVER_SLACK = 64 * MIB
"""The driver's pool rounds up, and kernels load at their first use."""


class Checks:
    """Each of `PARTS` is a method, which runs its programs one after another."""

    def __init__(self, args: argparse.Namespace, launcher: Launcher, report: Report) -> None:
        self._args, self._launcher, self._report = args, launcher, report

    def _run(self, check: str, label: str, *command: object, env: Mapping[str, str] | None = None) -> Outcome:
        """Runs a program that prints a JSON object with `correct` in it. A failure is reported as a miss."""
        start = time.monotonic()
        with self._report.attempt(check, label):
            child = self._launcher.child(list(map(str, command)), env)
            result = parse_object(child.output(self._launcher.timeout), label)
            if result.get("correct") is not True:
                raise Failure("its result is wrong", str(result))
            self._report.outcome(outcome := Outcome(label, time.monotonic() - start, result))
            return outcome
        return Outcome(label, time.monotonic() - start, error="it failed")

    def _example(self, check: str, label: str, name: str, *flags: object) -> Outcome:
        command = (self._args.examples / name, "--json", *flags)
        return self._run(check, label, *command, env={"VRAMP_BACKEND": "cuda"})

    def _faster(self, ours: Outcome, rivals: list[Outcome], least: float | None) -> None:
        """Compares a factorisation with the fastest of its rivals."""
        rivals = [rival for rival in rivals if rival.error is None]
        if ours.error is None and rivals:
            best = max(rivals, key=lambda rival: rival.result["tflops"])
            rate, theirs = ours.result["tflops"], best.result["tflops"]
            target = f"at least {least} x {best.label}" if least else f"beside {best.label}"
            figure = f"{rate / theirs:.2f} x ({rate:.1f} / {theirs:.1f} TFLOP/s)"
            self._report.verdict(
                "cholesky", ours.label, target, figure, rate >= least * theirs if least else None
            )

    def _within(self, outcome: Outcome, most: float) -> None:
        if outcome.error is None:
            held = outcome.result["peak_held_bytes"]
            figure = f"{held / MIB:.0f} of {most / MIB:.0f} MiB"
            self._report.verdict("cholesky", outcome.label, "keeps to the budget", figure, held <= most)

    def cholesky(self) -> None:
        args = self._args
        count = args.n // args.tile
        budget = SHARE * count * (count + 1) / 2 * args.tile**2 * 8

        def ours(label: str, *flags: object) -> Outcome:
            shape = ("--n", args.n, "--tile", args.tile, "--block", args.block)
            return self._example("cholesky", label, "cholesky", *shape, *flags)

        def stf(label: str, share: float, **env: str) -> Outcome:
            command = (args.peers / "stf", "cholesky", args.n, args.tile, args.block, share)
            return self._run("cholesky", label, *command, env=env)

        fits = ours("all fits", "--temporaries")
        quarter = ours("a quarter", "--budget", SHARE)
        paged = ours("a quarter, temporaries", "--budget", SHARE, "--temporaries")
        self._faster(quarter, [fits], 0.8)
        self._faster(paged, [fits], None)
        self._within(quarter, budget)
        self._within(paged, budget)
        if args.peers is None:
            return
        # By default CUDASTF evicts clean data first, however lately it was used.
        bounded = [stf("CUDASTF, a quarter", SHARE), stf("CUDASTF, a quarter, LRU", SHARE, NAIVE_RECLAIM="1")]
        for outcome in bounded:
            self._within(outcome, budget + DRIVER_SLACK)
        self._faster(quarter, bounded, 1.3)
        self._faster(paged, bounded, None)
        self._faster(fits, [stf("CUDASTF, all fits", 1)], None)
        whole = [
            self._run("cholesky", f"Xpotrf, {half}", args.peers / "xpotrf", args.n, half)
            for half in ("lower", "upper")
        ]
        self._faster(fits, whole, 0.8)

    def chain(self) -> None:
        ours = self._example("chain", "chain", "task_costs", "chain", "--tasks", CHAIN_TASKS)
        if self._args.peers is None:
            return
        peer = self._run("chain", "CUDASTF, chain", self._args.peers / "stf", "chain", CHAIN_TASKS)
        if ours.error is None and peer.error is None:
            cost, theirs, bare = ours.result["task_us"], peer.result["task_us"], ours.result["launch_us"]
            figure = f"{cost / theirs:.2f} x ({cost:.2f} / {theirs:.2f} us; a bare launch is {bare:.2f})"
            self._report.verdict("chain", "a task", "at most 0.7 x CUDASTF", figure, cost <= 0.7 * theirs)

    def stencil(self) -> None:
        for rings in (1, 4):
            outcome = self._example("stencil", f"{rings} in parallel", "stencil", "--rings", rings)
            if outcome.error is None:
                got = outcome.result
                streams, replayed = min(got["launches_us"], got["tasks_us"]), got["replayed_us"]
                figure = f"{streams / replayed:.2f} x ({streams:.0f} / {replayed:.0f} us)"
                met = streams >= 2.5 * replayed if rings == 1 else None
                self._report.verdict("stencil", outcome.label, "2.5 x faster from the cache", figure, met)

    def million(self) -> None:
        outcome = self._example("million", "a million tasks", "task_costs", "million")
        if outcome.error is None:
            growth = outcome.result["resident_growth_bytes"]
            figure = f"grew by {growth / MIB:.1f} MiB"
            self._report.verdict("million", outcome.label, "level host memory", figure, growth <= LEVEL_BYTES)

    def temporaries(self) -> None:
        outcome = self._example("temporaries", "temporaries that fit", "task_costs", "temporaries")
        if outcome.error is None:
            taken = outcome.result["pager_host_bytes"] + outcome.result["task_host_bytes"]
            self._report.verdict("temporaries", outcome.label, "no host memory", f"{taken} bytes", taken == 0)

    def programs(self) -> None:
        """Nothing here is timed, so the programs build together."""
        launcher, timeout, sdk = self._launcher, self._launcher.timeout, self._launcher.scratch / "sdk"
        launcher.vramp("sdk", "--prefix", str(sdk)).finish(timeout)

        def build(name: str) -> None:
            command = ["nvcc", "-std=c++17", "-O2", "-arch=native", str(FOLDER / f"programs/cuda/{name}.cu")]
            command += ["-o", str(launcher.scratch / name), f"-I{sdk}/include", f"-L{sdk}/lib", "-lvramp"]
            launcher.child([*command, f"-Xlinker=-rpath,{sdk}/lib"]).finish(timeout)

        def run(name: str, subject: str, *prefix: str) -> None:
            builds[name].result()
            said = launcher.child([*prefix, str(launcher.scratch / name)]).output(timeout)
            for line in said.splitlines():
                if line.startswith("{") and not prefix:
                    self._report.outcome(Outcome(name, 0, parse_object(line, name)))
            self._report.verdict("programs", subject, "it passes", "passed", True)

        with ThreadPoolExecutor() as pool:
            builds = {name: pool.submit(build, name) for name in PROGRAMS}
        for name in PROGRAMS:
            for how, prefix in (("alone", ()), ("vramp run", (self._args.vramp, "run", "--"))):
                with self._report.attempt("programs", f"{name}.cu, {how}"):
                    run(name, f"{name}.cu, {how}", *prefix)


def measure(args: argparse.Namespace, launcher: Launcher, report: Report) -> None:
    report.run_checks(Checks(args, launcher, report), args.only)


def main() -> int:
    parser = common_parser(__doc__, "tasks.json")
    parser.set_defaults(timeout=30)
    add_names(parser, "--only", PARTS)
    add = parser.add_argument
    add("--examples", required=True, type=folder, metavar="DIR", help="such as target/release/examples")
    add("--peers", type=folder, metavar="DIR", help="from peers/build.sh; without it, vramp runs alone")
    add("--n", type=positive, default=49152, help="the order of the matrix (%(default)s)")
    add("--tile", type=positive, default=2048, metavar="N", help="the side of a tile (%(default)s)")
    add("--block", type=positive, default=3, metavar="N", help="the side of a block in tiles (%(default)s)")
    args = parser.parse_args()
    return run_script(measure, args, Report(args.out / "tasks.json"), "tasks")


if __name__ == "__main__":
    sys.exit(main())
