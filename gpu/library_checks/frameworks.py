"""Checks `vramp.load`, DLPack and file reads with the framework that is named."""

import contextlib
import ctypes
import gc
import json
import os
import random
import sys
import time
from pathlib import Path
from typing import Any

import numpy
import vramp

from harness import MIB

from . import talk
from .adapters import adapter_of
from .device import DEVICE

NAME: Any = sys.argv[2]
FRAMEWORK = adapter_of(NAME)
WORDS = 8 * MIB
STALL_MICROSECONDS = 400_000


def cu(name: str, *arguments: Any) -> None:
    wide = [ctypes.c_uint64(one) if isinstance(one, int) else one for one in arguments]
    status = ctypes.CDLL("libcuda.so.1")[f"cu{name}"](*wide)
    assert status == 0, f"cu{name} gave {status}"


def stall(stream: int) -> None:
    cu("LaunchHostFunc", stream, ctypes.CDLL(None).usleep, STALL_MICROSECONDS)


def filled(value: int, stream: vramp.StreamLike | None = None) -> vramp.Buffer:
    buffer = vramp.empty(WORDS, "int32", stream=stream)
    buffer.upload(numpy.full(WORDS, value, "int32").data)
    return buffer


def all_are(value: int, array: Any) -> bool:
    return bool((FRAMEWORK.to_numpy(array) == value).all())


def every_dtype_loads_at_the_same_address() -> str:
    chance, data = random.Random(0), b"?"
    header = {"odd": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}}
    wanted = {"odd": data}
    for kind in FRAMEWORK.dtypes:
        bits = 8 if kind == "BOOL" else int(kind.partition("_")[0].lstrip("BCFIU"))
        wanted[kind] = bytes(chance.choices(range(2 if kind == "BOOL" else 256), k=5 * bits))
        header[kind] = {"dtype": kind, "shape": [5, 8], "data_offsets": [len(data), len(data) + 5 * bits]}
        data += wanted[kind]
    text = json.dumps(header).encode()
    Path("all").write_bytes(len(text).to_bytes(8, "little") + text + data)
    buffers, wrong = vramp.load("all"), []
    assert isinstance(buffers, dict)
    for kind, buffer in buffers.items():
        try:
            array = FRAMEWORK.take(buffer)
            seen = FRAMEWORK.address(array), tuple(array.shape), str(array.dtype).removeprefix("torch.")
            assert seen == (buffer.address, buffer.shape, buffer.dtype), seen
        except Exception as error:
            wrong.append(f"{kind}: {error!s:.60}")
    assert not wrong, wrong
    for lazy in (False, True):
        arrays = vramp.load("all", framework=NAME, lazy=lazy)
        assert {kind: FRAMEWORK.to_bytes(array) for kind, array in arrays.items()} == wanted, f"{lazy=}"
    return f"{len(FRAMEWORK.dtypes)} dtypes"


def computes_on(*arrays: Any) -> None:
    for array in arrays:
        numpy.save("array.npy", array)
        loaded = vramp.load("array.npy", framework=NAME)
        numpy.testing.assert_array_equal(FRAMEWORK.to_numpy(loaded), array, strict=True)
        numpy.testing.assert_array_equal(FRAMEWORK.to_numpy(loaded + loaded), array + array, strict=True)


def fortran_order_loads() -> None:
    computes_on(
        *(numpy.arange(60, dtype="float32").reshape(shape, order="F") for shape in ((6, 10), (3, 4, 5)))
    )


def empty_arrays_load() -> None:
    computes_on(numpy.zeros(0, "float32"), numpy.zeros((3, 0, 2), "float32"))


def scalars_and_wide_numbers_load() -> None:
    computes_on(numpy.array(1.5, "float32"), numpy.array([1 << 40]), numpy.array([1e-60 + 2j]))


def memory_lives_with_its_tensor_and_goes_with_it() -> None:
    array = FRAMEWORK.take(filled(1))
    others = [filled(2) for _ in range(4)]
    assert all_are(2, array + array)
    before = vramp.stats()
    assert (before.pinned_bytes >= 4 * WORDS) != vramp.sees_launches(), before
    del array, others
    deadline = time.monotonic() + 3
    while (gone := before.live_bytes - vramp.stats().live_bytes) < 5 * 4 * WORDS:
        assert time.monotonic() < deadline, f"only {gone} bytes were freed"
        gc.collect()
        time.sleep(0.01)


