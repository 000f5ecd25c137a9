"""Checks the disk tier on a real GPU, and exits with status 1 if any target is missed."""

import argparse
import os
import signal
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import GIB, MIB
from harness.catalog import JOBS, arguments
from harness.drive import SHAPES, Drive
from harness.launcher import Launcher
from harness.options import add_names, common_parser, positive
from harness.report import Outcome, Report
from harness.run import Run, finish_together
from harness.script import run_script
from harness.usage import Footprint, program_of, space_held, traffic

ROWS = ("decode", "train", "kill")
MOST_SLOWDOWN = 1.4
MEMORY_ALLOWANCE = 512 * MIB
DECODE_WEIGHT_BYTES = 2 * (32 * 4096 * (2 * 4096 + 2 * 1024 + 3 * 11264 + 2) + (2 * 32000 + 1) * 4096)
"""Two bytes for each weight of 32 layers, two embeddings and the last norm."""


@dataclass(frozen=True)
class Tiers:
    vram: int
    host: int

    def flags(self, folder: Path) -> list[str]:
        folder.mkdir()
        return ["--vram", f"{self.vram // GIB}GiB", "--host", f"{self.host // GIB}GiB", "--disk", str(folder)]


DECODE_TIERS = Tiers(4 * GIB, 4 * GIB)
TRAIN_TIERS = Tiers(2 * GIB, 1 * GIB)


def mib(size: float) -> str:
    return f"{size / MIB:.0f} MiB"


