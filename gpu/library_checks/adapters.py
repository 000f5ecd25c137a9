"""PyTorch, CuPy and JAX behind the same few calls."""

import importlib
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .device import DEVICE

COMMON = ("BOOL", "U8", "I8", "U16", "I16", "U32", "I32", "U64", "I64", "F16", "F32", "F64", "C64")
NARROW = ("BF16", "F8_E4M3", "F8_E5M2", "F8_E4M3FNUZ", "F8_E5M2FNUZ", "F8_E8M0")


@dataclass(frozen=True)
class Adapter:
    dtypes: tuple[str, ...]
    take: Callable[[Any], Any]
    address: Callable[[Any], int]
    to_numpy: Callable[[Any], Any]
    to_bytes: Callable[[Any], bytes]
    side_stream: Callable[[], tuple[Any, int]] | None
    """Makes a stream that is ordered against no other: a context manager, and its handle."""


def of_torch(torch: Any) -> Adapter:
    def side_stream() -> tuple[Any, int]:
        return (stream := torch.cuda.Stream()), stream.cuda_stream

    return Adapter(
        (*COMMON, *NARROW, "F4"),
        torch.from_dlpack,
        lambda tensor: tensor.data_ptr(),
        lambda tensor: tensor.cpu().numpy(),
        lambda tensor: tensor.view(torch.uint8).cpu().numpy().tobytes(),
        side_stream if DEVICE == "cuda" else None,
    )


def of_cupy(cupy: Any) -> Adapter:
    def side_stream() -> tuple[Any, int]:
        return (stream := cupy.cuda.Stream(non_blocking=True)), stream.ptr

    return Adapter(
        (*COMMON, "BF16") if importlib.util.find_spec("ml_dtypes") else COMMON,
        cupy.from_dlpack,
        lambda array: array.data.ptr,
        lambda array: array.get(),
        lambda array: array.view("uint8").get().tobytes(),
        side_stream,
    )


def of_jax(jax: Any) -> Adapter:
    import numpy

    jax.config.update("jax_enable_x64", True)
    return Adapter(
        (*COMMON, *NARROW),
        importlib.import_module("jax.dlpack").from_dlpack,
        lambda array: array.unsafe_buffer_pointer(),
        numpy.asarray,
        lambda array: numpy.asarray(array).tobytes(),
        None,
    )


def adapter_of(name: str) -> Adapter:
    return {"torch": of_torch, "cupy": of_cupy, "jax": of_jax}[name](importlib.import_module(name))
