"""Finds the bytes of other libraries' arrays, and the stream that their work is on."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

from . import _dlpack
from ._errors import InvalidError
from ._runtime import device_count
from ._streams import DEFAULT


class Span(NamedTuple):
    device: int
    address: int
    nbytes: int
    stream: int


def span_of(array: Any, *, to_change: bool) -> Span:
    if not hasattr(array, "__dlpack_device__"):
        raise TypeError(f"{type(array).__name__} is not a vramp.Buffer or an array of PyTorch or CuPy")
    kind, ordinal = array.__dlpack_device__()
    place = (_dlpack.CUDA if kind == _dlpack.CUDA_MANAGED else int(kind), ordinal or 0)
    device = next((number for number in range(device_count()) if _dlpack.place_of(number) == place), None)
    if device is None:
        raise InvalidError(f"the array is on none of vramp's devices (DLPack's {place}); move it to the GPU")
    on_gpu, torch = place != _dlpack.HOST, sys.modules.get("torch")
    if torch is not None and isinstance(array, torch.Tensor):
        # Its array interface refuses parameters and the newer dtypes, and names no stream.
        if array.layout != torch.strided or not array.is_contiguous() or array.is_conj() or array.is_neg():
            raise InvalidError("the tensor is not plain and contiguous; pass a copy that is")
        stream = torch.cuda.current_stream(array.device).cuda_stream if on_gpu else DEFAULT
        return Span(device, array.data_ptr(), array.numel() * array.element_size(), stream)
    if hasattr(array, "block_until_ready"):
        # JAX names no stream either.
        array.block_until_ready()
    interface = getattr(array, "__cuda_array_interface__" if on_gpu else "__array_interface__", None)
    if interface is None:
        raise TypeError(f"{type(array).__name__} has no array interface; pass a PyTorch or CuPy view of it")
    if interface.get("strides") is not None:
        raise InvalidError("the array is not contiguous in C order; pass a copy that is")
    address, is_read_only = interface["data"]
    if interface["typestr"][1] == "O" or (to_change and is_read_only):
        raise InvalidError("the array is read-only or holds objects; pass a writable array of numbers")
    return Span(device, address, array.nbytes, interface.get("stream") or DEFAULT)
