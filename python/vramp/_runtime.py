"""Settings and the budget."""

from __future__ import annotations

import os
from ctypes import c_char_p, c_int, c_uint64
from typing import Literal, Sequence

from ._errors import InvalidError
from ._native import device_number, native, result, whole


def configure(
    *,
    vram: int | str | None = None,
    host: int | str | None = None,
    disk: str | os.PathLike[str] | None = None,
    policy: Literal["predict", "lru"] | None = None,
    backend: Literal["cuda", "hip", "cpu"] | None = None,
    devices: Sequence[int] | str | None = None,
    graph_cache: int | str | None = None,
) -> None:
    """Sets options before any device has started. They are those of `vramp run`, whose own win.

    Sizes are bytes, or text such as "4GiB" or "50%". `disk` is "DIR" or "DIR:SIZE". `devices` gives
    each device's GPU: [0, 0] makes two of the first.
    """
    options = {"backend": backend, "vram": vram, "host": host, "disk": disk, "policy": policy}
    if devices is not None and not isinstance(devices, str):
        devices = ",".join(map(str, devices))
    options.update(devices=devices, graph_cache=graph_cache)
    for key, value in options.items():
        if value is not None:
            native().configure(
                key.encode(), c_string(value if isinstance(value, os.PathLike) else str(value))
            )


def c_string(text: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise InvalidError(f"{text!r} has a null character; take it out")
    return encoded


def size_of(name: str, size: int | str) -> int:
    if isinstance(size, str):
        return int(result(c_uint64, native().py_size, c_string(size)))
    return whole(name, size, 64)


def backend() -> str:
    """One of "cuda", "hip" and "cpu"."""
    return str(result(c_char_p, native().backend).decode())


def sees_launches() -> bool:
    """Whether vramp sees the program's kernels, as under `vramp run`, so that they need no pins."""
    return bool(result(c_int, native().sees_launches))


def device_count() -> int:
    """The number of devices, which are numbered from 0."""
    return int(result(c_int, native().device_count))


def get_budget(*, device: int = 0) -> int:
    """The most bytes of VRAM that vramp may hold."""
    return int(result(c_uint64, native().get_budget, device_number(device)))


def set_budget(nbytes: int | str, *, device: int = 0) -> None:
    """Changes the budget. Lowering it pages buffers out."""
    native().py_collect()
    native().set_budget(device_number(device), size_of("nbytes", nbytes))


def trim(keep: int | str = 0, *, device: int = 0) -> None:
    """Gives unused VRAM back to the driver, until at most `keep` bytes are held or none is unused."""
    native().py_collect()
    native().trim(device_number(device), size_of("keep", keep))


def set_release_threshold(nbytes: int | str, *, device: int = 0) -> None:
    """Has unused VRAM go back while more than `nbytes` are held: at `synchronize`, and when idle."""
    native().set_release_threshold(device_number(device), size_of("nbytes", nbytes))


def set_graph_cache(nbytes: int | str, *, device: int = 0) -> None:
    """Changes the most memory that cached graphs may take. 0 turns the cache off."""
    native().set_graph_cache(device_number(device), size_of("nbytes", nbytes))
