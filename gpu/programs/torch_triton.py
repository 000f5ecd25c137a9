"""Triton kernels that get their tensors as pointers, from a table, and through TMA descriptors."""

# mypy: allow-untyped-decorators

import torch
import triton
import triton.language as tl
from printout import COUNT, ROUNDS, Arrays, in_rounds
from torch_common import DEVICE, run, working_set
from triton.tools.tensor_descriptor import TensorDescriptor

BLOCK, TILE = 1024, 64


@triton.jit
def by_pointer(a: tl.tensor, b: tl.tensor, block: tl.constexpr) -> None:
    places = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(a + places, tl.sin(tl.load(a + places) + tl.load(b + places)))


@triton.jit
def by_table(table: tl.tensor, block: tl.constexpr) -> None:
    a = tl.load(table).to(tl.pointer_type(tl.float32))
    b = tl.load(table + 1).to(tl.pointer_type(tl.float32))
    by_pointer(a, b, block)


@triton.jit
def by_descriptor(a: tl.tensor_descriptor, b: tl.tensor_descriptor, tile: tl.constexpr) -> None:
    row, column = tl.program_id(0) * tile, tl.program_id(1) * tile
    a.store([row, column], tl.sin(a.load([row, column]) + b.load([row, column])))


@triton.jit
def by_own_descriptor(
    a: tl.tensor, b: tl.tensor, rows: tl.constexpr, columns: tl.constexpr, tile: tl.constexpr
) -> None:
    to = tl.make_tensor_descriptor(a, [rows, columns], [columns, 1], [tile, tile])
    other = tl.make_tensor_descriptor(b, [rows, columns], [columns, 1], [tile, tile])
    by_descriptor(to, other, tile)


def pointers() -> Arrays:
    buffers = working_set()
    pairs = [(buffers[index], buffers[index - 7]) for index in range(COUNT)]
    tables = [torch.tensor([a.data_ptr(), b.data_ptr()], device=DEVICE) for a, b in pairs]
    grid = (buffers[0].numel() // BLOCK,)
    for _ in range(2):
        for a, b in pairs:
            by_pointer[grid](a, b, BLOCK)
        for table in tables:
            by_table[grid](table, BLOCK)
    return buffers


def host_descriptors() -> Arrays:
    buffers = working_set()
    descriptors = [TensorDescriptor.from_tensor(buffer, [TILE, TILE]) for buffer in buffers]
    rows, columns = buffers[0].shape
    for index in range(ROUNDS * COUNT):
        a, b = descriptors[index % COUNT], descriptors[(index + 1) % COUNT]
        by_descriptor[rows // TILE, columns // TILE](a, b, TILE)
    return buffers


def device_descriptors() -> Arrays:
    triton.set_allocator(lambda size, _align, _stream: torch.empty(size, dtype=torch.int8, device=DEVICE))

    def step(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        rows, columns = a.shape
        by_own_descriptor[rows // TILE, columns // TILE](a, b, rows, columns, TILE)
        return a

    return in_rounds(working_set(), step)


if __name__ == "__main__":
    run(pointers, host_descriptors, device_descriptors)
