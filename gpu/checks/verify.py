"""At half its memory, with the rest of the card taken, a job gives the plain run's digest. Two
controls show that this can fail: a plain run dies there, and one damaged page changes the digest."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from harness import MIB
from harness.card import CONTEXT_BYTES, Hog, Untimed
from harness.catalog import Job
from harness.launcher import Launcher
from harness.report import Outcome, Report
from harness.run import Run

ARGUMENTS = ("--verify", "--warmup", "1", "--steps", "2")

CONTROL_JOB = "decode"
"""It reads nearly all of its memory in each step, and runs out of memory early."""


@dataclass
class Case:
    """A job whose plain run has ended well."""

    job: Job
    digest: str
    live: int
    budget: int
    paged: Run
    free: int = 0
    """What the hog left for the paged run."""
    matched: bool = False


class Verify:
    """Call `start_untimed`, run what it returns, and then call `measure`.

    `corrupt_pages` are tried in order until one changes the digest: damage to a page that the job
    overwrites before reading it, or that has no bearing on its result, rightly changes nothing.
    """

    def __init__(
        self, jobs: Sequence[Job], corrupt_pages: Sequence[int], launcher: Launcher, report: Report
    ) -> None:
        self._jobs = jobs
        self._corrupt_pages = corrupt_pages
        self._launcher = launcher
        self._report = report
        self._cases: dict[str, Case] = {}
        self._control = next((job for job in jobs if job.name == CONTROL_JOB), jobs[0])
        self._starved: Run | None = None
        self._corrupted: dict[int, Run] = {}

    def start_untimed(self) -> list[Untimed]:
        untimed = []
        for job in self._jobs:
            then = functools.partial(self._start_paged, job)
            if earlier := self._report.earlier(f"{job.name}, plain digest"):
                then(earlier)
            else:
                run = self._launcher.job(job, "plain digest", ARGUMENTS)
                untimed.append(Untimed(run, job.default_mib, then))
        return untimed

    def _start_paged(self, job: Job, plain: Outcome) -> None:
        self._report.outcome(plain)
        if not self._report.all_ran("verify", job.name, plain):
            return
        live = plain.result["peak_live_mib"] * MIB
        budget = live // 2
        start = functools.partial(self._launcher.job, job, arguments=ARGUMENTS)
        flags = ["--vram", str(budget)]
        paged = start("half its memory", vramp=flags)
        self._cases[job.name] = Case(job, plain.result["digest"], live, budget, paged)
        if job is self._control:
            self._starved = start("plain, under the hog")
            for page in self._corrupt_pages:
                env = {"VRAMP_TEST_CORRUPT": str(page)}
                self._corrupted[page] = start(f"fetch {page} damaged", vramp=flags, env=env)

    def measure(self, hog: Hog) -> None:
        """Needs the GPU to itself."""
        self._run_paged(hog)
        if control := self._cases.get(self._control.name):
            hog.leave(control.budget + CONTEXT_BYTES)
            self._run_starved(control)
            if self._corrupted:
                self._run_corrupted(control)

    def cancel(self) -> None:
        """Ends the runs that an unfinished `measure` has left."""
        for run in [*(case.paged for case in self._cases.values()), self._starved, *self._corrupted.values()]:
            if run:
                run.cancel()

    def _run_paged(self, hog: Hog) -> None:
        # One job hashes its results while the next computes. It keeps its memory until that one
        # has computed too, since ending sooner would give the next more than the hog left.
        hashing: Case | None = None
        for case in (self._cases[job.name] for job in self._jobs if job.name in self._cases):
            case.free = hog.leave(case.budget + CONTEXT_BYTES)
            case.paged.wait_until_hashing()
            if hashing:
                self._judge_paged(hashing)
            hashing = case
            if case.paged.failed:
                self._judge_paged(case)
                hashing = None
        if hashing:
            self._judge_paged(hashing)

    def _judge_paged(self, case: Case) -> None:
        outcome = case.paged.finish()
        self._report.outcome(outcome)
        if not self._report.all_ran("verify", case.job.name, outcome):
            return
        verdict = functools.partial(self._report.verdict, "verify", case.job.name)
        digest = outcome.result["digest"]
        held, fetched = outcome.stats["peak_held_bytes"], outcome.stats["bytes_in"]
        case.matched = digest == case.digest
        verdict("same digest", f"{digest:.12} / {case.digest:.12}", case.matched)
        figure = (
            f"{held // MIB} / {case.budget // MIB} / {case.free // MIB} / {case.live // MIB} MiB, "
            f"{fetched // MIB} MiB in"
        )
        squeezed = held <= case.budget < case.free < case.live
        verdict("held <= budget < free < live; in > 0", figure, squeezed and fetched > 0)

    def _run_starved(self, case: Case) -> None:
        assert self._starved
        outcome = self._starved.finish()
        starved = outcome.error is not None and "out of memory" in outcome.stderr_tail.lower()
        self._report.outcome(outcome, failure_wanted=starved)
        figure = "out of memory" if starved else outcome.error or "it finished"
        self._report.verdict("verify", case.job.name, "plain run dies under the hog", figure, starved)

    def _run_corrupted(self, case: Case) -> None:
        changed = False
        notes = [] if case.matched else ["not tried: the undamaged run must match first"]
        for page, run in self._corrupted.items():
            if changed or not case.matched:
                run.cancel()
                continue
            outcome = run.finish()
            self._report.outcome(outcome)
            changed = outcome.error is None and outcome.result["digest"] != case.digest
            notes.append(f"fetch {page}: {outcome.error or ('differs' if changed else 'same')}")
        self._report.verdict("corrupt", case.job.name, "another digest", "; ".join(notes), changed)
