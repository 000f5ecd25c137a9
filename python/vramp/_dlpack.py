"""DLPack's devices and capsules."""

from __future__ import annotations

import ctypes
from ctypes import c_int, c_int64, c_void_p

from ._holds import Hold
from ._layout import Layout
from ._native import DLTensor, native, result
from ._runtime import backend

CPU, CUDA, ROCM, CUDA_MANAGED = 1, 2, 10, 13
HOST = (CPU, 0)
NO_WAIT = -1

# The library does not link to Python, so it is handed what it calls.
PYTHON = (c_void_p * 3)(
    *(
        ctypes.cast(ctypes.pythonapi[f"PyCapsule_{name}"], c_void_p)
        for name in ("New", "IsValid", "GetPointer")
    )
)


def on_gpu(ordinal: int) -> tuple[int, int]:
    return ROCM if backend() == "hip" else CUDA, ordinal


def place_of(device: int) -> tuple[int, int]:
    ordinal = result(c_int, native().device_ordinal, device)
    return HOST if ordinal < 0 else on_gpu(ordinal)


def capsule(hold: Hold, layout: Layout, place: tuple[int, int], *, versioned: bool, copied: bool) -> object:
    """Gives a capsule a loan of its own."""
    loan, dtype, extents = hold.lend(), layout.dtype, c_int64 * len(layout.shape)
    shape, strides = extents(*layout.shape), extents(*layout.strides)
    tensor = DLTensor(loan.address, *place, len(shape), dtype.code, dtype.bits, dtype.lanes, shape, strides)
    return native().py_capsule(loan.pointer, tensor, versioned, copied, PYTHON)
