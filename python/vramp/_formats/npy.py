"""Reads the header of a NumPy `.npy` file, in versions 1 to 3 of the format."""

from __future__ import annotations

import ast
import itertools
import re
from typing import BinaryIO

from .._dtypes import DTYPES, DType
from .._layout import brief, layout_of
from .tensor import Tensor, check_size

MAGIC = b"\x93NUMPY"
MOST_HEADER_BYTES = 1 << 16
MOST_DEPTH = 16
LENGTH_BYTES = {(1, 0): 2, (2, 0): 4, (3, 0): 4}
NUMBERS = {"i": "int", "u": "uint", "f": "float", "c": "complex"}
REFUSED = {
    "O": "Python objects, which are pickled",
    "S": "strings",
    "a": "strings",
    "U": "strings",
    "V": "raw bytes, which is how NumPy saves bfloat16 and float8 (safetensors keeps those)",
    "M": "dates",
    "m": "time spans",
}
STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# With these alone there are no operators, so only brackets can make Python's parser recurse.
TOKEN = re.compile(rf"\s+|u?(?:{STRING})|-?[0-9]{{1,40}}(?![0-9])L?|True|False|[][(){{}}:,]")
NESTING = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


def read(file: BinaryIO, size: int) -> Tensor:
    check_size(len(MAGIC) + 2, size)
    major, minor = file.read(len(MAGIC) + 2)[len(MAGIC) :]
    if (major, minor) not in LENGTH_BYTES:
        raise ValueError(f"it has version {major}.{minor} of the .npy format, and vramp reads 1.0 to 3.0")
    width = LENGTH_BYTES[major, minor]
    length = int.from_bytes(file.read(width), "little")
    start = len(MAGIC) + 2 + width + length
    check_size(start, size)
    if length > MOST_HEADER_BYTES:
        raise ValueError(f"its header has {length} bytes, and the limit is {MOST_HEADER_BYTES}")
    header = parse(file.read(length).decode("utf-8" if major == 3 else "latin-1", "replace"))
    shape, fortran = header["shape"], header["fortran_order"]
    if not isinstance(shape, tuple) or not isinstance(fortran, bool):
        raise ValueError(
            f"its header is damaged: shape is {brief(shape)}, and fortran_order {brief(fortran)}"
        )
    layout = layout_of(shape, dtype_of(header["descr"]), fortran=fortran)
    check_size(start + layout.nbytes, size)
    if size > start + layout.nbytes:
        # Saving again to an open file appends an array, and NumPy then loads the first.
        file.seek(start + layout.nbytes)
        if file.read(len(MAGIC)) != MAGIC:
            raise ValueError(
                f"its header calls for {start + layout.nbytes} bytes, and it holds {size}; "
                "it may have been copied as text, so copy it again in binary"
            )
    return Tensor(layout, start)


def parse(text: str) -> dict[str, object]:
    damaged = ValueError(f"its header is damaged: {brief(text.strip())}")
    tokens, at = [], 0
    while at < len(text):
        match = TOKEN.match(text, at)
        if match is None:
            raise damaged
        tokens.append(match[0])
        at = match.end()
    # Python 2 wrote an L after long integers.
    tokens = [token.rstrip("L") for token in tokens if not token.isspace()]
    if max(itertools.accumulate(NESTING.get(token, 0) for token in tokens), default=0) > MOST_DEPTH:
        raise ValueError(f"its header is nested more than {MOST_DEPTH} deep, which is the limit")
    for before, token in zip(tokens, tokens[1:]):
        # A call, an index or a subtraction, which could be chained without nesting.
        if token[0] in "([-" and before not in "([{:,":
            raise damaged
    try:
        tree = ast.parse(" ".join(tokens).replace("\\", "\\x5c"), mode="eval").body
        header = ast.literal_eval(tree)
    except (SyntaxError, ValueError, TypeError):
        raise damaged from None
    if not isinstance(tree, ast.Dict) or set(header) != {"descr", "fortran_order", "shape"}:
        raise damaged
    if len(tree.keys) > len(header):
        raise ValueError(f"its header has a duplicate key: {brief(text.strip())}")
    return dict(header)


def dtype_of(descr: object) -> DType:
    if isinstance(descr, (list, tuple)):
        raise ValueError("it holds a structured array; save each field as an array of its own")
    match = re.fullmatch(
        r"([<>|=]?)([A-Za-z?])([0-9]{0,9})(\[\w+\])?", descr if isinstance(descr, str) else ""
    )
    order, kind, width, _ = match.groups() if match else ("", "", "", "")
    if kind in REFUSED:
        raise ValueError(f"its dtype {descr!r} holds {REFUSED[kind]}; save an array of numbers")
    name = "bool" if kind + width in ("b1", "?") else f"{NUMBERS.get(kind)}{int(width or 0) * 8}"
    if name not in DTYPES:
        raise ValueError(f"no GPU framework takes its dtype {brief(descr)}; convert the array with astype")
    if order == ">" and DTYPES[name].bits > 8:
        raise ValueError(f"its dtype {descr!r} is big-endian; save array.astype('<{kind}{width}') instead")
    return DTYPES[name]
