"""Plays a framework on the stand-in driver, with streams that stall until they are let go."""

import contextlib
import ctypes
import json
import sys
import threading
import time
import types
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p

from support import BUDGET, MIB, Versioned, delete, entry, noise, safetensors, take

import vramp

driver, libc = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL(None)
SIZE = 4 * MIB
IS_PRELOADED = sys.argv[1] == "preloaded"


def cu(name, *arguments):
    status = driver[f"cu{name}"](*(c_uint64(one) if isinstance(one, int) else one for one in arguments))
    assert status == 0, f"cu{name} gave {status}"


def made(name, *arguments):
    cu(name, byref(handle := c_uint64()), *arguments)
    return handle.value


def new_stream():
    return made("StreamCreate", 1)


@contextlib.contextmanager
def stalled(stream):
    """Stalls a stream to the end of the block. It gives a function that ends the stall a little later."""
    gate = (c_size_t * 8)()
    libc.sem_init(gate, 0, 0)
    cu("LaunchHostFunc", stream, libc.sem_wait, gate)
    yield threading.Timer(0.1, libc.sem_post, [gate]).start
    libc.sem_post(gate)
    cu("StreamSynchronize", stream)


def filled(value, stream=None):
    buffer = vramp.empty(SIZE, stream=stream)
    buffer.upload(bytes([value]) * SIZE)
    return buffer


def live_bytes_now():
    """Unlike `vramp.stats`, it waits for nothing."""
    vramp._native.native().get_stats_json(0, text := c_char_p())
    return json.loads(text.value)["live_bytes"]


def the_consumer_waits_for_the_producer():
    producer, consumer = new_stream(), new_stream()
    buffer = filled(1, producer)
    with stalled(producer):
        with buffer.pin() as address:
            cu("MemsetD8Async", address, 2, SIZE, producer)
        record = take(buffer.__dlpack__(stream=consumer))
        cu("MemcpyDtoHAsync_v2", HOST, record.tensor.data, SIZE, consumer)
        time.sleep(0.05)
    cu("StreamSynchronize", consumer)
    assert (record.tensor.device[:], ctypes.string_at(HOST, SIZE)) == ([2, 0], b"\2" * SIZE)
    assert (vramp.stats().pinned_bytes == 0) == IS_PRELOADED
    delete(record)


def another_stream_follows_the_buffers_own():
    first = new_stream()
    buffer = filled(1, first)
    with stalled(first) as end_soon:
        with buffer.pin() as address:
            cu("MemsetD8Async", address, 2, SIZE, first)
        end_soon()
        assert buffer.download(stream=new_stream()) == b"\2" * SIZE


def memory_is_not_reused_before_the_consumers_work_has_run():
    for by_free in (False, True):
        buffer, consumer = filled(3), new_stream()
        record = take(buffer.__dlpack__(stream=consumer))
        with stalled(consumer) as end_soon:
            cu("MemcpyDtoHAsync_v2", HOST, record.tensor.data, SIZE, consumer)
            delete(record)
            if by_free:
                buffer.free()
            del buffer
            time.sleep(0.05)
            assert IS_PRELOADED or live_bytes_now() == SIZE
            end_soon()
            others = [filled(4) for _ in range(BUDGET // SIZE + 1)]
        assert ctypes.string_at(HOST, SIZE) == b"\3" * SIZE
        del others


def memory_goes_back_with_no_further_call():
    delete(take(filled(1).__dlpack__()))
    deadline = time.monotonic() + 20
    while live_bytes_now():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def a_deleter_may_run_in_a_host_callback():
    record, stream = take(filled(1).__dlpack__(stream=-1)), new_stream()
    cu("LaunchHostFunc", stream, c_void_p(record.deleter), byref(record))
    cu("StreamSynchronize", stream)


def a_deleter_may_run_during_a_capture():
    for flags in (0, 1):
        buffer, stream = filled(1), made("StreamCreate", flags)
        record = take(buffer.__dlpack__())
        cu("StreamBeginCapture_v2", stream, 0)
        del buffer
        delete(record)
        assert vramp.stats().live_bytes == 0
        try:
            vramp.empty(1, stream=stream)
            raise AssertionError("a capturing stream was taken")
        except vramp.StateError:
            cu("StreamEndCapture", stream, byref(c_void_p()))


def copies_go_to_the_device_or_the_host():
    buffer = filled(5)
    near = take(buffer.__dlpack__(max_version=(1, 0), copy=True), Versioned)
    far = take(buffer.__dlpack__(max_version=(1, 0), dl_device=(1, 0)), Versioned)
    buffer.upload(bytes(SIZE))
    cu("MemcpyDtoH_v2", HOST, near.tensor.data, SIZE)
    assert [(one.flags, one.tensor.device[0]) for one in (near, far)] == [(2, 2), (2, 1)]
    assert ctypes.string_at(HOST, SIZE) == ctypes.string_at(far.tensor.data, SIZE) == b"\5" * SIZE
    delete(near)
    delete(far)


def files_load_and_move_on_a_frameworks_stream():
    data = noise(SIZE + 1)
    with open("weights", "wb") as file:
        file.write(
            safetensors({"a": entry("U8", [1], 0, 1), "b": entry("F16", [SIZE // 2], 1, SIZE + 1)}, data)
        )
    for lazy in (False, True):
        record = take(vramp.load("weights", lazy=lazy)["b"].__dlpack__())
        cu("MemcpyDtoH_v2", HOST, record.tensor.data, SIZE)
        assert ctypes.string_at(HOST, SIZE) == data[1:]
        delete(record)
    address, stream = made("MemAlloc_v2", SIZE), new_stream()
    assert vramp.stats().live_bytes == (SIZE if IS_PRELOADED else 0)
    interface = {"data": (address + 1, False), "typestr": "|u1", "stream": stream}
    array = types.SimpleNamespace(
        __cuda_array_interface__=interface, __dlpack_device__=lambda: (2, 0), nbytes=999
    )
    with stalled(stream) as end_soon, vramp.File("weights") as source, vramp.File("copy", "w") as target:
        cu("MemsetD8Async", address, 0, SIZE, stream)
        end_soon()
        source.read(array, source.size - 999)
        target.write(array, 3)
    cu("MemcpyDtoH_v2", HOST, address, 1001)
    with open("copy", "rb") as file:
        assert file.read()[2:] + b"\0" == ctypes.string_at(HOST, 1001) == b"\0" + data[-999:] + b"\0"
    cu("MemFree_v2", address)


cu("Init", 0)
cu("CtxSetCurrent", made("DevicePrimaryCtxRetain", 0))
HOST = made("MemHostAlloc", SIZE, 0)
assert (vramp.backend(), vramp.sees_launches(), vramp.get_budget()) == ("cuda", IS_PRELOADED, BUDGET)
for check in (
    the_consumer_waits_for_the_producer,
    another_stream_follows_the_buffers_own,
    memory_is_not_reused_before_the_consumers_work_has_run,
    memory_goes_back_with_no_further_call,
    a_deleter_may_run_in_a_host_callback,
    a_deleter_may_run_during_a_capture,
    copies_go_to_the_device_or_the_host,
    files_load_and_move_on_a_frameworks_stream,
):
    check()
    assert (vramp.stats().live_bytes, vramp.stats().pinned_bytes) == (0, 0), check.__name__
left_for_shutdown = filled(1).__dlpack__()
print("passed")
