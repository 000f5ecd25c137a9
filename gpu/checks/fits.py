"""A job that fits in VRAM loses neither memory nor time under vramp, and PyTorch's figures stay true."""

from harness import MIB
from harness.card import Untimed
from harness.catalog import Job
from harness.launcher import Launcher
from harness.report import Outcome, Report
from harness.run import Run

MAX_HELD_RATIO = 1.01
MAX_TIME_RATIO = 1.05
MAX_LIVE_ERROR = 0.01

# The third allocator is the default one, whose figures come from the timed runs.
ASYNC = "backend:cudaMallocAsync"
ALLOCATORS = ("expandable_segments:True", ASYNC)


class Fits:
    """The check of one job. Call `start_untimed`, `start_timed` and `measure` in that order."""

    def __init__(self, job: Job, rounds: int, launcher: Launcher, report: Report) -> None:
        self._job = job
        self._rounds = rounds
        self._launcher = launcher
        self._report = report
        self._peers: dict[str, Outcome] = {}
        self.timed: list[Run] = []
        """Plain and vramp runs in turn."""

    def start_untimed(self) -> list[Untimed]:
        return [self._start_peer(allocator) for allocator in ALLOCATORS]

    def _start_peer(self, allocator: str) -> Untimed:
        def record(outcome: Outcome) -> None:
            self._report.outcome(outcome)
            self._peers[allocator] = outcome

        env = {"PYTORCH_CUDA_ALLOC_CONF": allocator}
        run = self._launcher.job(self._job, allocator, self._job.timed_arguments, env=env)
        return Untimed(run, self._job.lean_mib, record)

    def start_timed(self) -> None:
        job = self._job
        for _ in range(self._rounds):
            self.timed.append(self._launcher.job(job, "timed, plain", job.timed_arguments))
            self.timed.append(self._launcher.job(job, "timed, vramp", job.timed_arguments, vramp=[]))

    def measure(self) -> None:
        """Needs the GPU and the CPU to itself."""
        outcomes = []
        for run in self.timed:
            outcomes.append(run.finish())
            self._report.outcome(outcomes[-1])
        plain, vramp = outcomes[0::2], outcomes[1::2]
        if self._report.all_ran("fits", self._job.name, *outcomes):
            self._judge_time(plain, vramp)
            if self._report.all_ran("fits", self._job.name, *self._peers.values()):
                self._judge_held([*plain, *self._peers.values()], vramp)
                self._judge_live(vramp)

    def _verdict(self, target: str, figure: str, met: bool) -> None:
        self._report.verdict("fits", self._job.name, target, figure, met)

    def _judge_time(self, plain: list[Outcome], vramp: list[Outcome]) -> None:
        ours, theirs = (min(run.result["s_per_step"] for run in runs) for runs in (vramp, plain))
        figure = f"{ours / theirs:.3f} x ({ours} / {theirs} s a step)"
        self._verdict(f"time <= {MAX_TIME_RATIO} x plain", figure, ours <= MAX_TIME_RATIO * theirs)

    def _judge_held(self, peers: list[Outcome], vramp: list[Outcome]) -> None:
        ours = max(run.stats["peak_held_bytes"] for run in vramp) / MIB
        best = min(run.result["peak_held_mib"] for run in peers)
        figure = f"{ours / best:.4f} x ({ours:.0f} / {best} MiB held)"
        self._verdict(f"held <= {MAX_HELD_RATIO} x best allocator", figure, ours <= MAX_HELD_RATIO * best)

    def _judge_live(self, vramp: list[Outcome]) -> None:
        true = self._peers[ASYNC].result["peak_live_mib"]
        # A job leaves the figure out if PyTorch cannot give it.
        seen = max((run.result.get("peak_live_mib", 0) for run in vramp), key=lambda mib: abs(mib - true))
        error = seen / true - 1
        figure = f"{error:+.2%} ({seen} / {true} MiB live)"
        self._verdict(f"PyTorch's live within {MAX_LIVE_ERROR:.0%}", figure, abs(error) <= MAX_LIVE_ERROR)
