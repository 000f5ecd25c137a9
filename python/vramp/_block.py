"""The buffers of a plan, in one allocation."""

from __future__ import annotations

import contextlib
import os
import weakref
from ctypes import c_uint64
from typing import NoReturn, Sequence

from ._buffer import Buffer, allocate, layout_from
from ._dtypes import dtype_of
from ._errors import InvalidError, StateError
from ._holds import Inside
from ._layout import Layout
from ._native import device_number, native, result
from ._runtime import c_string
from ._streams import StreamLike, handle_of


class Block:
    """One allocation with a place for each buffer of a plan. Its views keep it alive."""

    _plan: int
    _whole: Buffer

    def __init__(self) -> None:
        raise TypeError("a Block comes from vramp.alloc_plan")

    def __reduce__(self) -> NoReturn:
        raise TypeError("a vramp.Block cannot be copied or pickled; allocate its plan again")

    @property
    def nbytes(self) -> int:
        """The plan's peak."""
        return self._whole.nbytes

    def view(
        self, id: str | int, shape: int | Sequence[int] | None = None, dtype: object = "uint8"
    ) -> Buffer:
        """The buffer with this id: all of it in one dimension, or its start in the given shape.

        Outside its lifetime its bytes are other buffers'. So all views of a block remember one stream,
        and pinning one pins the whole block.
        """
        offset, element = c_uint64(), dtype_of(dtype)
        nbytes = result(c_uint64, native().plan_find, self._plan, c_string(str(id)), offset)
        itemsize = max(element.bits * element.lanes // 8, 1)
        if shape is None and nbytes % itemsize:
            raise InvalidError(f"{id!r} has {nbytes} bytes, no whole number of {element.name}; give a shape")
        layout = layout_from(nbytes // itemsize if shape is None else shape, dtype)
        if layout.nbytes > nbytes:
            raise InvalidError(f"the view needs {layout.nbytes} bytes, but the plan gives {id!r} {nbytes}")
        if not layout.nbytes:
            return allocate(layout, self._whole.device, None)
        if offset.value % itemsize:
            raise InvalidError(
                f"{id!r} is at {offset.value}, unaligned for {element.name}; plan with --alignment 256"
            )
        return View(self._whole, offset.value, layout)


class View(Buffer):
    """Part of another buffer, whose lock and stream it shares."""

    _whole: Buffer | None

    def __init__(self, whole: Buffer, offset: int, layout: Layout) -> None:
        self._whole, self._hold, self._layout = whole, Inside(whole._live(), offset), layout
        self._device, self._place, self._lock = whole._device, whole._place, whole._lock
        self._is_exported, self._pins = False, 0

    @property
    def _stream(self) -> StreamLike | None:
        return None if self._whole is None else self._whole._stream

    @_stream.setter
    def _stream(self, stream: StreamLike | None) -> None:
        if self._whole is not None:
            self._whole._stream = stream

    def free(self, *, stream: StreamLike | None = None) -> None:
        """Lets go of the block."""
        with self._lock:
            self._hold = self._whole = None


def alloc_plan(path: str | os.PathLike[str], *, device: int = 0, stream: StreamLike | None = None) -> Block:
    """Reads a file from `vramp plan -o`, checks it for overlaps, and allocates its block in stream order."""
    block, device = Block.__new__(Block), device_number(device)
    block._plan = result(c_uint64, native().plan_open, c_string(path))
    weakref.finalize(block, _close, block._plan).atexit = False
    layout, handle = (
        layout_from(result(c_uint64, native().plan_size, block._plan), "uint8"),
        handle_of(stream, device),
    )
    block._whole = Buffer._of(layout, device, native().plan_alloc, block._plan, handle)
    block._whole._remember(stream, handle)
    return block


def _close(plan: int) -> None:
    # A forked child cannot, and need not.
    with contextlib.suppress(StateError):
        native().plan_close(plan)
