"""Queues driver calls from tasks on the stand-in driver."""

import ctypes
from ctypes import c_uint64

import numpy

import vramp

driver, frames, SIZE = ctypes.CDLL("libcuda.so.1"), [], 4096


def fill(frame, address, value):
    frames.append(frame)
    assert driver.cuMemsetD8Async(*map(c_uint64, (address, value, SIZE, frame.stream))) == 0


def copy(frame, source, target):
    frames.append(frame)
    assert driver.cuMemcpyDtoDAsync_v2(*map(c_uint64, (target, source, SIZE, frame.stream))) == 0


with vramp.Tasks() as tasks:
    x, y = tasks.empty(SIZE), tasks.register(numpy.zeros(SIZE, "uint8"))
    tasks.submit(fill, x.write(), 7, framework="raw")
    with tasks.scope() as step:
        step.add(copy, x.read(), y.write(), framework="raw")
        for value in (8, 9, 10):
            tasks.submit_host(lambda x: numpy.add(x, 1, out=x), x.read_write())
            step.submit()
            assert (y.numpy() == value).all()
assert [frame.device for frame in frames] == [0, 0] and all(frame.stream for frame in frames)
stats = vramp.stats()
assert (stats.graph_misses, stats.graph_hits, stats.live_bytes) == (1, 2, 0), stats
print("passed")
