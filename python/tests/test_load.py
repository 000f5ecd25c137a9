"""Files that NumPy and safetensors wrote come back as they were."""

import os
import sys
import types

import numpy as np
import pytest
from safetensors import deserialize
from safetensors.numpy import save_file
from support import BUDGET, MIB, delete, entry, noise, npy, safetensors, take

import vramp

pytestmark = pytest.mark.usefixtures("runtime")
DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8"]
SHAPES = [(), (0,), (3, 0, 2), (1,), (7,), (1, 5), (3, 5), (2, 1, 3, 4)]
lazy_or_not = pytest.mark.parametrize("lazy", [False, True])


def numbers(shape, dtype):
    return np.asarray(np.random.default_rng(0).integers(0, 100, shape)).astype(dtype)


def assert_same(buffer, array):
    assert (buffer.shape, buffer.dtype, buffer.nbytes) == (array.shape, array.dtype.name, array.nbytes)
    np.testing.assert_array_equal(np.from_dlpack(buffer), array, strict=True)


@lazy_or_not
def test_npy_of_every_dtype_shape_order_and_version(tmp_path, lazy):
    arrays = [numbers((3, 5), dtype) for dtype in [*DTYPES, "c16"]]
    arrays += [np.array(numbers(shape, "f4"), order=order) for shape in SHAPES for order in "CF"]
    for index, array in enumerate(arrays):
        with open(path := tmp_path / f"{index}.safetensors", "wb") as file:
            np.lib.format.write_array(file, array, (index % 3 + 1, 0))
        assert_same(vramp.load(path, lazy=lazy), array)


def test_fortran_order_stays_as_it_lies(tmp_path):
    np.save(tmp_path / "a.npy", array := np.asfortranarray(numbers((2, 3, 4), "i2")))
    buffer = vramp.load(tmp_path / "a.npy")
    assert (buffer.strides, buffer.download()) == ((1, 2, 6), array.tobytes("F"))


@pytest.mark.parametrize(
    "header",
    [
        "{'descr': '|u1', 'fortran_order': False, 'shape': (2L, 3L), }  \n",
        "{u'descr': u'>u1', u'fortran_order': False, u'shape': (2, 3)}",
        '{"shape":(2,3,),"fortran_order":False,"descr":"u1"}\n',
    ],
)
def test_headers_of_other_writers(tmp_path, header):
    (tmp_path / "a").write_bytes(npy(header, bytes(range(6))))
    assert_same(vramp.load(tmp_path / "a"), np.arange(6, dtype="u1").reshape(2, 3))


def test_of_several_arrays_in_one_npy_the_first_loads(tmp_path):
    with open(tmp_path / "a", "wb") as file:
        np.save(file, np.arange(3))
        np.save(file, np.ones(9))
    assert_same(vramp.load(tmp_path / "a"), np.arange(3))


@lazy_or_not
def test_safetensors_of_every_dtype_and_shape(tmp_path, lazy):
    arrays = {dtype: numbers((3, 5), dtype) for dtype in DTYPES}
    arrays |= {f'é "[[{shape}\\': numbers(shape, "i2") for shape in SHAPES}
    arrays["large"] = np.frombuffer(noise(5 * MIB + 1), "u1")
    save_file(arrays, tmp_path / "a.npy", {"note": "[" * 99})
    buffers = vramp.load(tmp_path / "a.npy", lazy=lazy)
    assert buffers.keys() == arrays.keys()
    for name, array in arrays.items():
        assert_same(buffers.pop(name), array)


