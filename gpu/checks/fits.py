"""A job that fits in VRAM loses neither memory nor time under vramp, and PyTorch's figures stay true."""

import functools
from collections.abc import Collection

from harness import MIB, duel
from harness.card import Timed, Untimed, room_for
from harness.catalog import Job
from harness.launcher import Launcher
from harness.report import Outcome, Report
from harness.run import Run

MAX_HELD_RATIO = 1.01
MAX_LIVE_ERROR = 0.02
"""PyTorch's own allocator counts blocks, which are up to some MiB larger than their tensors."""

PLAIN = "timed, plain"
VRAMP = "timed, vramp"
EXPANDABLE = "expandable_segments:True"
ASYNC = "backend:cudaMallocAsync"
ALLOCATORS = (PLAIN, EXPANDABLE, ASYNC)


class Fits:
    """The checks of one job. Run what `start_untimed` returns, then what `start_timed` does, then `judge`.

    `checks` holds `time`, `held` or both. A run in the duel also gives its memory figures.
    """

    def __init__(
        self,
        job: Job,
        checks: Collection[str],
        launcher: Launcher,
        report: Report,
        free_bytes: int,
        *,
        with_async: bool = False,
    ) -> None:
        self._job = job
        self._checks = checks
        self._launcher = launcher
        self._report = report
        self.outcomes: dict[str, Outcome] = {}
        self._contenders = [PLAIN, VRAMP] if "time" in checks else []
        if self._contenders and with_async:
            if self._room_for([PLAIN, VRAMP, ASYNC]) <= free_bytes:
                self._contenders.append(ASYNC)
            else:
                report.note("time", job.name, "cudaMallocAsync / plain", "the card has no room for three")

    def start_untimed(self) -> list[Untimed]:
        untimed = []
        for kind in (*ALLOCATORS, VRAMP) if "held" in self._checks else ():
            if kind in self._contenders:
                continue
            if kind != VRAMP and (earlier := self._report.earlier(f"{self._job.name}, {kind}")):
                self._keep(kind, earlier)
            else:
                untimed.append(
                    Untimed(self._start(kind), self._mib(kind), functools.partial(self._keep, kind))
                )
        return untimed

    def start_timed(self) -> list[Timed]:
        runs = [self._start(kind) for kind in self._contenders]
        if not runs:
            return []
        built = len(runs) * room_for(self._job.built_mib)
        return [Timed(runs, built, self._room_for(self._contenders), lambda: self._fight(runs))]

    def judge(self) -> None:
        """Judges the memory figures, once all runs have ended."""
        if "held" in self._checks and self._report.all_ran("held", self._job.name, *self.outcomes.values()):
            self._judge_held()
            self._judge_live()

    def _start(self, kind: str) -> Run:
        env = {"PYTORCH_CUDA_ALLOC_CONF": kind} if kind in (EXPANDABLE, ASYNC) else None
        # The default budget is what is free at the start, when other runs may hold much of the card.
        flags = ["--vram", "100%"] if kind == VRAMP else None
        return self._launcher.job(self._job, kind, self._job.timed_arguments, vramp=flags, env=env)

    def _mib(self, kind: str) -> int:
        return self._job.default_mib if kind == PLAIN else self._job.lean_mib

    def _room_for(self, kinds: list[str]) -> int:
        return sum(room_for(self._mib(kind)) for kind in kinds)

    def _keep(self, kind: str, outcome: Outcome) -> None:
        self._report.outcome(outcome)
        self.outcomes[kind] = outcome

    def _fight(self, runs: list[Run]) -> None:
        job, outcomes = self._job, self.outcomes
        for kind, outcome in zip(self._contenders, duel.fight(job, runs), strict=True):
            self._keep(kind, outcome)
        if not self._report.all_ran("time", job.name, *(outcomes[kind] for kind in self._contenders)):
            return
        ratio, figure = duel.compare(job, outcomes[VRAMP], outcomes[PLAIN])
        limit = 1.05 if job.launch_bound else 1.03
        self._report.verdict("time", job.name, f"fits: <= {limit} x plain", figure, ratio <= limit)
        if ASYNC in self._contenders:
            for name, ours, theirs in (
                ("cudaMallocAsync / plain", ASYNC, PLAIN),
                ("vramp / cudaMallocAsync", VRAMP, ASYNC),
            ):
                self._report.note(
                    "time", job.name, name, duel.compare(job, outcomes[ours], outcomes[theirs])[1]
                )

    def _judge_held(self) -> None:
        vramp = self.outcomes[VRAMP]
        raw, live = (vramp.stats[name] / MIB for name in ("peak_held_bytes", "peak_live_bytes"))
        # vramp also serves what libraries such as cuBLAS allocate. PyTorch's figures leave that out.
        ours = raw - max(0, live - vramp.result.get("peak_held_mib", live))
        best = min(self.outcomes[kind].result["peak_held_mib"] for kind in ALLOCATORS)
        figure = f"{ours / best:.4f} x ({ours:.0f} / {best} MiB); with libraries {raw / best:.4f} x"
        target = f"<= {MAX_HELD_RATIO} x best allocator"
        self._report.verdict("held", self._job.name, target, figure, ours <= MAX_HELD_RATIO * best)

    def _judge_live(self) -> None:
        true = self.outcomes[ASYNC].result["peak_live_mib"]
        # A job leaves the figure out if PyTorch cannot give it.
        seen = self.outcomes[VRAMP].result.get("peak_live_mib", 0)
        error = seen / true - 1
        target, figure = f"PyTorch's live within {MAX_LIVE_ERROR:.0%}", f"{error:+.2%} ({seen} / {true} MiB)"
        self._report.verdict("held", self._job.name, target, figure, abs(error) <= MAX_LIVE_ERROR)