def files_move_at_odd_offsets() -> None:
    data, size = random.Random(1).randbytes(21 * MIB), 20 * MIB + 1
    Path("source").write_bytes(data)
    buffer = vramp.empty(size)
    with vramp.File("source") as source, vramp.File("target", "w") as target:
        source.read(buffer, 4099)
        array = FRAMEWORK.take(buffer)
        assert FRAMEWORK.to_bytes(array) == data[4099:][:size]
        target.write(buffer, 7)
        wanted = bytes(7) + data[4099:][:size]
        if NAME != "jax":
            own, (stream, handle) = array + 1, FRAMEWORK.side_stream() if FRAMEWORK.side_stream else (None, 0)
            FRAMEWORK.to_numpy(own)
            with stream or contextlib.nullcontext():
                if stream:
                    stall(handle)
                own += 1
                source.read(own[3:], 1)
                own += 1
                target.write(own[3:], len(wanted))
            wanted += (numpy.frombuffer(data, "uint8")[1 : size - 2] + 1).tobytes()
    assert Path("target").read_bytes() == wanted


def a_plans_views_outlive_their_block() -> None:
    size = 4 * WORDS
    Path("plan.csv").write_text(f"id,lower,upper,size,offset\nx,0,2,{size},0\ny,1,3,{size},{size}\n")
    block = vramp.alloc_plan("plan.csv")
    x, y = (block.view(name, dtype="int32") for name in "xy")
    x.upload(numpy.full(WORDS, 1, "int32").data)
    y.upload(numpy.full(WORDS, 2, "int32").data)
    start, first, second = x.address, FRAMEWORK.take(x), FRAMEWORK.take(y)
    del block, x, y
    filled(100)
    assert FRAMEWORK.address(second) == start + size and all_are(3, first + second)


def the_consumer_waits_for_the_producer() -> None:
    producer = vramp.Stream()
    buffer, handle = filled(1, producer), producer.__cuda_stream__()[1]
    with FRAMEWORK.side_stream()[0] if FRAMEWORK.side_stream else contextlib.nullcontext():
        # A kernel's first launch, or an allocation, may wait for the whole device.
        assert all_are(2, FRAMEWORK.take(filled(1)) + 1)
        with buffer.pin() as address:
            stall(handle)
            cu("MemsetD32Async", address, 7, WORDS, handle)
        assert all_are(8, FRAMEWORK.take(buffer) + 1)


def memory_is_not_reused_before_a_side_stream_has_read_it() -> str:
    assert FRAMEWORK.side_stream
    stream, handle = FRAMEWORK.side_stream()
    with stream:
        array = FRAMEWORK.take(filled(3))
        total = array + 0
        total += array
        assert all_are(6, total)
        stall(handle)
        total += array
    start, address = time.monotonic(), FRAMEWORK.address(array)
    del array
    dropped = time.monotonic() - start
    others = [filled(100) for _ in range(8)]
    with stream:
        assert all_are(9, total)
    assert dropped < STALL_MICROSECONDS / 2e6, f"dropping the tensor took {dropped:.3f} s"
    return f"dropped in {dropped * 1e3:.2f} ms; reused: {any(other.address == address for other in others)}"


def a_tensor_may_go_during_a_capture() -> None:
    import torch

    array, total, graph = FRAMEWORK.take(filled(1)), FRAMEWORK.take(filled(2)), torch.cuda.CUDAGraph()
    total += 1
    before = vramp.stats().live_bytes
    with torch.cuda.graph(graph):
        total += 1
        del array
        time.sleep(0.2)
        total += 1
    graph.replay()
    assert all_are(5, total) and vramp.stats().live_bytes <= before - 2 * WORDS


def main() -> None:
    os.chdir(sys.argv[1])
    checks: list[Any] = [every_dtype_loads_at_the_same_address, fortran_order_loads, empty_arrays_load]
    checks += [scalars_and_wide_numbers_load, memory_lives_with_its_tensor_and_goes_with_it]
    if DEVICE == "cuda":
        cu("Init", 0)
        cu("DevicePrimaryCtxRetain", ctypes.byref(context := ctypes.c_void_p()), 0)
        cu("CtxSetCurrent", context)
        checks += [the_consumer_waits_for_the_producer]
        checks += [memory_is_not_reused_before_a_side_stream_has_read_it] if NAME != "jax" else []
    checks += [files_move_at_odd_offsets, a_plans_views_outlive_their_block]
    checks += [a_tensor_may_go_during_a_capture] if (NAME, DEVICE) == ("torch", "cuda") else []
    for _ in talk.steps():
        for check in checks:
            talk.check(check)
        talk.done()


if __name__ == "__main__":
    main()
