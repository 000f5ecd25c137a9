"""The functions that vramp's threads call. Each finds its Python object by a key."""

from __future__ import annotations

import ctypes
import itertools
import threading
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from .._native import native


class RawAccess(ctypes.Structure):
    _fields_ = (("data", c_uint64), ("mode", c_int))


class RawFrame(ctypes.Structure):
    _fields_ = (
        ("addresses", POINTER(c_void_p)),
        ("count", c_size_t),
        ("stream", c_void_p),
        ("device", c_int),
    )


Body = CFUNCTYPE(c_int, POINTER(RawFrame), c_void_p)
Release = CFUNCTYPE(None, c_void_p)
Allocate = CFUNCTYPE(c_void_p, c_uint64, c_void_p)
Deallocate = CFUNCTYPE(None, c_void_p, c_uint64, c_void_p)


class RawTask(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("accesses", POINTER(RawAccess)),
        ("count", c_size_t),
        ("body", Body),
        ("user", c_void_p),
        ("user_bytes", c_size_t),
        ("release", Release),
        ("place", c_int),
        ("device", c_int),
    )


class RawAllocator(ctypes.Structure):
    _fields_ = (("allocate", Allocate), ("deallocate", Deallocate), ("user", c_void_p), ("release", Release))


_kept: dict[int, Any] = {}
_keys = itertools.count(1)
_thread = threading.local()


def keep(target: object) -> int:
    """Holds an object until the library releases its key."""
    key = next(_keys)
    _kept[key] = target
    return key


def served() -> object:
    """The queue that this thread works for, if it is one of vramp's."""
    return getattr(_thread, "queue", None)


def _find(key: int) -> Any:
    target = _kept[key]
    if served() is None and _at_thread_exit is not None:
        # Python would forget a foreign thread after each call, and CuPy its cuBLAS handle with it.
        _at_thread_exit(_end_thread, c_void_p(ctypes.pythonapi.PyGILState_Ensure()), _at_thread_exit)
    _thread.queue = target.queue
    return target


def _run(frame: Any, key: int) -> int:
    try:
        reason = _find(key).run(frame[0])
    except BaseException as error:
        # ctypes would print it and return a number at random.
        reason = type(error).__name__
    return 0 if reason is None else int(native().fail(reason.encode(errors="replace")))


def _release(key: int) -> None:
    del _kept[key]


_at_thread_exit = getattr(ctypes.CDLL(None), "__cxa_thread_atexit_impl", None)
_let_go = ctypes.PYFUNCTYPE(None, c_int)(("PyGILState_Release", ctypes.pythonapi))
_end_thread = Release(lambda state: _let_go(state or 0))

BODY, RELEASE = Body(_run), Release(_release)
ALLOCATE = Allocate(lambda nbytes, key: _find(key).allocate(nbytes))
DEALLOCATE = Deallocate(lambda address, _, key: _kept[key].deallocate(address))
