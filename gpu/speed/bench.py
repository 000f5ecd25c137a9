"""Starts the rows' runs, and orders them so that only untimed work overlaps."""

import functools
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from harness import GIB, MIB
from harness.card import Timed, Untimed, room_for, run_alone
from harness.catalog import ALL_JOBS, PEERS, arguments
from harness.child import Failure
from harness.forecast import Forecaster
from harness.launcher import Launcher
from harness.machine import Machine
from harness.report import Outcome, Report
from harness.run import Run
from harness.traces import STEPS

from .judge import Judge
from .rows import LRU, Rival, Row


class Bench:
    """Works in two rounds. Each does imports, replays and untimed runs together, then timed runs."""

    def __init__(
        self, groups: Collection[str], machine: Machine, traces: Path, launcher: Launcher, report: Report
    ) -> None:
        self._groups = groups
        self._machine = machine
        self._traces = traces
        self._launcher = launcher
        self._report = report
        self._plain: dict[str, Outcome | None] = {}
        self._timed: list[Timed] = []
        self._untimed: list[Untimed] = []
        self._forecasters: list[tuple[Row, Judge, Forecaster]] = []

    def measure(self, rows: Sequence[Row]) -> None:
        for row in sorted(rows, key=lambda row: row.late):
            self._start_plain(row.job)
            if not row.late:
                self._start_row(row)
        self._run_round()
        for row in rows:
            if row.late and self._plain[row.job]:
                self._start_row(row)
        self._run_round()

    def _run_round(self) -> None:
        for row, judge, forecaster in self._forecasters:
            try:
                judge.forecast = forecaster.wait()
            except Failure as failure:
                self._report.failure(row.job, f"{judge.subject}, replay", failure)
        run_alone(self._timed, self._machine.free_bytes, self._untimed)
        self._timed, self._untimed, self._forecasters = [], [], []

    def _start_plain(self, name: str) -> None:
        def keep(outcome: Outcome) -> None:
            if self._report.all_ran(name, "plain", outcome):
                self._plain[name] = outcome

        if name not in self._plain:
            self._plain[name] = None
            job = ALL_JOBS[name]
            run = self._launcher.job(job, "plain", arguments(STEPS["long"]))
            self._time(run, job.built_mib, job.default_mib, keep)

    def _start_row(self, row: Row) -> None:
        job, mib, link = ALL_JOBS[row.job], self._budget_mib(row), self._machine.link_gb_s
        built_mib = min(job.built_mib, mib)
        judge = Judge(row, mib * MIB, link, self._report)

        def start(suffix: str, length: str, *flags: str) -> Run:
            vramp = ["--vram", str(mib * MIB), *flags]
            return self._launcher.job(job, judge.subject + suffix, arguments(STEPS[length]), vramp=vramp)

        def keep_short(outcome: Outcome) -> None:
            self._report.outcome(outcome)
            judge.short = outcome

        def judge_long(outcome: Outcome) -> None:
            if plain := self._plain[row.job]:
                judge.judge(outcome, plain)

        self._forecasters.append(
            (row, judge, Forecaster(self._launcher, self._traces, row.job, mib * MIB, self._machine))
        )
        if row.max_fetch or "bytes" in self._groups:
            self._untimed.append(Untimed(start(", short", "short"), mib, keep_short))
        self._time(start("", "long"), built_mib, mib, judge_long)
        for rival in row.rivals:
            if rival.group in self._groups:
                then = functools.partial(judge.judge_rival, rival)
                if rival.name == LRU:
                    self._time(start(", lru", "long", "--policy", LRU), built_mib, mib, then)
                else:
                    self._start_peer(rival, then)

    def _start_peer(self, rival: Rival, then: Callable[[Outcome], None]) -> None:
        job = PEERS[rival.name]
        run = self._launcher.job(job, "peer", arguments(rival.steps, rival.warmup))
        if rival.slow:
            self._time(run, job.default_mib, job.default_mib, then, rival.warmup)
        else:
            self._time(run, job.built_mib, job.default_mib, then)

    def _budget_mib(self, row: Row) -> int:
        if row.gib is not None:
            return row.gib * GIB // MIB
        plain = self._plain[row.job]
        assert plain
        return int(plain.result["peak_live_mib"]) // 2

    def _time(
        self, run: Run, built_mib: int, peak_mib: int, then: Callable[[Outcome], None], head_start: int = 0
    ) -> None:
        def measure() -> None:
            outcome = run.finish()
            self._report.outcome(outcome)
            then(outcome)

        self._timed.append(Timed([run], room_for(built_mib), room_for(peak_mib), measure, head_start))
