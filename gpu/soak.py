"""Uses all of vramp at once in a few MPI ranks, and checks that results stay right and that nothing grows."""

import argparse
import contextlib
import os
import sys
import tempfile
import time
from pathlib import Path

from checks import level
from harness import FOLDER, MIB
from harness.child import Child, Failure
from harness.launcher import Launcher
from harness.options import common_parser, folder, positive
from harness.report import Report
from harness.script import run_script

SOURCES = FOLDER / "programs/soak"
MPIRUN = ("--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--mca", "pml", "ob1")
# The graph cache is too small for all the shapes, so that it evicts.
ENV = {"VRAMP_QUIET": "1", "VRAMP_GRAPH_CACHE": "256KiB", "OMPI_MCA_mpi_yield_when_idle": "1"}
ROUNDS_TO_USE_ALL = 60


class Soak:
    def __init__(self, args: argparse.Namespace, launcher: Launcher, report: Report) -> None:
        self._args, self._launcher, self._report = args, launcher, report
        self._files = [args.out / f"soak-{rank}.jsonl" for rank in range(args.ranks)]
        self._has_graphs = args.on != "cpu"
        self._card: list[int] = []

    def _build(self) -> tuple[Path, list[Path]]:
        """The program, and its kernel if it is for a GPU."""
        sdk, program, ptx = (self._launcher.scratch / name for name in ("sdk", "soak", "step.ptx"))
        self._launcher.vramp("sdk", "--prefix", str(sdk)).finish(30)
        flags = ["-O2", "-g", "-Wall", "-D_GNU_SOURCE", "-pthread", f"-I{sdk}/include", f"-L{sdk}/lib"]
        flags += ["-lvramp", "-ldl", f"-Wl,-rpath,{sdk}/lib", "-Wl,--allow-shlib-undefined"]
        mpi = self._launcher.child(["mpicc", "--showme:libdirs"]).output(30).split()
        flags += [f"-Wl,-rpath,{path}" for path in mpi]
        commands = [["mpicc", *sorted(SOURCES.glob("*.c")), *flags, "-o", program]]
        if self._args.on == "gpu":
            commands.append(["nvcc", "-ptx", SOURCES / "step.cu", "-o", ptx])
        for child in [
            self._launcher.child(list(map(str, command)), {"OMPI_CC": "cc"}) for command in commands
        ]:
            child.finish(90)
        return program, [ptx] if self._args.on == "gpu" else []

    def _start(self, work: Path) -> Child:
        args, (program, ptx) = self._args, self._build()
        (work / "spill").mkdir()
        for file in self._files:
            file.write_text("")
        env = ENV | {"VRAMP_BACKEND": "cpu" if args.on == "cpu" else "cuda"}
        if args.on == "standin":
            (work / "libcuda.so.1").symlink_to(args.standin.resolve())
            env["LD_LIBRARY_PATH"] = ":".join(filter(None, (str(work), os.environ.get("LD_LIBRARY_PATH"))))
        size = args.mib * MIB
        vramp = (args.vramp, "run", "--vram", size, "--host", size, "--disk", f"{work}/spill:{64 * size}")
        soak = (program, work, args.out / "soak", args.seconds, args.seed, args.cores / args.ranks)
        command = ("mpirun", *MPIRUN, "-n", args.ranks, *vramp, "--", *soak, int(args.leak), *ptx)
        return self._launcher.child(list(map(str, command)), env)

    def _sample_card(self) -> None:
        query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
        used = self._launcher.child(query).output(30).split()
        if not used or not all(map(str.isdecimal, used)):
            raise Failure(f"nvidia-smi does not give the card's memory: {used}")
        self._card.append(sum(map(int, used)) * MIB)

    def _watch(self, job: Child) -> None:
        """Ends the wait as soon as the run cannot pass."""
        patience = self._args.timeout + self._args.seconds / 100
        rounds, changed = 0, time.monotonic()
        while job.status is None:
            time.sleep(min(2, 0.1 + self._args.seconds / 100))
            samples = level.read(self._files[0])
            if samples and samples[-1]["round"] > rounds:
                rounds, changed = samples[-1]["round"], time.monotonic()
                if rounds >= ROUNDS_TO_USE_ALL and (unused := level.unused(samples[-1], self._has_graphs)):
                    raise Failure(f"after {rounds} rounds, these are still 0: {', '.join(unused)}")
                if self._args.on == "gpu":
                    self._sample_card()
            if time.monotonic() - changed > patience:
                raise Failure(f"no progress for {patience:.0f} s, after {rounds} rounds")
        job.finish(10)
        if "stand-in:" in job.errors:
            raise Failure("the driver was misused")

    def run(self) -> None:
        with tempfile.TemporaryDirectory(prefix="vramp-soak-", dir=self._args.dir) as work:
            job = self._start(Path(work).resolve())
            try:
                self._watch(job)
            except Failure as failure:
                # The cause comes before mpirun's long account of it.
                raise Failure(str(failure), job.errors[:1400]) from None
            finally:
                # Only mpirun can end its ranks.
                job.interrupt()
                with contextlib.suppress(Failure):
                    job.finish(10)
        print(job.errors[:2000], end="", file=sys.stderr)

    def judge(self) -> None:
        for rank, file in enumerate(self._files):
            level.judge(self._report, f"rank {rank}", level.read(file), self._has_graphs)
        if self._card:
            level.judge_card(self._report, self._card)


def measure(args: argparse.Namespace, launcher: Launcher, report: Report) -> None:
    soak = Soak(args, launcher, report)
    try:
        if not args.judge_only:
            soak.run()
        soak.judge()
    except OSError as error:
        raise Failure(str(error)) from None


def main() -> int:
    parser = common_parser(__doc__, "soak.json and the samples")
    parser.set_defaults(timeout=40)
    add = parser.add_argument
    add("--on", choices=("gpu", "cpu", "standin"), default="gpu", help="the back end or driver (%(default)s)")
    add(
        "--standin",
        type=Path,
        default="target/debug/libcuda_standin.so",
        metavar="FILE",
        help="(%(default)s)",
    )
    add("--seconds", type=positive, default=300, metavar="N", help="or 24 rounds if longer (%(default)s)")
    add("--ranks", type=positive, metavar="N", help="(3 on a GPU, else 2)")
    add("--mib", type=positive, metavar="N", help="each rank's VRAM and host memory (32 on a GPU, else 16)")
    add("--dir", type=folder, default="/var/tmp", help="a folder on a disk (%(default)s)")
    add("--seed", type=positive, default=1, metavar="N", help="(%(default)s)")
    add("--cores", type=float, default=0, metavar="X", help="pause so as to use no more, such as 0.2")
    add("--leak", action="store_true", help="leak on purpose, to see the checks fail")
    add("--judge-only", action="store_true", help="judge the samples that are in --out")
    args = parser.parse_args()
    args.ranks = args.ranks or (3 if args.on == "gpu" else 2)
    args.mib = args.mib or (32 if args.on == "gpu" else 16)
    return run_script(measure, args, Report(args.out / "soak.json"), "soak")


if __name__ == "__main__":
    sys.exit(main())
