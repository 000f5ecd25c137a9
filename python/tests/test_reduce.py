"""Reductions against NumPy, on the CPU back end."""

import re

import numpy as np
import pytest
from support import BUDGET, ROOT, python

import vramp
from vramp._reduce import OPS, TYPES

pytestmark = pytest.mark.usefixtures("runtime")


def on_device(array, **options):
    buffer = vramp.empty(array.shape, array.dtype, **options)
    buffer.upload(array)
    return buffer


def test_the_names_are_those_of_the_header():
    header = (ROOT / "crates/vramp-capi/include/vramp.h").read_text()
    assert [name.lower() for name in re.findall(r"VRAMP_(?:OP|TYPE)_(\w+) =", header)] == [*OPS, *TYPES]


@pytest.mark.parametrize("dtype", [*list(TYPES)[:8], "float16", "float32", "float64"])
def test_buffers_of_other_streams_and_arrays_agree_with_numpy(dtype):
    a, b = np.random.default_rng(0).integers(0, 100, (2, 3, 37)).astype(dtype)
    for op, model in {"sum": np.add, "product": np.multiply, "min": np.minimum, "max": np.maximum}.items():
        left, right, out = on_device(a, stream=vramp.Stream()), on_device(b), np.empty_like(a)
        vramp.reduce(op, left, right, out)
        vramp.reduce(op, a, right)
        assert out.tobytes() == right.download() == model(a, b).tobytes()


def test_pairs_are_named_by_dtype():
    a, b = np.int32([[1, 7], [5, 7], [3, 9]]), np.int32([[2, 0], [4, 8], [3, 2]])
    vramp.reduce("minloc", a, b, dtype="int_int")
    assert b.tolist() == [[1, 7], [4, 8], [3, 2]]


def test_a_buffer_may_be_larger_than_the_budget():
    numbers = np.arange(BUDGET // 4 + 99999, dtype="uint32")
    buffer = on_device(numbers)
    vramp.reduce("sum", buffer, buffer)
    assert buffer.download() == (2 * numbers).tobytes()


@pytest.mark.parametrize(
    ("op", "other", "dtype", "words"),
    [
        ("mean", (3, "float32"), None, "no operation 'mean'"),
        ("bit_or", (3, "float32"), None, "not defined for float32"),
        ("sum", (4, "float32"), None, "one shape"),
        ("sum", (3, "int32"), None, "float32 and int32"),
        ("minloc", (3, "float32"), "float_int", "no whole number"),
        ("sum", (3, "float32"), "float8_e5m2", "cannot reduce"),
    ],
)
def test_senseless_calls_are_refused(op, other, dtype, words):
    with pytest.raises(vramp.InvalidError, match=words):
        vramp.reduce(op, vramp.empty(3, "float32"), vramp.empty(*other), dtype=dtype)


def test_the_library_pages_an_operand_of_another_device():
    program = """
import numpy as np, vramp
from vramp._native import native
vramp.configure(backend="cpu", devices="0,0", vram="16MiB", host="128MiB")
numbers = np.arange(5 << 20, dtype="uint32")
here, there = (vramp.empty(numbers.shape, "uint32", device=device) for device in (0, 1))
here.upload(numbers), there.upload(numbers)
native().reduce(0, 0, 5, here.address, there.address, there.address, numbers.size, 0)
vramp.synchronize()
print(there.download() == (2 * numbers).tobytes())
"""
    assert python("-c", program) == "True\n"
