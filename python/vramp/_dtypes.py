"""The types of elements, by the names that NumPy, PyTorch and JAX give them."""

from __future__ import annotations

from typing import NamedTuple

from ._errors import InvalidError


class DType(NamedTuple):
    """An element as DLPack describes it: a code, and `lanes` numbers of `bits` each."""

    name: str
    code: int
    bits: int
    lanes: int = 1


DTYPES = {
    dtype.name: dtype
    for dtype in (
        *(DType(f"int{bits}", 0, bits) for bits in (8, 16, 32, 64)),
        *(DType(f"uint{bits}", 1, bits) for bits in (8, 16, 32, 64)),
        *(DType(f"float{bits}", 2, bits) for bits in (16, 32, 64)),
        DType("bfloat16", 4, 16),
        *(DType(f"complex{bits}", 5, bits) for bits in (64, 128)),
        DType("bool", 6, 8),
        DType("float8_e4m3fn", 10, 8),
        DType("float8_e4m3fnuz", 11, 8),
        DType("float8_e5m2", 12, 8),
        DType("float8_e5m2fnuz", 13, 8),
        DType("float8_e8m0fnu", 14, 8),
        DType("float6_e2m3fn", 15, 6),
        DType("float6_e3m2fn", 16, 6),
        DType("float4_e2m1fn_x2", 17, 4, 2),
    )
}


# The code of each format of the buffer protocol.
FORMATS = {
    **dict.fromkeys("bhilqn", 0),
    **dict.fromkeys("BHILQN", 1),
    **dict.fromkeys("efd", 2),
    **dict.fromkeys(("Zf", "Zd"), 5),
    "?": 6,
}


def holds(view: memoryview, dtype: DType) -> bool:
    """Whether its elements are of this type. Unsigned ones stand for types that Python has no format for."""
    code = dtype.code if dtype.code in FORMATS.values() else 1
    return (FORMATS.get(view.format.lstrip("@=<")), 8 * view.itemsize) == (code, dtype.bits * dtype.lanes)


def dtype_of(given: object) -> DType:
    """Takes a name, or a framework's own dtype or scalar type."""
    name = given.__name__.rstrip("_") if isinstance(given, type) else str(given).rpartition("torch.")[2]
    if name not in DTYPES:
        raise InvalidError(f"vramp has no dtype {name!r}; use one of {', '.join(DTYPES)}")
    return DTYPES[name]
