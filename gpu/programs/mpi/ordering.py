"""Reduces what a slow kernel on the default stream is still to write, as programs do under Open MPI."""

import cupy
from mpi4py import MPI

LATE = cupy.RawKernel(
    """extern "C" __global__ void late(int *values, int value) {
        for (long long start = clock64(); clock64() - start < 2000000;) {}
        values[blockIdx.x * blockDim.x + threadIdx.x] = value;
    }""",
    "late",
)
world, is_right = MPI.COMM_WORLD, True
for blocks in (1, 1024):
    values = cupy.zeros(blocks * 1024, cupy.int32)
    # A bare address, so that nothing but vramp can wait for the kernel.
    buffer = [MPI.buffer.fromaddress(values.data.ptr, values.nbytes), MPI.INT]
    for value in range(1, 4):
        LATE((blocks,), (1024,), (values, cupy.int32(value)))
        world.Allreduce(MPI.IN_PLACE, buffer)
        is_right &= bool((values == value * world.size).all())
is_right = all(world.allgather(is_right))
if world.rank == 0:
    print(f"{'passed' if is_right else 'failed'} ordering: small and large", flush=True)
