"""Puts a row's figures beside its targets."""

import functools
import statistics

from harness import GIB, MIB
from harness.catalog import WARMUP
from harness.forecast import Forecast
from harness.report import Outcome, Report
from harness.traces import STEPS, per_step

from .rows import ASSUMED_LINK_GB_S, MAX_PREDICTION_ERROR, MAX_UNSTEADY_STEPS, Rival, Row, scaled

STEADY_TOLERANCE = 1.1


def unsteady_steps(seconds: list[float]) -> int:
    """The steps before the first two in a row that are at most 10% slower than the final ones."""
    limit = STEADY_TOLERANCE * statistics.median(seconds[-3:])
    steady = (first for first in range(len(seconds) - 1) if max(seconds[first : first + 2]) <= limit)
    return next(steady, len(seconds))


def later_seconds(outcome: Outcome) -> float:
    """The mean of the steps that a short run lacks, which are those that bytes and forecasts cover."""
    return statistics.fmean(outcome.result["step_seconds"][WARMUP + STEPS["short"] :])


class Judge:
    """Gathers one row's evidence. `short` and `forecast` must come before `judge`, if they come."""

    def __init__(self, row: Row, budget: int, link_gb_s: float, report: Report) -> None:
        self.short: Outcome | None = None
        self.forecast: Forecast | None = None
        self.subject = f"{budget / GIB:.3g} GiB"
        self._row = row
        self._link_gb_s = link_gb_s
        self._report = report
        self._verdict = functools.partial(report.verdict, row.job, self.subject)
        self._ours: Outcome | None = None

    def judge(self, ours: Outcome, plain: Outcome) -> None:
        if not self._ran(ours):
            return
        self._ours = ours
        self._judge_time(ours.result["s_per_step"], plain.result["s_per_step"])
        steps = ours.result["step_seconds"]
        if self._row.steps_alike:
            count = unsteady_steps(steps)
            figure = f"{count} ({' '.join(f'{step:.2f}' for step in steps)} s)"
            self._verdict(f"steady after <= {MAX_UNSTEADY_STEPS} steps", figure, count <= MAX_UNSTEADY_STEPS)
        seconds = later_seconds(ours)
        if self.short and self._ran(self.short):
            moved = (per_step(ours.stats, self.short.stats, name) for name in ("bytes_in", "bytes_out"))
            self._judge_bytes(seconds, *moved)
        if self.forecast:
            self._judge_forecast(self.forecast, seconds)

    def judge_rival(self, rival: Rival, outcome: Outcome) -> None:
        if not self._ran(outcome) or self._ours is None:
            return
        ours, theirs = self._ours.result["s_per_step"], outcome.result["s_per_step"]
        figure = f"{theirs / ours:.2f} x ({theirs} / {ours} s a step)"
        if not outcome.stats:
            live, held = (outcome.result[name] * MIB / GIB for name in ("peak_live_mib", "peak_held_mib"))
            figure += f", with {live:.1f} GiB live and {held:.1f} held"
        if theirs < ours:
            figure += f"; {rival.name} wins"
        if rival.min_speedup is None:
            self._verdict(f"speed over {rival.name}", figure, None)
        else:
            target = f"speed > {rival.min_speedup} x {rival.name}"
            self._verdict(target, figure, theirs > rival.min_speedup * ours)

    def _ran(self, outcome: Outcome) -> bool:
        return self._report.all_ran(self._row.job, self.subject, outcome)

    def _judge_time(self, ours: float, plain: float) -> None:
        figure = f"{ours / plain:.2f} x ({ours} / {plain} s a step)"
        if self._row.max_time is None:
            self._verdict("time over plain", figure, None)
            return
        limit = scaled(self._row.max_time, self._link_gb_s)
        target = f"time <= {limit:.3g} x plain"
        if self._link_gb_s < ASSUMED_LINK_GB_S:
            target += f" ({self._row.max_time} at {ASSUMED_LINK_GB_S} GB/s)"
        self._verdict(target, figure, ours <= limit * plain)

    def _judge_forecast(self, forecast: Forecast, seconds: float) -> None:
        error = forecast.seconds / seconds - 1
        figure = f"{error:+.1%} ({forecast.seconds:.4f} / {seconds:.4f} s a step)"
        self._verdict(f"replay within {MAX_PREDICTION_ERROR:.0%}", figure, abs(error) <= MAX_PREDICTION_ERROR)

    def _judge_bytes(self, seconds: float, fetched: float, written: float) -> None:
        if self.forecast:
            least, limit = self.forecast.optimal_bytes_in, self._row.max_fetch
            ratio = f"{fetched / least:.2f} x " if least > 0 else ""
            expected = self.forecast.bytes_in / GIB
            figure = f"{ratio}({fetched / GIB:.2f} / {least / GIB:.2f} GiB a step; replay {expected:.2f})"
            if limit is None:
                self._verdict("fetches over optimum", figure, None)
            else:
                self._verdict(f"fetches <= {limit} x optimum", figure, fetched <= limit * least)
        use = (fetched + written) / seconds / (self._link_gb_s * 1e9)
        self._verdict(
            "link use", f"{use:.0%} ({fetched / GIB:.2f} GiB in, {written / GIB:.2f} out a step)", None
        )
