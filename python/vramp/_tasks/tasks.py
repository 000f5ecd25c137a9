"""What users call to queue tasks and scopes of them."""

from __future__ import annotations

import contextlib
import ctypes
import dataclasses
import functools
import itertools
from ctypes import c_uint64
from typing import Any, Callable, Iterable, Literal, NamedTuple, Sequence

from .._buffer import layout_from
from .._errors import InvalidError, TaskError
from .._layout import layout_of
from .._native import device_number, native, result
from .._runtime import c_string
from .._unique import refuse_copy
from . import callbacks
from .callbacks import RawAccess, RawAllocator, RawFrame, RawTask
from .data import READ, Access, Allocator, Data
from .frameworks import Frame, address_of, imported
from .jobs import Job, Operand
from .queue import Queue, close_abandoned
from .rooms import Room

ON_ANY_DEVICE, ON_DEVICE, ON_HOST = 0, 1, 2

Function = Callable[..., object]
Framework = Literal["cupy", "torch", "raw"]


@dataclasses.dataclass(frozen=True)
class TaskStats:
    """What a `Tasks` has done so far. `vramp.stats` counts paging. Later versions add fields."""

    tasks: int
    failed_tasks: int
    bytes_to_device: int
    bytes_to_host: int
    bytes_between_devices: int
    host_bytes: int
    """Taken for host copies of data."""
    peak_host_bytes: int


class Queued(NamedTuple):
    queue: Queue
    name: str
    job: Job

    def run(self, raw: RawFrame) -> str | None:
        """Gives the reason for a failure."""
        if self.queue.is_cancelled:
            return "it was dropped after Ctrl-C"
        frame = Frame(None if raw.device < 0 else raw.device, raw.stream)
        try:
            self.job.run(frame, self.queue.gpus.get(raw.device), raw.addresses)
        except BaseException as error:
            text = " ".join(str(error).replace("\0", " ").split())[:300].encode(errors="replace").decode()
            reason = f"{type(error).__name__}: {text}".rstrip(": ")
            self.queue.note(error, reason, self.name)
            return reason
        return None