@lazy_or_not
def test_dtypes_that_numpy_lacks_load_from_odd_offsets(tmp_path, lazy):
    wanted = {
        "BF16": (16, "bfloat16", 4, 16, 1),
        "F8_E4M3": (8, "float8_e4m3fn", 10, 8, 1),
        "F8_E4M3FNUZ": (8, "float8_e4m3fnuz", 11, 8, 1),
        "F8_E5M2": (8, "float8_e5m2", 12, 8, 1),
        "F8_E5M2FNUZ": (8, "float8_e5m2fnuz", 13, 8, 1),
        "F8_E8M0": (8, "float8_e8m0fnu", 14, 8, 1),
        "F6_E2M3": (6, "float6_e2m3fn", 15, 6, 1),
        "F6_E3M2": (6, "float6_e3m2fn", 16, 6, 1),
        "F4": (4, "float4_e2m1fn_x2", 17, 4, 2),
        "F64": (64, "float64", 2, 64, 1),
    }
    header, end = {"odd": entry("U8", [1], 0, 1)}, 1
    for kind, (size, *_) in wanted.items():
        header[kind] = entry(kind, [2, 4], end, end := end + size)
    (tmp_path / "a").write_bytes(content := safetensors(header, noise(end)))
    buffers, theirs = vramp.load(tmp_path / "a", lazy=lazy), dict(deserialize(content))
    for kind, (_, *dtype) in wanted.items():
        buffer = buffers.pop(kind)
        record = take(buffer.__dlpack__())
        assert [buffer.dtype, record.tensor.code, record.tensor.bits, record.tensor.lanes] == dtype
        assert (record.tensor.shape[:2], record.tensor.data % 256) == ([2, 4 // record.tensor.lanes], 0)
        assert buffer.download() == theirs[kind]["data"]
        delete(record)


@pytest.fixture
def weights(tmp_path):
    """Twice the budget."""
    arrays = {f"w{index:02}": np.full(BUDGET // 32, index, "i4") for index in range(16)}
    save_file(arrays, tmp_path / "weights")
    return tmp_path / "weights"


def test_one_read_fills_more_than_the_budget(weights, monkeypatch):
    library, counts = vramp._native.native(), []
    read = library.file_read
    monkeypatch.setattr(library, "file_read", lambda *given: counts.append(given[3]) or read(*given))
    buffers = vramp.load(weights)
    assert counts == [16]
    assert all((np.frombuffer(b.download(), "i4") == int(name[1:])).all() for name, b in buffers.items())


def test_a_lazy_load_reads_at_first_use_and_writes_nothing_out(weights):
    before, buffers = vramp.stats(), vramp.load(weights, lazy=True)
    assert vramp.stats().file_read_bytes == before.file_read_bytes
    assert all((np.frombuffer(b.download(), "i4") == int(name[1:])).all() for name, b in buffers.items())
    assert vramp.stats().file_read_bytes >= before.file_read_bytes + 2 * BUDGET
    assert vramp.stats().bytes_out == before.bytes_out


def test_a_load_that_runs_out_of_memory_keeps_nothing(tmp_path):
    header = {str(n): entry("U8", [BUDGET], n * BUDGET, (n + 1) * BUDGET) for n in range(8)}
    (tmp_path / "a").write_bytes(content := safetensors(header))
    os.truncate(tmp_path / "a", len(content) + 8 * BUDGET)
    before = vramp.stats().allocations
    with pytest.raises(MemoryError) as caught:
        vramp.load(tmp_path / "a")
    assert caught.tb and vramp.stats().allocations > before and vramp.stats().live_bytes == 0


@pytest.mark.parametrize("step", ["File", "fill"])
def test_a_file_that_changes_during_a_load_is_named_and_nothing_is_kept(weights, monkeypatch, step):
    real = getattr(vramp._load, step)
    monkeypatch.setattr(vramp._load, step, lambda *given: os.truncate(weights, MIB) or real(*given))
    with pytest.raises(vramp.FileError, match="weights") as caught:
        vramp.load(weights)
    assert caught.tb and vramp.stats().live_bytes == 0


def test_a_framework_gets_the_same_memory_or_the_tensor_that_it_refuses_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(from_dlpack=np.from_dlpack))
    header = {"a": entry("U8", [2], 0, 2)}
    (tmp_path / "a").write_bytes(safetensors(header, b"\1\2"))
    loaded = vramp.load(tmp_path / "a", framework="cupy")
    assert loaded["a"].tolist() == [1, 2] and vramp.stats().live_bytes == 2
    del loaded
    (tmp_path / "b").write_bytes(safetensors(header | {"b": entry("BF16", [1], 2, 4)}, bytes(4)))
    with pytest.raises(vramp.FormatError, match="b: the framework refuses tensor 'b', of bfloat16") as caught:
        vramp.load(tmp_path / "b", framework="cupy")
    assert caught.tb and vramp.stats().live_bytes == 0
    with pytest.raises(ValueError, match="'pt', and must be one of torch, cupy, jax"):
        vramp.load(tmp_path / "a", framework="pt")


def test_jax_is_not_left_to_narrow_64_bit_numbers(tmp_path, monkeypatch):
    config = types.SimpleNamespace(jax_enable_x64=False)
    monkeypatch.setitem(sys.modules, "jax", types.SimpleNamespace(config=config))
    monkeypatch.setitem(sys.modules, "jax.dlpack", types.SimpleNamespace(from_dlpack=np.from_dlpack))
    np.save(tmp_path / "a.npy", np.array([1 << 40]))
    with pytest.raises(vramp.FormatError, match="narrow its int64; set JAX_ENABLE_X64=1"):
        vramp.load(tmp_path / "a.npy", framework="jax")
    config.jax_enable_x64 = True
    assert vramp.load(tmp_path / "a.npy", framework="jax").tolist() == [1 << 40]


@pytest.mark.parametrize("order", ["C", "F"])
def test_an_upload_to_a_fortran_buffer_keeps_each_index(tmp_path, order):
    array = np.arange(24.0).reshape(2, 3, 4)
    np.save(tmp_path / "a.npy", np.zeros(array.shape, order="F"))
    buffer = vramp.load(tmp_path / "a.npy")
    buffer.upload(array.copy(order))
    with pytest.raises(vramp.InvalidError, match="big-endian"):
        buffer.upload(array.astype(">f8"))
    assert np.from_dlpack(buffer).tolist() == array.tolist()