class Rows:
    """Starts the imports of every chosen row at once. Each row has a method, and a folder of its own."""

    def __init__(self, args: argparse.Namespace, launcher: Launcher, report: Report, folder: Path) -> None:
        self._args, self._report, self._folder = args, report, folder
        self._plain: dict[str, Run] = {}
        self._paged: dict[str, Run] = {}
        for row in args.only:
            job, tiers, steps = JOBS["vision"], TRAIN_TIERS, arguments(2, warmup=1)
            if row == "decode":
                job, tiers, steps = JOBS["decode"], DECODE_TIERS, arguments(args.steps, args.warmup)
            steps.append("--verify")
            self._paged[row] = launcher.job(job, f"disk ({row})", steps, vramp=tiers.flags(folder / row))
            if row != "kill":
                self._plain[row] = launcher.job(job, "plain", steps)
        for run in (*self._plain.values(), *self._paged.values()):
            run.wait_until_ready()

    def decode(self) -> None:
        with Footprint(self._plain["decode"].pid) as plain_memory:
            plain = self._plain["decode"].finish()
        self._report.outcome(plain)
        run = self._paged["decode"]
        with Drive(self._folder, self._args.probe_gib * GIB) as drive:
            self._note("direct write rate", f"{drive.write_rate() / 1e9:.2f} GB/s")
            before = self._read_rate(drive, "before")
            pid = run.pid if run.failed else program_of(run.pid)
            with Footprint(pid) as memory:
                steps = self._step_through(run, pid)
            paged = run.finish()
            self._report.outcome(paged)
            after = self._read_rate(drive, "after")
        if self._judge_results("decode", plain, paged, DECODE_TIERS):
            self._judge_steps(paged, steps, (before + after) / 2)
            self._judge_memory(plain_memory, memory)

    def train(self) -> None:
        plain, paged = finish_together([self._plain["train"], self._paged["train"]])
        self._report.outcome(plain)
        self._report.outcome(paged)
        self._judge_results("train", plain, paged, TRAIN_TIERS)

    def kill(self) -> None:
        run, folder = self._paged["kill"], self._folder / "kill"
        run.advance(1)
        run.wait_until_paused()
        if run.failed:
            self._report.outcome(outcome := run.finish())
            self._report.all_ran("kill", "vision", outcome)
            return
        pid = program_of(run.pid)
        held, written = space_held(pid, folder), traffic(pid)[1]
        # The launcher goes first, so that it cannot tidy up.
        os.kill(run.pid, signal.SIGSTOP)
        os.kill(pid, signal.SIGKILL)
        run.cancel()
        left = os.listdir(folder)
        figure = f"{len(left)} left, after {mib(written)} written and with {mib(held)} held"
        self._report.verdict("kill", "vision", "no file outlives kill -9", figure, not left and written > 0)

    def _note(self, name: str, figure: str) -> None:
        self._report.note("decode", "decode", name, figure)

    def _read_rate(self, drive: Drive, when: str) -> float:
        rates = drive.read_rates()
        each = (
            f"{rate / 1e9:.2f} at {n} x {mib(size)}" for rate, (n, size) in zip(rates, SHAPES, strict=True)
        )
        self._note(f"direct read rate {when}", f"GB/s: {', '.join(each)}")
        return max(rates)

    def _step_through(self, run: Run, pid: int) -> list[tuple[int, int]]:
        """The bytes read and written while the job is built, and then in each step."""
        moved, before = [], traffic(pid)
        for step in range(1 + self._args.warmup + self._args.steps):
            run.advance(min(step, 1))
            run.wait_until_paused()
            if run.failed:
                break
            now = traffic(pid)
            moved.append((now[0] - before[0], now[1] - before[1]))
            before = now
            self._note(
                f"step {step}" if step else "build", "{} read, {} written".format(*map(mib, moved[-1]))
            )
        return moved

    def _judge_results(self, row: str, plain: Outcome, paged: Outcome, tiers: Tiers) -> bool:
        """Says whether both runs ended well."""
        job = "decode" if row == "decode" else "vision"
        if not self._report.all_ran(row, job, plain, paged):
            return False
        stats, left = paged.stats, os.listdir(self._folder / row)
        digests = [outcome.result["digest"] for outcome in (plain, paged)]
        read, written = stats["disk_read_bytes"], stats["disk_written_bytes"]
        held, host = stats["peak_held_bytes"], stats["peak_host_bytes"]
        for target, figure, met in (
            ("the plain digest", " and ".join(d[:12] for d in digests), digests[0] == digests[1]),
            ("uses the disk", f"{mib(read)} read, {mib(written)} written", read > 0 and written > 0),
            (
                "keeps to both budgets",
                f"{mib(held)} and {mib(host)}",
                held <= tiers.vram and host <= tiers.host,
            ),
            ("leaves no file", f"{len(left)} left", not left),
        ):
            self._report.verdict(row, job, target, figure, met)
        return True

    def _judge_steps(self, paged: Outcome, moved: list[tuple[int, int]], rate: float) -> None:
        seconds, steady = paged.result["step_seconds"], moved[-self._args.steps :]
        self._note("seconds of each step", " ".join(f"{step:.2f}" for step in seconds))
        overflow = DECODE_WEIGHT_BYTES - DECODE_TIERS.vram - DECODE_TIERS.host
        mean, least = statistics.fmean(seconds[-self._args.steps :]), overflow / rate
        target = f"a step takes at most {MOST_SLOWDOWN} x the disk's time"
        figure = f"{mean / least:.2f} x: {mean:.2f} s against {least:.2f} s at {rate / 1e9:.2f} GB/s"
        self._report.verdict("decode", "decode", target, figure, mean <= MOST_SLOWDOWN * least)
        written, in_all = (sum(step[1] for step in steps) for steps in (steady, moved))
        # A system that counts no writes at all would prove nothing.
        figure = f"{written} bytes, of {mib(in_all)} in all"
        self._report.verdict("decode", "decode", "steady steps write nothing", figure, written == 0 < in_all)

    def _judge_memory(self, plain: Footprint, paged: Footprint) -> None:
        for target, own, used in (
            ("resident memory", plain.resident, paged.resident),
            ("system memory with page cache", max(plain.resident, plain.taken), paged.taken + paged.cached),
        ):
            most = DECODE_TIERS.host + own + MEMORY_ALLOWANCE
            figure = f"{mib(used)} of {mib(most)}; plain {mib(own)}"
            self._report.verdict("decode", "decode", f"{target} within bounds", figure, 0 < used <= most)
        self._note("growth of the page cache", mib(paged.cached))


def measure(args: argparse.Namespace, launcher: Launcher, report: Report) -> None:
    with tempfile.TemporaryDirectory(prefix="vramp-disk-", dir=args.dir) as folder:
        rows = Rows(args, launcher, report, Path(folder).resolve())
        for row, check in zip(ROWS, (rows.decode, rows.train, rows.kill), strict=True):
            if row in args.only:
                check()


def main() -> int:
    parser = common_parser(__doc__, "disk.json")
    add_names(parser, "--only", ROWS)
    add = parser.add_argument
    add("--dir", type=Path, required=True, help="a folder on the disk, with 20 GB free")
    add("--warmup", type=positive, default=4, metavar="N", help="steps of decode until it is steady (4)")
    add("--steps", type=positive, default=4, metavar="N", help="steady steps of decode (4)")
    add("--probe-gib", type=positive, default=3, metavar="N", help="the file that measures the disk (3)")
    args = parser.parse_args()
    if not (args.dir.is_dir() and os.access(args.dir, os.W_OK)):
        parser.error(f"--dir: {args.dir} is not a folder that can be written to")
    return run_script(measure, args, Report(args.out / "disk.json"), "the disk")


if __name__ == "__main__":
    sys.exit(main())
