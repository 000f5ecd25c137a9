"""Streams: vramp's own, and those of other libraries."""

from __future__ import annotations

import contextlib
import weakref
from ctypes import c_void_p
from typing import Any, Protocol, Union

from ._errors import InvalidError, StateError
from ._native import device_number, native, result, whole
from ._unique import refuse_copy

DEFAULT = 0
PER_THREAD = 2


class _ProtocolStream(Protocol):
    def __cuda_stream__(self) -> tuple[int, int]: ...


class _TorchStream(Protocol):
    @property
    def cuda_stream(self) -> int: ...


class _CupyStream(Protocol):
    @property
    def ptr(self) -> int: ...


StreamLike = Union[int, _ProtocolStream, _TorchStream, _CupyStream]
"""A stream's handle as a number, a stream of vramp, PyTorch or CuPy, or any object with `__cuda_stream__`."""


class Stream:
    """A stream that is ordered against no other. It is destroyed with the last reference to it."""

    __reduce__ = refuse_copy

    def __init__(self, *, device: int = 0) -> None:
        self._device = device_number(device)
        self._handle: int = result(c_void_p, native().stream_create, self._device)
        weakref.finalize(self, _destroy, self._device, self._handle).atexit = False

    @property
    def device(self) -> int:
        return self._device

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._handle


def _destroy(device: int, handle: int) -> None:
    # A forked child cannot, and need not.
    with contextlib.suppress(StateError):
        native().stream_destroy(device, handle)


def handle_of(stream: StreamLike | None, device: int) -> int:
    if stream is None:
        return DEFAULT
    if isinstance(stream, Stream) and stream.device != device:
        raise InvalidError(f"the stream is of device {stream.device}, and the call is about device {device}")
    handle: Any = stream
    if hasattr(stream, "__cuda_stream__"):
        # It was an attribute at first, and is a method now.
        protocol: Any = stream.__cuda_stream__
        version, handle = protocol() if callable(protocol) else protocol
        if version != 0:
            raise InvalidError(f"the stream speaks version {version} of __cuda_stream__; pass its handle")
    else:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if isinstance(handle, bool) or not hasattr(handle, "__index__"):
        raise TypeError(f"{stream!r} is not a stream; pass a handle, or a stream of vramp, PyTorch or CuPy")
    return whole("stream", handle, 64)


def synchronize(stream: StreamLike | None = None, *, device: int | None = None) -> None:
    """Waits for a stream's queued work. The device is that of a `Stream`, or else 0."""
    if device is None:
        device = stream.device if isinstance(stream, Stream) else 0
    native().stream_synchronize(device_number(device), handle_of(stream, device))
