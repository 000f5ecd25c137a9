"""How an array's elements lie in its bytes."""

from __future__ import annotations

import math
from typing import NamedTuple, Sequence

from ._dtypes import DType

MOST_DIMENSIONS = 64
MOST_BYTES = (1 << 63) - 1


class Layout(NamedTuple):
    """A dense array, whose last index varies fastest, or its first in Fortran order."""

    shape: tuple[int, ...]
    dtype: DType
    fortran: bool
    nbytes: int

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
        strides, step = [], 1
        for extent in self.shape if self.fortran else self.shape[::-1]:
            strides.append(step)
            step *= max(extent, 1)
        return tuple(strides if self.fortran else strides[::-1])


def layout_of(shape: Sequence[object], dtype: DType, *, fortran: bool = False) -> Layout:
    """Raises `ValueError` for a shape that no array can have."""
    if len(shape) > MOST_DIMENSIONS:
        raise ValueError(f"the shape has {len(shape)} dimensions, and the limit is {MOST_DIMENSIONS}")
    extents = tuple(extent for extent in shape if type(extent) is int and extent >= 0)
    if len(extents) < len(shape):
        raise ValueError(f"the shape {brief(shape)} is not made of whole numbers from 0 up")
    bits = dtype.bits * dtype.lanes
    # An empty array has strides too, so its other extents must fit all the same.
    if math.prod(max(extent, 1) for extent in extents) * max(bits // 8, 1) > MOST_BYTES:
        raise ValueError("the shape overflows: it comes to 2**63 bytes or more")
    nbytes, spare = divmod(math.prod(extents) * bits, 8)
    if spare:
        raise ValueError(f"the shape {brief(shape)} of {dtype.name} does not fill whole bytes")
    # Where the two orders are the same bytes, C order suits every framework.
    return Layout(extents, dtype, fortran and nbytes > 0 and sum(n > 1 for n in extents) > 1, nbytes)


def brief(value: object) -> str:
    """A value from a file, cut down to suit a one-line message."""
    text = repr(value)
    return text if len(text) <= 120 else f"{text[:117]}..."
