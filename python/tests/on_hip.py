"""Pages buffers, and runs tasks and graphs, on the stand-in for HIP."""

import ctypes
import os
from ctypes import byref, c_uint64

import numpy
import pytest
from support import BUDGET, MIB, delete, noise, take

import vramp

runtime, SIZE, ROCM = ctypes.CDLL("libamdhip64.so"), 4096, 10


def hip(name, *arguments):
    status = runtime[f"hip{name}"](*(c_uint64(one) if isinstance(one, int) else one for one in arguments))
    assert status == 0, f"hip{name} gave {status}"


def buffers_keep_their_bytes_through_host_memory_and_the_disk():
    hip("StreamCreate", byref(own := c_uint64()))
    streams = [None, 2, own.value, vramp.Stream()]
    buffers = [vramp.empty(BUDGET // 2 + 5, stream=stream) for stream in streams * 2]
    for seed, buffer in enumerate(buffers):
        buffer.upload(noise(buffer.nbytes, seed))
    for seed, buffer in enumerate(buffers):
        assert buffer.download() == noise(buffer.nbytes, seed)
    stats = vramp.stats()
    assert stats.peak_held_bytes <= BUDGET and stats.bytes_in and stats.disk_read_bytes, stats


def dlpack_names_rocm():
    buffer = vramp.empty(SIZE)
    record = take(buffer.__dlpack__(stream=0))
    assert buffer.__dlpack_device__() == tuple(record.tensor.device) == (ROCM, 0)
    delete(record)


def tasks_run_alone_and_as_graphs():
    def fill(frame, address, value):
        hip("MemsetAsync", address, value, SIZE, frame.stream)

    def copy(frame, source, target):
        hip("MemcpyAsync", target, source, SIZE, 4, frame.stream)

    with vramp.Tasks() as tasks:
        x, y = tasks.empty(SIZE), tasks.register(numpy.zeros(SIZE, "uint8"))
        # More updates than one executable is given.
        for value in range(150):
            with tasks.scope() as step:
                step.add(fill, x.write(), value, framework="raw")
                step.add(copy, x.read(), y.write(), framework="raw")
                step.submit()
                assert (y.numpy() == value).all()
    assert vramp.stats().graph_updates > 128, vramp.stats()


def work_beyond_the_budget_runs_or_says_why_not():
    def touch(frame, address):
        hip("MemsetAsync", address, 7, SIZE, frame.stream)

    def attempt():
        with vramp.Tasks() as tasks:
            data = tasks.empty(BUDGET + 8 * MIB)
            tasks.submit(touch, data.write(), framework="raw")
            assert (data.numpy()[:SIZE] == 7).all()

    if "STANDIN_ROCM_6" in os.environ:
        with pytest.raises(vramp.Error, match="cannot map host memory in its place; raise the budget"):
            attempt()
    else:
        attempt()


assert (vramp.backend(), vramp.sees_launches()) == ("hip", False)
for check in (
    work_beyond_the_budget_runs_or_says_why_not,
    buffers_keep_their_bytes_through_host_memory_and_the_disk,
    dlpack_names_rocm,
    tasks_run_alone_and_as_graphs,
):
    check()
print("passed")
