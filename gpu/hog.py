"""Holds GPU memory with plain cuMemAlloc, so that other processes cannot have it.

Each line of standard input is a number of bytes to leave free. The hog takes or gives back memory
to come as near to that as it can, and answers with a line `free: BYTES`.
"""

import ctypes
import sys

OUT_OF_MEMORY = 2
SMALLEST_BLOCK = 2 << 20
LARGEST_BLOCK = 1 << 30


class Card:
    """The first GPU, and the blocks held on it."""

    def __init__(self) -> None:
        self.driver = ctypes.CDLL("libcuda.so.1")
        self.blocks: list[ctypes.c_uint64] = []
        device, context = ctypes.c_int(), ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", ctypes.byref(device), 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        self.call("cuCtxSetCurrent", context)

    def call(self, name: str, *arguments: object, tolerated: int = 0) -> bool:
        """Says whether the call succeeded. Any error but the tolerated one ends the process."""
        status: int = getattr(self.driver, name)(*arguments)
        if status not in (0, tolerated):
            sys.exit(f"hog: {name} failed with CUDA error {status}")
        return status == 0

    def free_bytes(self) -> int:
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        self.call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
        return free.value

    def leave(self, wanted: int) -> None:
        while self.blocks and self.free_bytes() < wanted:
            self.call("cuMemFree_v2", self.blocks.pop())
        size = LARGEST_BLOCK
        while size >= SMALLEST_BLOCK:
            if self.free_bytes() - size < wanted or not self.take(size):
                size //= 2

    def take(self, size: int) -> bool:
        block = ctypes.c_uint64()
        taken = self.call(
            "cuMemAlloc_v2", ctypes.byref(block), ctypes.c_size_t(size), tolerated=OUT_OF_MEMORY
        )
        if taken:
            self.blocks.append(block)
        return taken


def main() -> None:
    card = Card()
    for line in sys.stdin:
        card.leave(int(line))
        print(f"free: {card.free_bytes()}", flush=True)


if __name__ == "__main__":
    main()