class Tasks:
    """Runs functions as if in the order of their submission, on `devices`."""

    __reduce__ = refuse_copy

    def __init__(self, devices: Iterable[int] = (0,)) -> None:
        numbers = [*map(device_number, devices)]
        if not numbers:
            raise InvalidError("a Tasks needs a device; leave out devices= to use device 0")
        close_abandoned()
        self._numbers = itertools.count()
        self._queue = Queue(numbers)

    def __del__(self) -> None:
        if hasattr(self, "_queue"):
            self._queue.is_abandoned = True

    def __enter__(self) -> Tasks:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._queue.is_cancelled |= isinstance(error, KeyboardInterrupt)
        if error is None:
            self.close()
        elif isinstance(error, (TaskError, KeyboardInterrupt)):
            with contextlib.suppress(TaskError):
                self.close()
        else:
            self._queue.close_aloud()

    def close(self) -> None:
        """Waits, writes registered arrays back, and frees everything, even if a task has failed."""
        self._queue.close()

    def wait(self) -> None:
        """Waits for the tasks so far. Raises `TaskError` for the first failure since the last wait."""
        self._queue.wait()

    def stats(self) -> TaskStats:
        figures = (c_uint64 * len(dataclasses.fields(TaskStats)))()
        native().tasks_get_stats(self._queue.enter(), figures, ctypes.sizeof(figures))
        return TaskStats(*figures)

    def register(self, array: Any, *, name: str | None = None) -> Data:
        """Makes data whose value and home are a NumPy array."""
        queue, name = self._queue, self._named(name)
        if not isinstance(array, imported("numpy").ndarray) or hasattr(array, "mask"):
            raise TypeError(
                f"{type(array).__name__} is not a plain NumPy array; pass one that shares its memory"
            )
        if not (array.flags.forc and array.flags.writeable and array.flags.aligned):
            raise InvalidError(f"the array of `{name}` is not contiguous, aligned and writable; pass a copy")
        dtype = layout_from((), array.dtype).dtype
        layout, start = layout_of(array.shape, dtype, fortran=not array.flags.c_contiguous), address_of(array)
        tasks, handle = queue.enter(), c_uint64()
        queue.give_back_dropped()
        queue.arrays.refuse_overlap(name, span := range(start, start + layout.nbytes))
        try:
            native().data_register(tasks, c_string(name), layout.nbytes, start, handle)
        finally:
            # Ctrl-C takes effect just as a call returns.
            if handle:
                queue.arrays.add(handle.value, array, span)
        return Data._of(self, handle.value, name, layout)

    def empty(
        self,
        shape: int | Sequence[int],
        dtype: object = "uint8",
        *,
        name: str | None = None,
        allocate: Callable[[int], Any] | None = None,
        deallocate: Callable[[Any], object] | None = None,
    ) -> Data:
        """Makes data that a task must write before any reads it.

        Whenever it needs host memory, `allocate(nbytes)` gives a writable buffer. `deallocate` gets it back.
        """
        layout, name = layout_from(shape, dtype), self._named(name)
        start = (self._queue.enter(), c_string(name), layout.nbytes)
        if allocate is not None:
            key = callbacks.keep(Allocator(self._queue, allocate, deallocate))
            raw = RawAllocator(callbacks.ALLOCATE, callbacks.DEALLOCATE, key, callbacks.RELEASE)
            handle = result(
                c_uint64, native().data_create_with, *start, ctypes.byref(raw), ctypes.sizeof(raw)
            )
        elif deallocate is not None:
            raise InvalidError("deallocate gets what allocate gave; pass allocate= too")
        else:
            handle = result(c_uint64, native().data_create, *start)
        return Data._of(self, handle, name, layout)

    def token(self, *, name: str | None = None) -> Data:
        """Makes data that only orders tasks. Their functions get no argument for it."""
        token = self.empty(0, name=name)
        token._is_token = True
        return token

    def submit(
        self,
        function: Function,
        /,
        *arguments: object,
        framework: Framework = "cupy",
        device: int | None = None,
        name: str | None = None,
    ) -> None:
        """Queues `function(*arguments)` for a device, with an array in place of each `Access`."""
        place = (ON_ANY_DEVICE, 0) if device is None else (ON_DEVICE, device_number(device))
        self._give(native().tasks_submit, (), function, arguments, framework, name, place)

    def submit_host(
        self,
        function: Function,
        /,
        *arguments: object,
        framework: Literal["numpy", "torch", "raw"] = "numpy",
        name: str | None = None,
    ) -> None:
        """Queues it for the host."""
        self._give(native().tasks_submit, (), function, arguments, framework, name, (ON_HOST, 0))

    def scope(self, *, device: int | None = None) -> Scope:
        """Makes a scope on one device, by default the first."""
        return Scope(self, device)

    def _named(self, name: str | None) -> str:
        return f"data {next(self._numbers)}" if name is None else name

    def _give(
        self,
        call: Callable[..., None],
        start: tuple[int, ...],
        function: Function,
        arguments: Sequence[object],
        framework: str,
        name: str | None,
        place: tuple[int, int],
        room: Room | None = None,
    ) -> Job:
        queue, usual = self._queue, "numpy" if place[0] == ON_HOST else "cupy"
        tasks = queue.enter()
        if not callable(function):
            raise TypeError(f"{type(function).__name__} is not callable; pass the task's function first")
        if framework not in (usual, "torch", "raw"):
            raise InvalidError(f"the framework is {framework!r}, and must be {usual}, torch or raw")
        adapter = queue.framework("numpy" if framework == "cupy" and not queue.gpus else framework)
        accesses: list[RawAccess] = []
        bound: list[object] = []
        for argument in arguments:
            if isinstance(argument, Data):
                raise TypeError(f"say how the task uses `{argument._name}`: read(), write() or read_write()")
            if not isinstance(argument, Access):
                items = list(argument.values()) if isinstance(argument, dict) else argument
                if isinstance(items, (list, tuple)) and any(isinstance(it, (Access, Data)) for it in items):
                    raise TypeError(
                        "data inside a list or dict orders nothing; pass each access as an argument"
                    )
                bound.append(argument)
                continue
            data, mode = argument._data, argument._mode
            if data._queue is not queue:
                raise InvalidError(f"data `{data._name}` is of another Tasks; register its numpy() here")
            if not data._is_token:
                adapter.check(data._layout)
                bound.append(Operand(len(accesses), data._name, data._layout, mode != READ))
            accesses.append(RawAccess(data._live(), mode))
        if name is None:
            name = getattr(
                function.func if isinstance(function, functools.partial) else function, "__name__", "task"
            )
        job = Job(function, tuple(bound), adapter, room)
        head = c_string(str(name)), (RawAccess * len(accesses))(*accesses), len(accesses), callbacks.BODY
        task = RawTask(*head, callbacks.keep(Queued(queue, str(name), job)), 0, callbacks.RELEASE, *place)
        call(tasks, *start, ctypes.byref(task), ctypes.sizeof(task))
        return job


class Scope:
    """From `Tasks.scope`: tasks that run as one CUDA graph, any number of times. It keeps their data."""

    __reduce__ = refuse_copy
    _handle = 0

    def __init__(self, _tasks: Tasks, _device: int | None) -> None:
        queue = _tasks._queue
        device = queue.devices[0] if _device is None else device_number(_device)
        self._tasks, self._room = _tasks, Room(device)
        self._accesses: list[Access] = []
        self._handle = result(c_uint64, native().scope_create, queue.enter(), device)
        queue.scopes[self._handle] = self._room.clear

    def __del__(self) -> None:
        self.close()

    def __enter__(self) -> Scope:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add(
        self,
        function: Function,
        /,
        *arguments: object,
        framework: Framework = "cupy",
        name: str | None = None,
    ) -> None:
        """Adds a task, as for `Tasks.submit`, until the first `submit`."""
        start, place = (self._live(),), (ON_ANY_DEVICE, 0)
        job = self._tasks._give(
            native().scope_add, start, function, arguments, framework, name, place, self._room
        )
        self._room.keep((job.function, job.arguments))
        self._accesses += [argument for argument in arguments if isinstance(argument, Access)]

    def submit(self) -> None:
        """Queues its tasks. On a GPU their functions are called only the first time."""
        native().scope_submit(self._tasks._queue.enter(), self._live())

    def close(self) -> None:
        """Frees it after its submissions so far."""
        if self._handle:
            handle, self._handle = self._handle, 0
            self._tasks._queue.dropped_scopes.append(handle)
            self._accesses = []

    def _live(self) -> int:
        if not self._handle:
            raise InvalidError("the scope is closed; submit it inside its `with` block")
        return self._handle
