"""An mpi4py program on device memory. Python loads MPI late, and keeps its symbols local."""

import ctypes
import sys

import numpy
from mpi4py import MPI

memory = ctypes.CDLL(sys.argv[1])
memory.device_alloc.restype = ctypes.c_void_p
memory.device_alloc.argtypes = [ctypes.c_size_t]
memory.upload.argtypes = memory.download.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]


def on_device(values):
    address = memory.device_alloc(values.nbytes)
    memory.upload(address, values.ctypes.data, values.nbytes)
    memory.page_out()
    return [MPI.buffer.fromaddress(address, values.nbytes), MPI.INT64_T]


def expect(message, values):
    got = numpy.empty_like(values)
    memory.download(got.ctypes.data, message[0].address, got.nbytes)
    memory.page_out()
    assert (got == values).all()


world = MPI.COMM_WORLD
rank, size = world.rank, world.size
for count in (7, 270_001):
    steps = numpy.arange(count, dtype=numpy.int64)
    a, b = on_device(steps + rank), on_device(steps * 0)
    MPI.Request.Waitall([world.Irecv(b, (rank - 1) % size), world.Isend(a, (rank + 1) % size)])
    expect(b, steps + (rank - 1) % size)
    world.Allreduce(a, b)
    expect(b, steps * size + sum(range(size)))
    world.Ibcast(a, size - 1).Wait()
    expect(a, steps + size - 1)
assert world.allgather({"rank": rank}) == [{"rank": other} for other in range(size)]
if rank == 0:
    print("passed")
