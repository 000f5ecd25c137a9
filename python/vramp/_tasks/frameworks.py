"""Lays a framework's arrays over a task's addresses, and makes the task's stream current in it."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib
import weakref
from typing import Any, Callable, ContextManager, Iterator, NamedTuple

from .. import _dlpack
from .._errors import InvalidError, UnavailableError
from .._holds import Hold
from .._layout import Layout
from .rooms import Room


@dataclasses.dataclass(frozen=True)
class Frame:
    """Where a task runs. A task with `framework="raw"` gets it as its first argument. It may gain fields."""

    device: int | None
    """`None` for a host task."""
    stream: int | None
    """The `CUstream` or `hipStream_t` to queue work on, or `None` where the function does the work itself."""


Lent = Callable[[], object]
"""A weak reference that lives as long as an array or any view of it."""


def imported(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise UnavailableError(f"cannot import {name} ({error}); install it, or set framework=") from error


class Owner:
    """Stands for a task's memory, as the base of arrays."""

    __array_interface__: dict[str, object]


class Raw:
    """Gives plain addresses."""

    def check(self, layout: Layout) -> None:
        """Refuses what `array` could not give."""

    def array(self, address: int, layout: Layout, is_written: bool, gpu: int | None) -> tuple[Any, Lent]:
        return address, lambda: None

    def current(self, frame: Frame, gpu: int, room: Room | None) -> ContextManager[object]:
        """Only for a task on a GPU. It has a room if it is being captured."""
        return contextlib.nullcontext()


class Numpy(Raw):
    def __init__(self) -> None:
        self._numpy = imported("numpy")
        self._dtypes: dict[str, Any] = {}

    def check(self, layout: Layout) -> None:
        name = layout.dtype.name
        if name not in self._dtypes:
            try:
                self._dtypes[name] = self._numpy.dtype(name)
            except TypeError:
                raise InvalidError(
                    f'NumPy has no {name}; import ml_dtypes, or use framework="torch"'
                ) from None

    def array(self, address: int, layout: Layout, is_written: bool, gpu: int | None) -> tuple[Any, Lent]:
        owner = Owner()
        data = (address or id(owner), not is_written)
        owner.__array_interface__ = {"version": 3, "data": data, "shape": (layout.nbytes,), "typestr": "|u1"}
        dtype, order = self._dtypes[layout.dtype.name], "F" if layout.fortran else "C"
        array = self._numpy.ndarray(layout.shape, dtype, self._numpy.asarray(owner), order=order)
        return array, weakref.ref(owner)


class Lane(NamedTuple):
    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


class Cupy(Numpy):
    def __init__(self) -> None:
        super().__init__()
        self._cupy = imported("cupy")
        self._streams: dict[int, Any] = {}
        # The finalizer of CuPy's class would destroy vramp's stream.
        self._borrowed: Any = type("Stream", (self._cupy.cuda.Stream,), {"__del__": lambda _: None})

    def array(self, address: int, layout: Layout, is_written: bool, gpu: int | None) -> tuple[Any, Lent]:
        cuda, owner = self._cupy.cuda, Owner()
        pointer = cuda.MemoryPointer(cuda.UnownedMemory(address, layout.nbytes, owner, gpu), 0)
        dtype, order = self._dtypes[layout.dtype.name], "F" if layout.fortran else "C"
        return self._cupy.ndarray(layout.shape, dtype, pointer, order=order), weakref.ref(owner)

    @contextlib.contextmanager
    def current(self, frame: Frame, gpu: int, room: Room | None) -> Iterator[None]:
        cuda, handle = self._cupy.cuda, frame.stream or 0
        with cuda.Device(gpu):
            if handle not in self._streams:
                is_new = hasattr(cuda.Stream, "from_external")
                self._streams[handle] = (
                    self._borrowed.from_external(Lane(handle)) if is_new else cuda.ExternalStream(handle, gpu)
                )
            with self._streams[handle], room.of_cupy(cuda) if room else contextlib.nullcontext():
                yield


class Torch(Raw):
    def __init__(self) -> None:
        self._torch = imported("torch")

    def check(self, layout: Layout) -> None:
        if not hasattr(self._torch, layout.dtype.name):
            raise InvalidError(f"this PyTorch has no {layout.dtype.name}; use another dtype")

    def array(self, address: int, layout: Layout, is_written: bool, gpu: int | None) -> tuple[Any, Lent]:
        place = _dlpack.HOST if gpu is None else _dlpack.on_gpu(gpu)
        capsule = _dlpack.capsule(Hold.over(address), layout, place, versioned=False, copied=False)
        tensor = self._torch.from_dlpack(capsule)
        return tensor, weakref.ref(tensor.untyped_storage())

    @contextlib.contextmanager
    def current(self, frame: Frame, gpu: int, room: Room | None) -> Iterator[None]:
        cuda = self._torch.cuda
        with cuda.device(gpu):
            lane = cuda.ExternalStream(frame.stream, gpu)
            with room.of_torch(self._torch, lane) if room else cuda.stream(lane):
                yield


FRAMEWORKS: dict[str, type[Raw]] = {"numpy": Numpy, "cupy": Cupy, "torch": Torch, "raw": Raw}


def address_of(array: Any) -> int:
    if hasattr(array, "data_ptr"):
        return int(array.data_ptr())
    if hasattr(array, "__array_interface__"):
        return int(array.__array_interface__["data"][0])
    return int(getattr(getattr(array, "data", None), "ptr", 0))
