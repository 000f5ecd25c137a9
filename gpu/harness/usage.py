"""What Linux says that a process takes of memory and of the disk."""

import contextlib
import threading
from pathlib import Path

from .child import Failure

SAMPLE_SECONDS = 0.05


def figures(file: str) -> dict[str, int]:
    """The `name: number` lines of a file in /proc, with sizes in bytes. A file that is gone has none."""
    try:
        rows = [line.split() for line in Path("/proc", file).read_text().splitlines()]
    except OSError:
        return {}
    numeric = (row for row in rows if len(row) > 1 and row[1].isdecimal())
    return {row[0].rstrip(":"): int(row[1]) * (1024 if row[-1] == "kB" else 1) for row in numeric}


def program_of(launcher: int) -> int:
    """The process that `vramp run` started."""
    for entry in Path("/proc").glob("[0-9]*"):
        if figures(f"{entry.name}/status").get("PPid") == launcher:
            return int(entry.name)
    raise Failure("vramp run has no child")


def traffic(pid: int) -> tuple[int, int]:
    """The bytes that a process has read from disks and written to them so far."""
    counts = figures(f"{pid}/io")
    return counts.get("read_bytes", 0), counts.get("write_bytes", 0)


def space_held(pid: int, folder: Path) -> int:
    """The disk space of the files in a folder that a process has open, named or not."""
    files = {}
    for link in Path(f"/proc/{pid}/fd").glob("*"):
        with contextlib.suppress(OSError):
            if link.readlink().is_relative_to(folder):
                files[link.stat().st_ino] = link.stat().st_blocks * 512
    return sum(files.values())


class Footprint:
    """A process's peak memory during a `with` statement, in which nothing else may work."""

    def __init__(self, pid: int) -> None:
        self.resident = 0
        """By its own high-water mark, which may leave out what the driver pins."""
        self.taken = 0
        """What it had at the start, and the drop in the system's available memory."""
        self.cached = 0
        """The growth of the page cache, which counts as available."""
        self._pid = pid
        self._start = figures("meminfo") | figures(f"{pid}/status")
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> "Footprint":
        self._sample()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        self._sample()

    def _watch(self) -> None:
        while not self._done.wait(SAMPLE_SECONDS):
            self._sample()

    def _sample(self) -> None:
        start, now = self._start, figures("meminfo")
        self.resident = max(self.resident, figures(f"{self._pid}/status").get("VmHWM", 0))
        self.taken = max(self.taken, start.get("VmRSS", 0) + start["MemAvailable"] - now["MemAvailable"])
        self.cached = max(self.cached, now["Cached"] - now["Shmem"] - start["Cached"] + start["Shmem"])
