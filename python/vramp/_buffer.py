"""Buffers: dense arrays in device memory."""

from __future__ import annotations

import contextlib
import ctypes
import operator
import threading
from typing import TYPE_CHECKING, Any, Iterable, Iterator, NoReturn, Sequence

from . import _dlpack
from ._dtypes import dtype_of, holds
from ._errors import InvalidError
from ._holds import Hold
from ._layout import Layout, layout_of
from ._native import device_number, native
from ._streams import DEFAULT, PER_THREAD, StreamLike, handle_of

if TYPE_CHECKING:
    from typing_extensions import Buffer as BytesLike

COPY_BYTES = 64 << 20


class Buffer:
    """A dense array on a device, from `empty`, `load`, `File.map` or `Block.view`, with one address for life.

    A buffer remembers the stream that was last named for it. A call that names none uses that one,
    and a call that names another has it wait for that one first.
    """

    _layout: Layout
    _device: int
    _place: tuple[int, int]
    _hold: Hold | None
    _stream: StreamLike | None
    """`None` while the buffer is ready for any stream."""
    _is_exported: bool
    _pins: int
    _lock: threading.RLock

    def __init__(self) -> None:
        raise TypeError("a Buffer comes from vramp.empty, vramp.load or vramp.File.map")

    @classmethod
    def _of(cls, layout: Layout, device: int, make: Any, *arguments: object) -> Buffer:
        self = cls.__new__(cls)
        self._layout, self._device, self._place = layout, device, _dlpack.place_of(device)
        self._stream, self._is_exported, self._pins, self._lock = None, False, 0, threading.RLock()
        self._hold = Hold.of(make, device, *arguments) if layout.nbytes else Hold()
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        return self._layout.shape

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements, as in DLPack and PyTorch."""
        return self._layout.strides

    @property
    def dtype(self) -> str:
        """A name such as "float32"."""
        return self._layout.dtype.name

    @property
    def nbytes(self) -> int:
        return self._layout.nbytes

    @property
    def device(self) -> int:
        return self._device

    @property
    def address(self) -> int:
        """The device pointer, or 0 if there are no elements. Kernels may use it inside `pin`."""
        return self._live().address

    def __repr__(self) -> str:
        where = "freed" if self._hold is None else f"at {self._hold.address:#x}"
        return f"<vramp.Buffer {self.dtype}{list(self.shape)} on device {self._device}, {where}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a vramp.Buffer cannot be copied or pickled; download its bytes instead")

    def free(self, *, stream: StreamLike | None = None) -> None:
        """Frees it after the work now on the stream. Its tensors and pins keep its memory alive.

        Dropping the last reference to it frees it too. A second call does nothing.
        """
        with self._lock:
            if self._hold is not None and self._hold.pointer and not (self._is_exported or self._pins):
                native().py_free(self._hold.pointer, self._move_to(stream))
            self._hold = self._stream = None

    @contextlib.contextmanager
    def pin(self, *, stream: StreamLike | None = None) -> Iterator[int]:
        """Keeps it in place, and gives its address, for the work that the block queues on the stream."""
        with self._on(stream) as (hold, handle):
            stream = self._stream if stream is None else stream
            if hold.address:
                native().py_collect()
                native().pin(hold.start)
                self._pins += 1
        try:
            yield hold.address
        finally:
            if hold.address:
                with self._lock:
                    self._pins -= 1
                    native().unpin(hold.start, handle)
                    if self._hold is not None:
                        self._move_to(stream)

    def upload(self, data: BytesLike, *, stream: StreamLike | None = None) -> None:
        """Fills it from host memory of the same size, such as `bytes` or a NumPy array, and waits.

        An array of the buffer's shape keeps each element's index, in C or Fortran order alike.
        Nothing is converted, so another dtype or shape is refused unless one side is plain bytes.
        """
        view = memoryview(data)
        _check_source(view, self._layout)
        source: object = data
        if self._layout.fortran and view.shape == self.shape:
            source = view.tobytes("F")
        elif not isinstance(data, bytes):
            is_direct = view.c_contiguous and not view.readonly and view.nbytes
            source = (ctypes.c_char * view.nbytes).from_buffer(view) if is_direct else view.tobytes()
        with self._on(stream) as (hold, handle):
            if hold.address:
                native().upload(hold.address, source, self.nbytes, handle)

    def download(self, *, stream: StreamLike | None = None) -> bytearray:
        """Its bytes, after the work now on the stream."""
        data = bytearray(self.nbytes)
        with self._on(stream) as (hold, handle):
            if hold.address:
                target = (ctypes.c_char * len(data)).from_buffer(data)
                native().download(target, hold.address, len(data), handle)
        return data

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._place

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Exports it, as the array API standard lays down. A copy goes through host memory."""
        place = self._place if dl_device is None else (int(dl_device[0]), int(dl_device[1]))
        if place not in (self._place, _dlpack.HOST):
            raise BufferError(f"cannot export from DLPack device {self._place} to {place}; copy the tensor")
        if place != self._place and copy is False:
            raise BufferError("the buffer is on a GPU, so the host needs a copy; leave out copy=False")
        if place == _dlpack.HOST and stream not in (None, _dlpack.NO_WAIT):
            raise BufferError("an export to the host takes no stream; pass stream=None")
        is_copy = bool(copy) or place != self._place
        is_versioned = max_version is not None and max_version[0] >= 1
        with self._lock:
            hold = self._live()
            if is_copy:
                hold = self._copy_to(place)
            else:
                self._hand_to(stream)
        return _dlpack.capsule(hold, self._layout, place, versioned=is_versioned, copied=is_copy)

    def _hand_to(self, consumer: StreamLike | None) -> None:
        if self._stream is not None and consumer != _dlpack.NO_WAIT and self.nbytes:
            producer = handle_of(self._stream, self._device)
            if self._place == _dlpack.HOST:
                native().stream_synchronize(self._device, producer)
            else:
                native().py_order(self._device, producer, handle_of(consumer, self._device))
        self._is_exported = True

    def _copy_to(self, place: tuple[int, int]) -> Hold:
        """The copy is complete, and so ready for any stream."""
        if not self.nbytes:
            return Hold()
        with self._on(None) as (hold, handle):
            if place == _dlpack.HOST:
                target = Hold.on_host(self.nbytes)
                native().download(target.address, hold.address, self.nbytes, handle)
                return target
            target = Hold.of(native().alloc, self._device, self.nbytes, handle)
            stage = ctypes.create_string_buffer(min(self.nbytes, COPY_BYTES))
            for start in range(0, self.nbytes, COPY_BYTES):
                count = min(self.nbytes - start, COPY_BYTES)
                native().download(stage, hold.address + start, count, handle)
                native().upload(target.address + start, stage, count, handle)
            return target

    def _live(self) -> Hold:
        hold = self._hold
        if hold is None:
            raise InvalidError(f"{self!r} cannot be used any more; free a buffer only after its last use")
        return hold

    @contextlib.contextmanager
    def _on(self, stream: StreamLike | None) -> Iterator[tuple[Hold, int]]:
        """Makes `stream` the buffer's own, for the work that the block queues."""
        with self._lock:
            yield self._live(), self._move_to(stream)

    def _move_to(self, stream: StreamLike | None) -> int:
        earlier = handle_of(self._stream, self._device)
        handle = earlier if stream is None else handle_of(stream, self._device)
        if self._stream is not None and handle != earlier and self.nbytes:
            native().py_order(self._device, earlier, handle)
        self._remember(self._stream if stream is None else stream, handle)
        return handle

    def _remember(self, stream: StreamLike | None, handle: int) -> None:
        # Another thread cannot name this thread's default stream, but the legacy stream follows it.
        self._stream = DEFAULT if stream is None or handle == PER_THREAD else stream


