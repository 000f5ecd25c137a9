"""A disk's own rates, with direct I/O and a deep queue."""

import mmap
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import MIB
from .child import Failure

SHAPES = ((16, 8 * MIB), (4, 16 * MIB), (32, 1 * MIB))
"""Threads, and the bytes of each request."""

Transfer = Callable[[int, Sequence[mmap.mmap], int], int]


class Drive:
    """A nameless file of random bytes in a folder. Use it in a `with` statement. Rates are bytes a second."""

    def __init__(self, folder: Path, size: int) -> None:
        self._size = size
        descriptor, name = tempfile.mkstemp(dir=folder)
        try:
            self._file = os.open(name, os.O_RDWR | os.O_DIRECT)
        except OSError as error:
            raise Failure(f"{folder} refuses direct I/O ({error.strerror}); choose another --dir") from None
        finally:
            os.close(descriptor)
            os.unlink(name)

    def __enter__(self) -> "Drive":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._file)

    def write_rate(self) -> float:
        """Fills the file, which must come before a read."""
        return self._rate(os.pwritev, *SHAPES[0])

    def read_rates(self) -> list[float]:
        """One for each of `SHAPES`."""
        return [self._rate(os.preadv, *shape) for shape in SHAPES]

    def _rate(self, transfer: Transfer, threads: int, request: int) -> float:
        # An anonymous mapping is aligned as direct I/O needs.
        buffers = [mmap.mmap(-1, request) for _ in range(threads)]
        for buffer in buffers:
            buffer.write(os.urandom(request))
        offsets = iter(range(0, self._size, request))

        def work(buffer: mmap.mmap) -> int:
            return sum(transfer(self._file, [buffer], offset) for offset in offsets)

        try:
            # Writes that extend a file take turns.
            os.posix_fallocate(self._file, 0, self._size)
            with ThreadPoolExecutor(threads) as pool:
                start = time.perf_counter()
                moved = sum(pool.map(work, buffers))
                os.fdatasync(self._file)
                return moved / (time.perf_counter() - start)
        except OSError as error:
            raise Failure(f"the disk cannot be measured ({error.strerror}); choose another --dir") from None
