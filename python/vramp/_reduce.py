"""Element-wise reductions of buffers and of other libraries' arrays."""

from __future__ import annotations

import contextlib
from typing import Any

from ._arrays import span_of
from ._buffer import Buffer
from ._dlpack import HOST, place_of
from ._dtypes import dtype_of
from ._errors import InvalidError
from ._native import native
from ._streams import StreamLike, handle_of

# Both are in the order of vramp.h. A type comes with its bytes.
OPS = (
    "sum",
    "product",
    "min",
    "max",
    "logical_and",
    "logical_or",
    "logical_xor",
    "bit_and",
    "bit_or",
    "bit_xor",
    "minloc",
    "maxloc",
)
TYPES = {
    "int8": 1,
    "uint8": 1,
    "int16": 2,
    "uint16": 2,
    "int32": 4,
    "uint32": 4,
    "int64": 8,
    "uint64": 8,
    "float16": 2,
    "bfloat16": 2,
    "float32": 4,
    "float64": 8,
    "complex64": 8,
    "complex128": 16,
    "bool": 1,
    "byte": 1,
    "float_int": 8,
    "double_int": 16,
    "long_int": 16,
    "short_int": 8,
    "int_int": 8,
    "float_float": 8,
    "double_double": 16,
}


def _type_of(operands: tuple[Any, ...], given: object) -> str:
    if isinstance(given, str) and given in TYPES:
        return given
    names = {dtype_of(dtype).name for dtype in ([x.dtype for x in operands] if given is None else [given])}
    if len(names) > 1:
        raise InvalidError(f"the operands are of {' and '.join(sorted(names))}; convert them to one dtype")
    name = names.pop()
    if name not in TYPES:
        raise InvalidError(f"cannot reduce {name}; use one of {', '.join(TYPES)}")
    return name


def reduce(
    op: str, a: Any, b: Any, out: Any = None, *, dtype: object = None, stream: StreamLike | None = None
) -> None:
    """Sets `out[i] = a[i] op b[i]` in stream order. Without `out`, the result replaces `b`, as in MPI.

    The operands are buffers, or contiguous arrays of PyTorch or CuPy, of one shape and dtype. `dtype`
    reads their bytes as another type, such as the pair "float_int". The default stream is that of `out`.
    """
    if op not in OPS:
        raise InvalidError(f"there is no operation {op!r}; use one of {', '.join(OPS)}")
    operands = (a, b, b if out is None else out)
    spans = {n: span_of(x, to_change=n == 2) for n, x in enumerate(operands) if not isinstance(x, Buffer)}
    name, places = _type_of(operands, dtype), [spans.get(n, x) for n, x in enumerate(operands)]
    if len({(tuple(x.shape), place.nbytes) for x, place in zip(operands, places)}) > 1:
        shapes = ", ".join(f"{x.dtype}{list(x.shape)}" for x in operands)
        raise InvalidError(f"the operands are {shapes}; give them one shape and size")
    if len({isinstance(x, Buffer) and x._layout.fortran for x in operands}) > 1:
        raise InvalidError("some operands are in Fortran order and some in C order; give them one order")
    if len({place.device for place in places}) > 1:
        raise InvalidError("the operands are on different devices; move them to one")
    device, (count, rest) = places[2].device, divmod(places[2].nbytes, TYPES[name])
    if rest:
        raise InvalidError(f"{places[2].nbytes} bytes are no whole number of {name}, which has {TYPES[name]}")

    with contextlib.ExitStack() as stack:
        buffers = [x for x in operands if isinstance(x, Buffer)]
        # In one order, so that two threads cannot wait for each other.
        for buffer in sorted(buffers, key=lambda buffer: id(buffer._lock)):
            stack.enter_context(buffer._lock)
        addresses, is_named = [place.address for place in places], stream is not None
        if stream is None:
            stream = spans[2].stream if 2 in spans else operands[2]._stream
        handle = handle_of(stream, device)
        for buffer in buffers:
            buffer._move_to(handle if stream is None else stream)
        # The frameworks' work is on their own streams, unless the caller says where it is.
        others = set() if is_named else {span.stream for span in spans.values()} - {handle}
        for other in others:
            native().py_order(device, other, handle)
        native().reduce(device, OPS.index(op), list(TYPES).index(name), *addresses, count, handle)
        for other in others:
            native().py_order(device, handle, other)
        if spans and place_of(device) == HOST:
            # The arrays' later work is on no stream.
            native().stream_synchronize(device, handle)
