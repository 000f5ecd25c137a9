"""Buffers, streams, files and the budget, on the CPU back end."""

import copy
import ctypes
import time
import types

import numpy as np
import pytest
from support import BUDGET, MIB, noise

import vramp

pytestmark = pytest.mark.usefixtures("runtime")


def test_a_buffer_describes_itself():
    buffer = vramp.empty((2, np.int64(3)), np.float16)
    assert (buffer.shape, buffer.strides, buffer.dtype, buffer.nbytes) == ((2, 3), (3, 1), "float16", 12)
    assert repr(buffer) == f"<vramp.Buffer float16[2, 3] on device 0, at {buffer.address:#x}>"
    spellings = (np.dtype("i8"), np.bool_, bool, "torch.bfloat16")
    assert [vramp.empty(0, dtype).dtype for dtype in spellings] == ["int64", "bool", "bool", "bfloat16"]


@pytest.mark.parametrize(
    ("call", "kind", "cause"),
    [
        (lambda: vramp.empty(-1), ValueError, "whole numbers"),
        (lambda: vramp.empty(1.5), TypeError, "integer"),
        (lambda: vramp.empty((1 << 32, 1 << 32)), ValueError, "overflows"),
        (lambda: vramp.empty(1, np.dtype(">f4")), ValueError, "no dtype '>f4'"),
        (lambda: vramp.empty(1, device=1), ValueError, "no device 1"),
        (lambda: vramp.empty(1, device=1 << 32), ValueError, "device is 4294967296"),
        (lambda: vramp.empty(1, stream="fast"), TypeError, "not a stream"),
        (lambda: vramp.empty(1, stream=-1), ValueError, "stream is -1"),
        (lambda: vramp.empty(100 * BUDGET), MemoryError, "no room.*; raise VRAMP_VRAM or VRAMP_HOST"),
        (lambda: vramp.empty(2).upload(b"abc"), ValueError, "3 bytes to a buffer of 2"),
        (
            lambda: vramp.empty(3, "float32").upload(np.ones(3, "int32")),
            ValueError,
            "'i' to a buffer of float32",
        ),
        (lambda: vramp.empty(4, "int16").upload(np.ones(2, "int32")), ValueError, "astype"),
        (lambda: vramp.empty(1, "bfloat16").upload(np.ones(1, "float16")), ValueError, "astype"),
        (lambda: vramp.empty((2, 3)).upload(np.ones((3, 2), "uint8")), ValueError, "reshape"),
        (lambda: vramp.set_budget(-1), ValueError, "nbytes is -1"),
        (lambda: vramp.empty(1) and vramp.configure(vram="1GiB"), vramp.StateError, "start"),
        (lambda: vramp.File("missing.bin"), OSError, "missing.bin"),
        (lambda: vramp.File("a\0b"), ValueError, "null character"),
        (lambda: vramp.File("a", "a"), ValueError, "mode is 'a'"),
        (lambda: copy.copy(vramp.empty(1)), TypeError, "cannot be copied"),
        (lambda: copy.deepcopy(vramp.Stream()), TypeError, "Stream cannot be copied"),
        (lambda: copy.copy(vramp.File(__file__)), TypeError, "File cannot be copied"),
        (vramp.Buffer, TypeError, "vramp.empty"),
    ],
)
def test_a_bad_call_names_its_cause(call, kind, cause):
    with pytest.raises(kind, match=cause):
        call()


def test_uploads_take_any_bytes():
    buffer, grid = vramp.empty(6), np.arange(12, dtype="u1").reshape(2, 6)
    for data in (b"abcdef", bytearray(b"ghijkl"), memoryview(b"mnopqr"), grid[:, ::2], grid[1].view("u2")):
        buffer.upload(data)
        assert buffer.download() == bytes(data)


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int64", "float16", "float64", "complex64", "bfloat16"]
)
def test_uploads_take_the_buffers_own_dtype(dtype):
    buffer, array = (
        vramp.empty((2, 3), dtype),
        np.arange(6).astype("uint16" if dtype == "bfloat16" else dtype),
    )
    for data in (array, array[::-1].reshape(2, 3), array.tobytes()):
        buffer.upload(data)
        assert buffer.download() == bytes(memoryview(data))


