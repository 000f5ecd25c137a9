"""The library's queue, with what must stay alive for it, from its start to its end."""

from __future__ import annotations

import atexit
import collections
import contextlib
import os
import sys
import threading
from concurrent.futures import Future
from ctypes import c_int, c_uint64
from typing import Any, Callable, Iterator

from .._dlpack import HOST, place_of
from .._errors import Error, InvalidError, StateError, TaskError
from .._native import native, result
from .callbacks import served
from .frameworks import FRAMEWORKS, Raw
from .jobs import forget_arrays
from .registered import Registered

MOST_CAUSES = 64

_open: dict[Queue, int] = {}
"""With the process that made each."""


class Queue:
    """Finalizers only leave notes here, since the collector may run on any thread and under any lock."""

    def __init__(self, devices: list[int]) -> None:
        self.gpus = {device: place[1] for device in devices if (place := place_of(device)) != HOST}
        self.devices = devices
        self.is_cancelled = self.is_abandoned = False
        self.arrays = Registered()
        self.scopes: dict[int, Callable[[], None]] = {}
        """For each scope, what frees its memory."""
        self.dropped_data: collections.deque[int] = collections.deque()
        self.dropped_arrays: collections.deque[int] = collections.deque()
        self.dropped_scopes: collections.deque[int] = collections.deque()
        self._ended_scopes: collections.deque[int] = collections.deque()
        self._frameworks: dict[str, Raw] = {}
        self._causes: list[tuple[str, str, BaseException]] = []
        self._interrupted: list[tuple[Future[Any], threading.Thread]] = []
        self._handle: int = result(
            c_uint64, native().tasks_create, (c_int * len(devices))(*devices), len(devices)
        )
        _open[self] = os.getpid()
        # The last to register runs first, and so before the frameworks that are loaded shut down.
        atexit.unregister(_close_all)
        atexit.register(_close_all)

    @property
    def is_open(self) -> bool:
        return self in _open

    def enter(self) -> int:
        """Begins a call, and gives the handle."""
        if served() is self:
            raise StateError("a task or callback cannot call its own Tasks; make the call outside it")
        if not self.is_open:
            raise InvalidError("the Tasks is closed; use it and its data inside its `with` block")
        for scope in drained(self.dropped_scopes):
            native().scope_destroy(self._handle, scope)
            self._ended_scopes.append(scope)
        for data in drained(self.dropped_data):
            native().data_destroy(self._handle, data)
        return self._handle

    def framework(self, name: str) -> Raw:
        if name not in self._frameworks:
            self._frameworks[name] = FRAMEWORKS[name]()
        return self._frameworks[name]

    def note(self, error: BaseException, reason: str, name: str = "") -> None:
        """Keeps an exception as the cause of the failure whose message has this reason."""
        forget_arrays(error)
        if len(self._causes) < MOST_CAUSES:
            self._causes.append((reason, name, error))

    def explained(self, error: Error) -> Error:
        text = str(error)
        causes = [(name not in text, cause) for reason, name, cause in self._causes if reason in text]
        error.__cause__ = min(causes, key=lambda one: one[0])[1] if causes else None
        return error

    def block(self, call: Callable[[], Any], *, reports: bool = False) -> Any:
        """Makes a call that may wait long, so that Ctrl-C is heard. It then goes on by itself."""
        future: Future[Any] = Future()

        def work() -> None:
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(self.explained(error) if isinstance(error, Error) else error)

        thread = threading.Thread(target=work, name="vramp-wait", daemon=True)
        if (
            threading.current_thread() is not threading.main_thread()
            or not threading.main_thread().is_alive()
        ):
            work()
            return future.result()
        try:
            thread.start()
            future.exception()
        except BaseException:
            if thread.ident is not None:
                self._interrupted.append((future if reports else Future(), thread))
            raise
        return future.result()

    def give_back(self, data: int) -> None:
        """Destroys registered data, whose array is let go only once the library has done with it."""

        def destroy() -> None:
            try:
                native().data_destroy(self._handle, data)
            finally:
                self.arrays.remove(data)

        self.block(destroy)

    def give_back_dropped(self) -> None:
        for data in drained(self.dropped_arrays):
            # `wait` reports it.
            with contextlib.suppress(TaskError):
                self.give_back(data)

    def wait(self) -> None:
        self.enter()
        self.give_back_dropped()
        while self._interrupted:
            future, thread = self._interrupted[0]
            thread.join()
            del self._interrupted[0]
            if future.done():
                future.result()
        ended = list(drained(self._ended_scopes))
        try:
            self.block(lambda: native().tasks_wait(self._handle), reports=True)
        except BaseException as error:
            self._ended_scopes.extend(ended)
            if isinstance(error, Error):
                self._causes.clear()
            raise
        for scope in ended:
            self.scopes.pop(scope)()

    def close(self) -> None:
        if not self.is_open:
            return
        self.enter()
        try:
            self.wait()
        except BaseException as error:
            self.is_cancelled |= isinstance(error, KeyboardInterrupt)
            with contextlib.suppress(TaskError):
                self._destroy()
            raise
        self._destroy()

    def _destroy(self) -> None:
        for _, thread in self._interrupted:
            thread.join()
        if _open.pop(self, None) is None:
            return
        try:
            native().tasks_destroy(self._handle)
        finally:
            for clear in self.scopes.values():
                clear()
            self.arrays = Registered()
            for kept in (self.scopes, self._frameworks, self._causes, self._interrupted):
                kept.clear()

    def close_aloud(self) -> None:
        """For when nobody can catch a failure."""
        try:
            self.close()
        except Error as error:
            print(f"vramp: {error}", file=sys.stderr)


def drained(notes: collections.deque[int]) -> Iterator[int]:
    with contextlib.suppress(IndexError):
        while notes:
            yield notes.popleft()


def close_abandoned() -> None:
    for queue, process in list(_open.items()):
        if queue.is_abandoned and process == os.getpid() and served() is None:
            queue.close_aloud()


def _close_all() -> None:
    for queue, process in list(_open.items()):
        if process == os.getpid():
            queue.is_cancelled |= isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
            queue.close_aloud()
