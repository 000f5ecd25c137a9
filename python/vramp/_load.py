"""Opens `.npy` and `.safetensors` files as buffers, or as a framework's tensors."""

from __future__ import annotations

import contextlib
import importlib
import os
from typing import Any, Callable, Iterable, Literal, overload

from ._buffer import Buffer, allocate
from ._errors import Error, FileError, FormatError, InvalidError
from ._files import File
from ._formats import Tensor, read_header
from ._layout import brief
from ._native import Part, device_number, native
from ._streams import StreamLike, handle_of

Framework = Literal["torch", "cupy", "jax"]
IMPORTERS = {"torch": "torch", "cupy": "cupy", "jax": "jax.dlpack"}


@overload
def load(
    path: str | os.PathLike[str],
    *,
    framework: None = None,
    lazy: bool = False,
    device: int = 0,
    stream: StreamLike | None = None,
) -> Buffer | dict[str, Buffer]: ...


@overload
def load(
    path: str | os.PathLike[str],
    *,
    framework: Framework,
    lazy: bool = False,
    device: int = 0,
    stream: StreamLike | None = None,
) -> Any: ...


def load(
    path: str | os.PathLike[str],
    *,
    framework: Framework | None = None,
    lazy: bool = False,
    device: int = 0,
    stream: StreamLike | None = None,
) -> Any:
    """Gives a `.npy` file's array, or a `.safetensors` file's arrays by name, ready for any stream.

    They are `Buffer`s, or tensors of `framework` over the same memory. With `lazy` they are
    file-backed, as from `File.map`. A load that fails leaves nothing allocated.
    """
    if framework is not None and framework not in IMPORTERS:
        raise InvalidError(f"the framework is {framework!r}, and must be one of {', '.join(IMPORTERS)}")
    path, device = os.fsdecode(path), device_number(device)
    header, status = read_header(path)
    tensors = {"": header} if isinstance(header, Tensor) else header
    convert = None if framework is None else importlib.import_module(IMPORTERS[framework]).from_dlpack
    if framework == "jax":
        check_for_jax(path, tensors.values())
    buffers: dict[str, Buffer] = {}
    loaded: dict[str, Any] = {}
    try:
        with File(path) as file:
            if identity(os.stat(path)) != identity(status):
                raise FileError(f"{path} changed while it was being opened; load it once its writer is done")
            for name, (layout, offset) in tensors.items():
                buffers[name] = (
                    file._map(layout, offset, device) if lazy else allocate(layout, device, stream)
                )
            if not lazy:
                fill(file, buffers, tensors, device, handle_of(stream, device))
        for name, buffer in buffers.items():
            loaded[name] = buffer if convert is None else converted(convert, buffer, path, name)
    except BaseException:
        # The traceback would keep them alive, just when memory may be short.
        loaded.clear()
        for buffer in buffers.values():
            with contextlib.suppress(Error):
                buffer.free()
        raise
    return loaded[""] if isinstance(header, Tensor) else loaded


def identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def fill(
    file: File, buffers: dict[str, Buffer], tensors: dict[str, Tensor], device: int, stream: int
) -> None:
    parts = [Part(b.address, tensors[name].offset, b.nbytes) for name, b in buffers.items() if b.nbytes]
    if parts:
        native().file_read(device, file._open(), (Part * len(parts))(*parts), len(parts), stream)
        native().stream_synchronize(device, stream)
    for buffer in buffers.values():
        buffer._stream = None


def check_for_jax(path: str, tensors: Iterable[Tensor]) -> None:
    """JAX would cut these down to 32 bits without a word."""
    if not importlib.import_module("jax").config.jax_enable_x64:
        for name in (tensor.layout.dtype.name for tensor in tensors):
            if name in ("int64", "uint64", "float64", "complex128"):
                raise FormatError(f"cannot load {path}: JAX would narrow its {name}; set JAX_ENABLE_X64=1")


def converted(convert: Callable[[Buffer], Any], buffer: Buffer, path: str, name: str) -> Any:
    try:
        return convert(buffer)
    except Error:
        raise
    except Exception as error:
        what = f"tensor {brief(name)}" if name else "its array"
        cause = str(error).partition("\n")[0]
        raise FormatError(
            f"cannot load {path}: the framework refuses {what}, of {buffer.dtype} ({cause}); "
            "leave out framework= to get buffers"
        ) from error
