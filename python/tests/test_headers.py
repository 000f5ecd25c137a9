"""Files that must be refused, by name and cause, from their headers alone."""

import gzip
import io
import os
import pickle
import random

import numpy as np
import pytest
from safetensors import SafetensorError, deserialize
from safetensors.numpy import save
from support import entry, npy, safetensors

import vramp
from vramp._formats import read_any


def saved(array, writer=np.save):
    file = io.BytesIO()
    writer(file, array)
    return file.getvalue()


def described(descr="'<f4'", shape="(2,)", order="False", **rest):
    return npy(f"{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}}}", bytes(8), **rest)


GOOD_NPY = saved(np.asfortranarray(np.arange(12, dtype="i2").reshape(3, 4)))
GOOD_SAFETENSORS = save(
    {"a": np.ones((2, 3), "f4"), "b": np.ones(0, "u1"), "c": np.ones(5, "i2")}, {"k": "v"}
)
PAIR = b'{"dtype": "U8", "shape": [2], "data_offsets": [0, 2]}'

REFUSED = [
    (b"", "is empty"),
    (GOOD_NPY[:-1], f"calls for {len(GOOD_NPY)} bytes, and it holds {len(GOOD_NPY) - 1}"),
    (GOOD_NPY.replace(b"\n", b"\r\n"), "copied as text"),
    (described(shape="(1000000000000000,)"), "truncated"),
    (described(shape=f"({1 << 32}, {1 << 32})"), "overflows"),
    (described(shape=f"(0, {1 << 62}, 4)"), "overflows"),
    (described(shape="(-2,)"), "whole numbers"),
    (described(shape="(True, 2)"), "whole numbers"),
    (described(shape=str((1,) * 65)), "65 dimensions, and the limit is 64"),
    (described(shape="2"), "shape is 2"),
    (described(order="'no'"), "fortran_order 'no'"),
    (described(order="False, 'shape': (1, 2)"), "duplicate key"),
    (described(shape="(" * 5000 + ")" * 5000), "nested more than 16"),
    (described(shape="()" * 20000), "damaged"),
    (described(shape="1" + "-1" * 20000), "damaged"),
    (described(shape="9" * 60000), "damaged"),
    (described(shape="'\\" * 30000), "damaged"),
    (described(shape="__import__('os')"), "damaged"),
    (described(shape="(2,)" + " " * 70000, version=2), "the limit is 65536"),
    (described(version=4), "version 4.0"),
    (saved(np.ones(2, ">f4")), "'>f4' is big-endian"),
    (saved(np.array([{}])), "Python objects"),
    (saved(np.array(["a"])), "strings"),
    (saved(np.array([b"a"])), "strings"),
    (saved(np.zeros(2, "V2")), "bfloat16"),
    (saved(np.zeros(2, "i4,f4")), "structured"),
    (saved(np.zeros(2, [("it's", "i4", (2,))])), "structured"),
    (saved(np.zeros(2, "M8[ns]")), "dates"),
    (described(descr="'<f16'"), "dtype '<f16'"),
    (saved(np.ones(2), np.savez), ".npz"),
    (saved(np.ones(2), np.savez_compressed), ".npz"),
    *((pickle.dumps(np.ones(2), protocol), "pickle") for protocol in range(6)),
    (gzip.compress(GOOD_NPY), "gzip"),
    (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
    (b"<!DOCTYPE html><html></html>", "web page"),
    (b'{"weight_map": {"a": "b.safetensors"}}', "sharded"),
    (b"1.5,2.5,3.5,4.5\n", "neither .npy nor .safetensors"),
    (GOOD_SAFETENSORS[:-1], "truncated"),
    (GOOD_SAFETENSORS + b"\n", "last 1 bytes belong to no tensor"),
    ((1 << 63).to_bytes(8, "little") + b"{}", "the limit is 100000000"),
    (safetensors({"a": entry("U8", [1 << 50], 0, 1 << 50)}), "truncated"),
    (safetensors({"a": entry("F32", [1 << 62], 0, 0)}), "tensor 'a': the shape overflows"),
    (safetensors({"a": entry("F32", [2], 0, 4)}, bytes(4)), "takes 8 bytes, and its data_offsets span 4"),
    (
        safetensors({"a": entry("U8", [2], 0, 2), "b": entry("U8", [2], 1, 3)}, bytes(3)),
        "'a' and 'b' overlap",
    ),
    (safetensors({"a": entry("U8", [2], 1, 3)}, bytes(3)), "1 bytes before tensor 'a'"),
    (safetensors({"a": entry("U8", [2], -2, 0)}), "not a start and an end"),
    (safetensors({"a": entry("U8", [2], 0.0, 2.0)}, bytes(2)), "not a start and an end"),
    (safetensors({"a": entry("U8", [2.0], 0, 2)}, bytes(2)), "whole numbers"),
    (safetensors({"a": entry("Q3", [2], 0, 2)}, bytes(2)), "dtype 'Q3'"),
    (safetensors({"a": entry("F4", [2, 3], 0, 3)}, bytes(3)), "in pairs"),
    (safetensors({"a": entry("F6_E2M3", [3], 0, 3)}, bytes(3)), "whole bytes"),
    (safetensors({"a\nb": 1}), "lacks one of"),
    (safetensors(b'{"a": %b, "\\u0061": %b}' % (PAIR, PAIR), bytes(2)), "duplicate key 'a'"),
    (safetensors(b'{"a\\"": ' + b"[" * 1000000), "nested more than 16"),
    (safetensors(b'{"a": ' + b"9" * 1000000 + b"}"), "1000000 digits"),
    (safetensors(b'{"\xff": 1}'), "UTF-8"),
]


@pytest.mark.parametrize(("content", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_a_bad_file_is_refused_before_the_library_is_asked(tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr(vramp._load, "File", None)
    (path := tmp_path / "data").write_bytes(content)
    with pytest.raises(vramp.FormatError) as caught:
        vramp.load(path)
    start, _, rest = str(caught.value).partition(f"{path}: ")
    assert start == "cannot load " and cause in rest and "\n" not in rest and len(rest) < 400


def test_what_is_no_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(vramp.FormatError, match="pipe: it is not a regular file"):
        vramp.load(tmp_path / "pipe")
    with pytest.raises(FileNotFoundError, match="missing"):
        vramp.load(tmp_path / "missing")
    with pytest.raises(IsADirectoryError, match=tmp_path.name):
        vramp.load(tmp_path)


@pytest.mark.parametrize("good", [GOOD_NPY, GOOD_SAFETENSORS], ids=["npy", "safetensors"])
def test_a_file_cut_anywhere_is_called_truncated(good):
    for size in range(1, len(good)):
        with pytest.raises(ValueError, match="truncated"):
            read_any(io.BytesIO(good[:size]), size)


def test_a_length_that_looks_like_another_format_does_not_mislead():
    for length in (ord("{"), ord("<"), ord("("), 0x280, 0x8B1F):
        content = safetensors(b"{}".ljust(length))
        assert read_any(io.BytesIO(content), len(content)) == {}


def mutants(good, count):
    """Those that are read at all, each with what its header says."""
    for seed in range(count):
        chance, content = random.Random(seed), bytearray(good)
        for _ in range(chance.randint(1, 3)):
            at, width = chance.randrange(len(content)), chance.choice((0, 1, 1, 1, 1, 4))
            pool = chance.choice((b"0123456789", b"()[]{},:'\"\\ -L<>|.", good, range(256)))
            content[at : at + width] = chance.choices(pool, k=chance.choice((width, width, width, 0, 2)))
        try:
            yield seed, bytes(content), read_any(io.BytesIO(content), len(content))
        except ValueError as error:
            assert type(error) is ValueError and "\n" not in str(error), seed


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
def test_a_damaged_npy_header_is_refused_or_read_as_numpy_reads_it():
    compared = 0
    for seed, content, (layout, offset) in mutants(GOOD_NPY, 4000):
        strides = [stride * layout.dtype.bits // 8 for stride in layout.strides]
        ours = np.ndarray(layout.shape, layout.dtype.name, content, offset, strides)
        try:
            theirs = np.load(io.BytesIO(content))
        except Exception:
            continue
        assert (ours.dtype, ours.shape, ours.tobytes()) == (theirs.dtype, theirs.shape, theirs.tobytes()), (
            seed
        )
        compared += 1
    assert compared > 100


def test_a_damaged_safetensors_header_is_refused_or_read_as_safetensors_reads_it():
    compared = 0
    for seed, content, tensors in mutants(GOOD_SAFETENSORS, 4000):
        ours = {
            name: (list(t.layout.shape), content[t.offset :][: t.layout.nbytes])
            for name, t in tensors.items()
        }
        assert all(t.offset + t.layout.nbytes <= len(content) for t in tensors.values()), seed
        try:
            theirs = {name: (view["shape"], view["data"]) for name, view in deserialize(content)}
        except SafetensorError:
            continue
        assert ours == theirs, seed
        compared += 1
    assert compared > 100