def test_free_and_dropping_both_give_memory_back():
    first, second = vramp.empty(MIB), vramp.empty(2 * MIB)
    first.free()
    first.free()
    assert vramp.stats().live_bytes == 2 * MIB
    with pytest.raises(ValueError, match="freed"):
        first.download()
    third = vramp.empty(MIB)
    del first, second
    assert vramp.stats(device=0).live_bytes == third.nbytes


def test_a_pinned_buffer_stays_while_others_page_and_outlives_free():
    buffer, data = vramp.empty(8 * MIB), noise(8 * MIB)
    buffer.upload(data)
    with buffer.pin() as address:
        assert vramp.stats().pinned_bytes >= 8 * MIB
        buffer.free()
        others = [vramp.empty(8 * MIB) for _ in range(6)]
        for other in others:
            other.upload(bytes(8 * MIB))
        assert ctypes.string_at(address, 8 * MIB) == data


def test_every_kind_of_stream_is_understood():
    stream, buffer = vramp.Stream(), vramp.empty(1)
    _, handle = stream.__cuda_stream__()
    named = ({"cuda_stream": handle}, {"ptr": handle}, {"__cuda_stream__": (0, handle)})
    for index, kind in enumerate((stream, handle, *(types.SimpleNamespace(**one) for one in named))):
        assert vramp._streams.handle_of(kind, 0) == handle
        buffer.upload(bytes([index]), stream=kind)
        vramp.synchronize(kind)
        assert buffer.download(stream=0) == bytes([index])


def test_the_budget_trim_and_the_release_threshold():
    buffer, data = vramp.empty(24 * MIB), noise(24 * MIB)
    buffer.upload(data)
    vramp.set_budget(BUDGET // 2)
    assert vramp.stats().held_bytes <= vramp.get_budget() == BUDGET // 2
    vramp.set_budget(BUDGET)
    assert buffer.download() == data
    buffer.free()
    vramp.synchronize()
    vramp.trim(16 * MIB)
    assert 0 < vramp.stats().held_bytes <= 16 * MIB
    vramp.set_release_threshold(0)
    # A page that the background thread is fetching keeps its frame for a moment.
    for _ in range(100):
        vramp.synchronize()
        if vramp.stats().held_bytes == 0:
            break
        time.sleep(0.01)
    vramp.set_release_threshold(2**64 - 1)
    assert vramp.stats().held_bytes == 0


def test_files_are_read_and_written_at_odd_offsets(tmp_path):
    data, before = noise(3 * MIB + 5), vramp.stats()
    buffer, array = vramp.empty(len(data)), np.zeros(4097, "u1")
    buffer.upload(data)
    with vramp.File(tmp_path / "a", "w") as file:
        file.write(buffer, 4099)
        file.read(array, 4100)
        file.write(array[:3], 1)
        file.write(vramp.empty(0), 1)
        assert file.size == 4099 + len(data)
    assert (tmp_path / "a").read_bytes() == (b"\0" + data[1:4]).ljust(4099, b"\0") + data
    with vramp.File(tmp_path / "a") as file:
        file.read(buffer, 4098, stream=vramp.Stream())
        mapped = file.map((2, 3), "int16", 4101)
    assert (buffer.download(), mapped.download()) == (b"\0" + data[:-1], data[2:14])
    assert vramp.stats().file_written_bytes - before.file_written_bytes == len(data) + 3


def test_a_bad_read_names_its_cause(tmp_path):
    (tmp_path / "short").write_bytes(bytes(8))
    with vramp.File(tmp_path / "short") as file:
        for call, kind, cause in [
            (lambda: file.read(vramp.empty(8), 1), OSError, "short"),
            (lambda: file.map(8, offset=1), OSError, "short"),
            (lambda: file.write(vramp.empty(8)), vramp.Error, "short"),
            (lambda: file.read(vramp.empty(8), -1), ValueError, "offset is -1"),
            (lambda: file.read(np.zeros(4, "u1")[::2]), ValueError, "not contiguous"),
            (lambda: file.read(np.frombuffer(b"ab", "u1")), ValueError, "read-only"),
            (lambda: file.read([0]), TypeError, "list is not"),
        ]:
            with pytest.raises(kind, match=cause):
                call()
    with pytest.raises(ValueError, match="short is closed"):
        file.read(vramp.empty(1))
