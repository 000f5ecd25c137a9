"""Reads the header of a `.safetensors` file."""

from __future__ import annotations

import itertools
import json
import re
from typing import BinaryIO

from .._dtypes import DTYPES
from .._layout import brief, layout_of
from .tensor import Tensor, check_size

MOST_HEADER_BYTES = 100_000_000
MOST_DEPTH = 16
NAMES = {
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    "F6_E2M3": "float6_e2m3fn",
    "F6_E3M2": "float6_e3m2fn",
    "F4": "float4_e2m1fn_x2",
}
NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
NESTING = dict(zip(b"[{]}", (1, 1, -1, -1)))


def read(file: BinaryIO, size: int) -> dict[str, Tensor]:
    """The tensors come in the order of their bytes."""
    length = int.from_bytes(file.read(8), "little")
    if length > MOST_HEADER_BYTES:
        raise ValueError(f"its header claims {length} bytes, and the limit is {MOST_HEADER_BYTES}")
    check_size(8 + length, size)
    tensors = []
    for name, entry in parse(file.read(length)).items():
        if name != "__metadata__":
            try:
                tensors.append((name, tensor_of(entry, 8 + length)))
            except ValueError as error:
                raise ValueError(f"tensor {brief(name)}: {error}") from None
    tensors.sort(key=lambda named: (named[1].offset, named[1].layout.nbytes))
    check_size(max((tensor.offset + tensor.layout.nbytes for _, tensor in tensors), default=0), size)
    end, last = 8 + length, ""
    for name, tensor in tensors:
        if tensor.offset < end:
            raise ValueError(f"tensors {brief(last)} and {brief(name)} overlap; save the file again")
        if tensor.offset > end:
            raise ValueError(
                f"the {tensor.offset - end} bytes before tensor {brief(name)} belong to no tensor"
            )
        end, last = end + tensor.layout.nbytes, name
    if end < size:
        raise ValueError(
            f"its last {size - end} bytes belong to no tensor; "
            "it may have been copied as text, so copy it again in binary"
        )
    return dict(tensors)


def parse(header: bytes) -> dict[str, object]:
    # Python's parser recurses, and how deep it may go is not this module's to choose.
    outside_strings = b"".join(re.sub(rb"\\.", b"", header).split(b'"')[::2])
    depths = itertools.accumulate(map(NESTING.__getitem__, outside_strings.translate(None, NOT_BRACKETS)))
    if any(map(MOST_DEPTH.__lt__, depths)):
        raise ValueError(f"its header is nested more than {MOST_DEPTH} deep, which is the limit")
    try:
        return dict(json.loads(header.decode(), object_pairs_hook=without_duplicates, parse_int=integer))
    except (UnicodeDecodeError, json.JSONDecodeError) as error:
        raise ValueError(f"its header is damaged, and is not JSON in UTF-8 ({error})") from None


def integer(digits: str) -> int:
    if len(digits) > 40:
        raise ValueError(f"its header has a number of {len(digits)} digits, which overflows")
    return int(digits)


def without_duplicates(pairs: list[tuple[str, object]]) -> dict[str, object]:
    seen: dict[str, object] = {}
    for key, value in pairs:
        if key in seen:
            raise ValueError(f"its header has the duplicate key {brief(key)}; save the file again")
        seen[key] = value
    return seen


def tensor_of(entry: object, start: int) -> Tensor:
    if not isinstance(entry, dict) or not entry.keys() >= {"dtype", "shape", "data_offsets"}:
        raise ValueError(f"{brief(entry)} lacks one of dtype, shape and data_offsets")
    kind, shape, offsets = entry["dtype"], entry["shape"], entry["data_offsets"]
    if not isinstance(kind, str) or kind not in NAMES:
        raise ValueError(f"vramp does not know the dtype {brief(kind)}; it reads {', '.join(NAMES)}")
    if not isinstance(shape, list):
        raise ValueError(f"the shape {brief(shape)} is not a list")
    if kind == "F4":
        if not shape or type(shape[-1]) is not int or shape[-1] % 2:
            raise ValueError(
                f"F4 numbers load in pairs, and the shape {brief(shape)} has no even last extent"
            )
        shape = [*shape[:-1], shape[-1] // 2]
    layout = layout_of(shape, DTYPES[NAMES[kind]])
    is_pair = isinstance(offsets, list) and len(offsets) == 2 and all(type(n) is int for n in offsets)
    if not is_pair or not 0 <= offsets[0] <= offsets[1]:
        raise ValueError(f"the data_offsets {brief(offsets)} are not a start and an end")
    if offsets[1] - offsets[0] != layout.nbytes:
        raise ValueError(
            f"{kind} of shape {brief(entry['shape'])} takes {layout.nbytes} bytes, "
            f"and its data_offsets span {offsets[1] - offsets[0]}"
        )
    return Tensor(layout, start + offsets[0])
