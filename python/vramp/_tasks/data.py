"""The data of tasks, and its homes in host memory."""

from __future__ import annotations

import ctypes
from ctypes import c_void_p
from typing import TYPE_CHECKING, Any, Callable, NoReturn

from .._errors import InvalidError
from .._layout import Layout
from .._native import native, result
from .queue import Queue

if TYPE_CHECKING:
    from .tasks import Tasks

READ, WRITE, READ_WRITE = 1, 2, 3


class Access:
    """Data as an argument of a task, from its `read`, `write` or `read_write`."""

    __slots__ = ("_data", "_mode")

    def __init__(self, _data: Data, _mode: int) -> None:
        self._data, self._mode = _data, _mode


class Data:
    """An array or a token of a `Tasks`, from its `register`, `empty` or `token`."""

    _handle = 0
    _tasks: Tasks
    _queue: Queue
    _name: str
    _layout: Layout
    _is_token: bool

    def __init__(self) -> None:
        raise TypeError("Data comes from register, empty or token of a vramp.Tasks")

    @classmethod
    def _of(cls, tasks: Tasks, handle: int, name: str, layout: Layout, *, is_token: bool = False) -> Data:
        self = cls.__new__(cls)
        self._tasks, self._queue, self._name, self._layout = tasks, tasks._queue, name, layout
        self._is_token, self._handle = is_token, handle
        return self

    def __del__(self) -> None:
        if self._handle:
            queue = self._queue
            (queue.dropped_arrays if self._handle in queue.arrays else queue.dropped_data).append(
                self._handle
            )

    def __repr__(self) -> str:
        return f"<vramp.Data `{self._name}` {self.dtype}{list(self.shape)}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("vramp.Data cannot be copied or pickled; use its numpy() instead")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._layout.shape

    @property
    def dtype(self) -> str:
        """A name such as "float32"."""
        return self._layout.dtype.name

    def read(self) -> Access:
        return Access(self, READ)

    def write(self) -> Access:
        """The task finds arbitrary contents, and must write them all."""
        return Access(self, WRITE)

    def read_write(self) -> Access:
        return Access(self, READ_WRITE)

    def push(self) -> None:
        """Has it copied to host memory after the tasks so far. It does not wait."""
        native().data_push(self._queue.enter(), self._live())

    def numpy(self) -> Any:
        """Its value after the tasks so far: a new array, or the registered one itself."""
        queue, numpy = self._queue, self._queue.framework("numpy")
        tasks, handle = queue.enter(), self._live()
        numpy.check(self._layout)
        address = queue.block(lambda: result(c_void_p, native().data_fetch, tasks, handle))
        if handle in queue.arrays:
            return queue.arrays[handle]
        return numpy.array(address or 0, self._layout, False, None)[0].copy()

    def free(self) -> None:
        """Frees it after the tasks so far. For a registered array, it waits and writes that back."""
        if self._handle and self._queue.is_open:
            tasks, handle, self._handle = self._queue.enter(), self._handle, 0
            if handle in self._queue.arrays:
                self._queue.give_back(handle)
            else:
                native().data_destroy(tasks, handle)

    def _live(self) -> int:
        if not self._handle:
            raise InvalidError(f"data `{self._name}` has been freed; free it only after its last use")
        return self._handle


class Allocator:
    """Host memory from the user's functions."""

    def __init__(
        self, queue: Queue, allocate: Callable[[int], Any], deallocate: Callable[[Any], object] | None
    ) -> None:
        self.queue, self._allocate, self._deallocate = queue, allocate, deallocate
        self._given: dict[int, tuple[object, object]] = {}

    def allocate(self, nbytes: int) -> int | None:
        try:
            view = memoryview(given := self._allocate(nbytes))
            if view.nbytes < nbytes or view.readonly or not view.c_contiguous:
                raise InvalidError(
                    f"allocate gave {view.nbytes} bytes; give {nbytes}, writable and contiguous"
                )
            # While this lives, the buffer cannot be resized or closed.
            export = (ctypes.c_char * nbytes).from_buffer(view)
            if ctypes.addressof(export) in self._given:
                raise InvalidError("allocate gave a buffer that is in use; give a new one each time")
        except BaseException as error:
            self.queue.note(error, "its allocator")
            return None
        self._given[ctypes.addressof(export)] = given, export
        return ctypes.addressof(export)

    def deallocate(self, address: int) -> None:
        given = self._given.pop(address)[0]
        if self._deallocate is not None:
            self._deallocate(given)
