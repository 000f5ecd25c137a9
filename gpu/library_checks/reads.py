"""Times reads of one file into one PyTorch tensor, by vramp and by KvikIO, and the disk's own rate."""

import mmap
import os
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
import vramp

from harness import GIB, MIB
from harness.usage import traffic

from . import talk, weights
from .device import DEVICE, synchronize

try:
    import kvikio
    import kvikio.defaults
except ImportError as error:
    kvikio, WHY_NOT = None, str(error)

ROUNDS = 3
THREADS = (4, 8, 16, 32)
COLD_BYTES = 2 * GIB
DISK_THREADS, DISK_REQUEST = 32, 8 * MIB
WARM_UP_BYTES = 256 * MIB


class Contest:
    """Collects rates in GB/s. The read before each timed one pays for threads and pinned memory."""

    def __init__(self, path: Path, *, is_cold: bool) -> None:
        self._path, self._is_cold = path, is_cold
        size = min(path.stat().st_size, COLD_BYTES) // MIB * MIB if is_cold else path.stat().st_size
        self._target = torch.empty(size, dtype=torch.uint8, device=DEVICE)
        with path.open("rb") as file:
            self._data_start = 8 + int.from_bytes(file.read(8), "little")
        self.rates: defaultdict[str, list[float]] = defaultdict(list)

    def median(self, name: str) -> float:
        return statistics.median(self.rates[name])

    def best_kvikio(self) -> str:
        return max((name for name in self.rates if name.startswith("KvikIO")), key=self.median)

    def by_vramp(self) -> None:
        with vramp.File(self._path) as file:
            self._read("vramp", file.read)

    def by_kvikio(self, name: str, threads: int) -> None:
        kvikio.defaults.set("num_threads", threads)
        with kvikio.CuFile(self._path) as file:
            self._read(name, lambda target: file.pread(target if DEVICE == "cuda" else target.numpy()).get())

    def by_direct_io(self) -> None:
        buffers = [
            mmap.mmap(-1, DISK_REQUEST, mmap.MAP_PRIVATE | mmap.MAP_POPULATE) for _ in range(DISK_THREADS)
        ]
        offsets = iter(range(0, len(self._target), DISK_REQUEST))
        file = os.open(self._path, os.O_RDONLY | os.O_DIRECT)

        def work(buffer: mmap.mmap) -> None:
            for offset in offsets:
                os.preadv(file, [buffer], offset)

        with ThreadPoolExecutor(DISK_THREADS) as pool:
            self._time("disk", lambda: list(pool.map(work, buffers)))
        os.close(file)

    def _read(self, name: str, read: Callable[[torch.Tensor], object]) -> None:
        read(self._target[:WARM_UP_BYTES])
        self._target.zero_()
        self._time(name, lambda: read(self._target))
        assert weights.holds(self._target[self._data_start :], 0), f"{name} gave wrong bytes"

    def _time(self, name: str, action: Callable[[], object]) -> None:
        if self._is_cold:
            with self._path.open("rb") as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        synchronize()
        before, start = traffic(os.getpid())[0], time.perf_counter()
        action()
        synchronize()
        self.rates[name].append(len(self._target) / (time.perf_counter() - start) / 1e9)
        share = (traffic(os.getpid())[0] - before) / len(self._target)
        if abs(share - self._is_cold) > 0.1:
            talk.verdict(f"{name} is as cold or cached as meant", f"{share:.0%} came from the disk", None)

    def judge(self, rival: str, least: float) -> None:
        ratio = self.median("vramp") / self.median(rival)
        figure = f"{ratio:.2f} x ({self.median('vramp'):.2f} / {self.median(rival):.2f} GB/s)"
        talk.verdict(f"{least} x {rival}", figure, ratio >= least)


def race(path: Path, *, is_cold: bool, default_threads: int) -> None:
    contest = Contest(path, is_cold=is_cold)
    rivals = {f"KvikIO, {threads} threads": threads for threads in THREADS if threads != default_threads}
    default = f"KvikIO's default of {default_threads} threads"
    rivals = {default: default_threads, **rivals} if kvikio else {}

    def reads_are_right() -> None:
        for index in range(ROUNDS):
            contest.by_vramp()
            if is_cold:
                contest.by_direct_io()
            # Cold reads are slow, so only the first round tries every count.
            names = {default, contest.best_kvikio()} if rivals and is_cold and index else set(rivals)
            for name in [name for name in rivals if name in names]:
                try:
                    contest.by_kvikio(name, rivals[name])
                except (RuntimeError, OSError, TypeError) as error:
                    talk.verdict(f"{name} works", f"{error!s:.200}", False)
                    rivals.clear()
                    break

    talk.check(reads_are_right)
    for name, rates in contest.rates.items():
        talk.verdict(name, f"{', '.join(f'{rate:.2f}' for rate in rates)} GB/s", None)
    if "disk" in contest.rates:
        contest.judge("disk", 0.9)
    if default in contest.rates:
        for rival in dict.fromkeys((default, contest.best_kvikio())):
            contest.judge(rival, 1.5 if is_cold else 1)
    elif not kvikio:
        talk.verdict("KvikIO can be imported", WHY_NOT, False)


def main() -> None:
    default_threads = kvikio.defaults.get("num_threads") if kvikio else 0
    torch.ones(1, device=DEVICE).item()
    for step in talk.steps():
        race(Path(sys.argv[2]), is_cold=step == "cold", default_threads=default_threads)
        talk.done()


if __name__ == "__main__":
    main()
