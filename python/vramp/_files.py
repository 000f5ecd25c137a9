"""Moves bytes between files and device memory."""

from __future__ import annotations

import contextlib
import os
import weakref
from ctypes import c_uint64
from typing import Callable, Literal, Sequence

from ._arrays import span_of
from ._buffer import Buffer, layout_from
from ._dlpack import HOST, place_of
from ._errors import InvalidError, StateError
from ._layout import Layout
from ._native import Part, device_number, native, result, whole
from ._runtime import c_string
from ._streams import StreamLike, handle_of
from ._unique import refuse_copy

ACCESS = {"r": 0, "r+": 1, "w": 2}


class File:
    """An open file: "r" reads, "r+" also writes, and "w" first creates or empties it.

    Reads fail if another writer changes it. It closes at the end of a `with` block.
    """

    __reduce__ = refuse_copy

    def __init__(self, path: str | os.PathLike[str], mode: Literal["r", "r+", "w"] = "r") -> None:
        if mode not in ACCESS:
            raise InvalidError(f"the mode is {mode!r}, and must be one of {', '.join(ACCESS)}")
        self._path = os.fsdecode(path)
        self._number: int = result(c_uint64, native().file_open, c_string(path), ACCESS[mode])
        self._close = weakref.finalize(self, _close, self._number)
        self._close.atexit = False

    def __enter__(self) -> File:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Buffers from `map` live on. A second call does nothing."""
        self._close()

    @property
    def size(self) -> int:
        return int(result(c_uint64, native().file_size, self._open()))

    def read(self, array: object, offset: int = 0, *, stream: StreamLike | None = None) -> None:
        """Fills a `Buffer`, or a contiguous array of PyTorch or CuPy, with the bytes from `offset`.

        That comes after the work now on the stream, and before its later work. The default is the
        buffer's own stream, or the current one of the array's framework.
        """
        self._move(native().file_read, array, offset, stream, to_change=True)

    def write(self, array: object, offset: int = 0, *, stream: StreamLike | None = None) -> None:
        """Writes an array's bytes at `offset`. The rest is as for `read`."""
        self._move(native().file_write, array, offset, stream, to_change=False)

    def map(
        self, shape: int | Sequence[int], dtype: object = "uint8", offset: int = 0, *, device: int = 0
    ) -> Buffer:
        """A buffer whose home is the file's bytes from `offset`. Changes to it never reach the file.

        It loads at first use, and while it is unchanged it takes no host memory.
        """
        return self._map(layout_from(shape, dtype), whole("offset", offset), device_number(device))

    def _map(self, layout: Layout, offset: int, device: int) -> Buffer:
        return Buffer._of(layout, device, native().file_map, self._open(), offset, layout.nbytes)

    def _open(self) -> int:
        if not self._close.alive:
            raise InvalidError(f"{self._path} is closed; open it again")
        return self._number

    def _move(
        self,
        call: Callable[..., None],
        array: object,
        offset: int,
        stream: StreamLike | None,
        to_change: bool,
    ) -> None:
        number, offset = self._open(), whole("offset", offset)
        if isinstance(array, Buffer):
            with array._on(stream) as (hold, handle):
                call(
                    array.device, number, Part(hold.address, offset, array.nbytes), bool(array.nbytes), handle
                )
        else:
            span = span_of(array, to_change=to_change)
            handle = handle_of(span.stream if stream is None else stream, span.device)
            call(span.device, number, Part(span.address, offset, span.nbytes), bool(span.nbytes), handle)
            if place_of(span.device) == HOST:
                # The array's later work is on no stream.
                native().stream_synchronize(span.device, handle)


def _close(number: int) -> None:
    # A forked child cannot, and need not.
    with contextlib.suppress(StateError):
        native().file_close(number)
