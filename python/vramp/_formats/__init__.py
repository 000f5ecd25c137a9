"""Tells a file's format by its content, and reads its header. Nothing here needs a device."""

from __future__ import annotations

import os
import stat
from typing import BinaryIO

from .._errors import FormatError
from . import npy, safetensors
from .tensor import Tensor

__all__ = ["Tensor", "read_header"]

SAVE_AGAIN = "save its arrays as .npy or .safetensors"
PICKLE = f"a pickle, which could run code; {SAVE_AGAIN}"
OTHER_FORMATS = {
    b"PK\x03\x04": f"a zip archive, as .npz files and PyTorch checkpoints are; unzip it, or {SAVE_AGAIN}",
    b"PK\x05\x06": "an empty zip archive or .npz file",
    b"version https://git-lfs": "a Git LFS pointer, not the data; run git lfs pull",
    b"\x1f\x8b": "compressed with gzip; unpack it",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it",
    b"\xfd7zXZ": "compressed with xz; unpack it",
    b"BZh": "compressed with bzip2; unpack it",
    b"\x89HDF": f"an HDF5 file; {SAVE_AGAIN}",
    b"GGUF": f"a GGUF file; {SAVE_AGAIN}",
    b"<": "a web page or other markup, not the data; download it again",
    b"{": "JSON text; if it is the index of a sharded model, load each file that it names",
    b"(": PICKLE,
    b"cnumpy": PICKLE,
    **{bytes([0x80, protocol]): PICKLE for protocol in range(2, 6)},
}


def read_header(path: str) -> tuple[Tensor | dict[str, Tensor], os.stat_result]:
    """Every tensor that it returns lies within the file that the status describes."""
    # Opening a pipe would wait for a writer.
    with open(path, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK)) as file:
        status = os.fstat(file.fileno())
        try:
            if not stat.S_ISREG(status.st_mode):
                raise ValueError("it is not a regular file; save the data in one")
            return read_any(file, status.st_size), status
        except ValueError as error:
            raise FormatError(f"cannot load {path}: {error}") from None


def read_any(file: BinaryIO, size: int) -> Tensor | dict[str, Tensor]:
    start = file.read(256)
    file.seek(0)
    if not start:
        raise ValueError("the file is empty; copy or download it again")
    if npy.MAGIC.startswith(start[: len(npy.MAGIC)]):
        return npy.read(file, size)
    # A safetensors file has no magic: it starts with a length, which may look like another format's.
    length, is_object = int.from_bytes(start[:8], "little"), start[8:].lstrip(b" \t\r\n")[:1] == b"{"
    fits = is_object and 8 + length <= size
    other = next((what for magic, what in OTHER_FORMATS.items() if start.startswith(magic)), None)
    if fits or (is_object and (other is None or length <= safetensors.MOST_HEADER_BYTES)):
        return safetensors.read(file, size)
    if size <= 8:
        raise ValueError(f"the file is truncated: {size} bytes hold no header; copy or download it again")
    raise ValueError(f"it is {other or f'neither .npy nor .safetensors: it starts with {start[:16]!r}'}")