def layout_from(shape: int | Sequence[int], dtype: object) -> Layout:
    extents = [operator.index(extent) for extent in (shape if isinstance(shape, Iterable) else [shape])]
    try:
        return layout_of(extents, dtype_of(dtype))
    except ValueError as error:
        raise InvalidError(str(error)) from None


def allocate(layout: Layout, device: int, stream: StreamLike | None) -> Buffer:
    handle = handle_of(stream, device)
    buffer = Buffer._of(layout, device, native().alloc, layout.nbytes, handle)
    buffer._remember(stream, handle)
    return buffer


def _check_source(view: memoryview, layout: Layout) -> None:
    if view.nbytes != layout.nbytes:
        raise InvalidError(f"cannot upload {view.nbytes} bytes to a buffer of {layout.nbytes}")
    if view.itemsize > 1 and view.format.startswith((">", "!")):
        raise InvalidError("cannot upload big-endian numbers; convert the array with astype")
    if (view.format, view.ndim) in (("B", 1), ("c", 1)) or (layout.dtype.name, len(layout.shape)) == (
        "uint8",
        1,
    ):
        return
    if not holds(view, layout.dtype):
        raise InvalidError(
            f"cannot upload elements of format {view.format!r} to a buffer of {layout.dtype.name};"
            " convert the array with astype, or pass its bytes"
        )
    if view.ndim > 1 and len(layout.shape) > 1 and view.shape != layout.shape:
        raise InvalidError(f"cannot upload shape {view.shape} to a buffer of {layout.shape}; reshape it")


def empty(
    shape: int | Sequence[int], dtype: object = "uint8", *, device: int = 0, stream: StreamLike | None = None
) -> Buffer:
    """Allocates a buffer in C order, with undefined contents, for the work on the stream from now on.

    `dtype` is a name such as "bfloat16", or a dtype of NumPy, PyTorch, CuPy or JAX.
    """
    return allocate(layout_from(shape, dtype), device_number(device), stream)
