"""Binds the C interface at its first use. Calls release the GIL, and raise on failure."""

from __future__ import annotations

import atexit
import ctypes
import operator
import threading
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any, Callable

from ._errors import BY_STATUS, Error, InvalidError, UnavailableError
from ._locate import WAY_OUT, open_library


class Part(ctypes.Structure):
    _fields_ = (("address", c_void_p), ("offset", c_uint64), ("bytes", c_uint64))


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


# Each returns a status. Those that start with `py_` are private to this package.
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "configure": (c_char_p, c_char_p),
    "backend": (POINTER(c_char_p),),
    "sees_launches": (POINTER(c_int),),
    "device_count": (POINTER(c_int),),
    "device_ordinal": (c_int, POINTER(c_int)),
    "get_budget": (c_int, POINTER(c_uint64)),
    "set_budget": (c_int, c_uint64),
    "trim": (c_int, c_uint64),
    "set_release_threshold": (c_int, c_uint64),
    "stream_create": (c_int, POINTER(c_void_p)),
    "stream_destroy": (c_int, c_void_p),
    "stream_synchronize": (c_int, c_void_p),
    "alloc": (c_int, c_uint64, c_void_p, POINTER(c_void_p)),
    "pin": (c_void_p,),
    "unpin": (c_void_p, c_void_p),
    "upload": (c_void_p, c_void_p, c_uint64, c_void_p),
    "download": (c_void_p, c_void_p, c_uint64, c_void_p),
    "reduce": (c_int, c_int, c_int, c_void_p, c_void_p, c_void_p, c_uint64, c_void_p),
    "file_open": (c_char_p, c_int, POINTER(c_uint64)),
    "file_size": (c_uint64, POINTER(c_uint64)),
    "file_close": (c_uint64,),
    "file_read": (c_int, c_uint64, POINTER(Part), c_size_t, c_void_p),
    "file_write": (c_int, c_uint64, POINTER(Part), c_size_t, c_void_p),
    "file_map": (c_int, c_uint64, c_uint64, c_uint64, POINTER(c_void_p)),
    "plan_open": (c_char_p, POINTER(c_uint64)),
    "plan_size": (c_uint64, POINTER(c_uint64)),
    "plan_alloc": (c_int, c_uint64, c_void_p, POINTER(c_void_p)),
    "plan_find": (c_uint64, c_char_p, POINTER(c_uint64), POINTER(c_uint64)),
    "plan_close": (c_uint64,),
    "get_stats_json": (c_int, POINTER(c_char_p)),
    "set_graph_cache": (c_int, c_uint64),
    "tasks_create": (POINTER(c_int), c_size_t, POINTER(c_uint64)),
    "tasks_wait": (c_uint64,),
    "tasks_destroy": (c_uint64,),
    "tasks_get_stats": (c_uint64, c_void_p, c_size_t),
    "tasks_submit": (c_uint64, c_void_p, c_size_t),
    "data_create": (c_uint64, c_char_p, c_uint64, POINTER(c_uint64)),
    "data_register": (c_uint64, c_char_p, c_uint64, c_void_p, POINTER(c_uint64)),
    "data_create_with": (c_uint64, c_char_p, c_uint64, c_void_p, c_size_t, POINTER(c_uint64)),
    "data_push": (c_uint64, c_uint64),
    "data_fetch": (c_uint64, c_uint64, POINTER(c_void_p)),
    "data_destroy": (c_uint64, c_uint64),
    "scope_create": (c_uint64, c_int, POINTER(c_uint64)),
    "scope_add": (c_uint64, c_uint64, c_void_p, c_size_t),
    "scope_submit": (c_uint64, c_uint64),
    "scope_destroy": (c_uint64, c_uint64),
    "py_size": (c_char_p, POINTER(c_uint64)),
    "py_order": (c_int, c_void_p, c_void_p),
    "py_adopt": (c_void_p, POINTER(c_void_p)),
    "py_host": (c_uint64, POINTER(c_void_p), POINTER(c_void_p)),
    "py_lend": (c_void_p, POINTER(c_void_p)),
    "py_free": (c_void_p, c_void_p),
    "py_collect": (),
}


class Library:
    """Has an attribute for each of `FUNCTIONS`."""

    def __init__(self) -> None:
        library = open_library()
        try:
            self._last_error = library["vramp_last_error"]
            self.fail: Callable[[bytes], int] = library["vramp_fail"]
            functions = {name: library[f"vramp_{name}"] for name in FUNCTIONS}
            # These two fail only in a forked child, which has nothing to give back.
            self.py_release, stop = library["vramp_py_release"], library["vramp_py_stop"]
            # This one makes a Python object, and so keeps the GIL.
            signature = ctypes.PYFUNCTYPE(
                ctypes.py_object, POINTER(c_void_p), POINTER(DLTensor), c_int, c_int, c_void_p
            )
            self.py_capsule = signature(("vramp_py_capsule", library))
        except AttributeError as error:
            raise UnavailableError(f"the library does not match this package ({error}); {WAY_OUT}") from None
        self._last_error.restype = c_char_p
        for name, function in functions.items():
            function.argtypes, function.restype = FUNCTIONS[name], self._check
            setattr(self, name, function)
        # What is let go of later is left to the end of the process, when the driver may be gone.
        atexit.register(stop)

    def _check(self, status: int) -> None:
        if status:
            raise BY_STATUS.get(status, Error)(self._last_error().decode(errors="replace"))

    def __getattr__(self, name: str) -> Callable[..., None]:
        raise AttributeError(name)


_library: Library | None = None
_lock = threading.Lock()


def native() -> Library:
    global _library
    if _library is None:
        with _lock:
            _library = _library or Library()
    return _library


def result(kind: Any, function: Callable[..., None], *arguments: object) -> Any:
    """Calls a function whose last parameter is its result."""
    value = kind()
    function(*arguments, value)
    return value.value


def whole(name: str, value: int, bits: int = 63) -> int:
    """Checks an argument that ctypes would wrap around in silence."""
    number = operator.index(value)
    if not 0 <= number < 1 << bits:
        raise InvalidError(f"{name} is {number}, and must be from 0 to below 2**{bits}")
    return number


def device_number(device: int) -> int:
    return whole("device", device, 31)
