"""Keeps what a framework allocates in a scope's tasks for as long as the scope's graph may run."""

from __future__ import annotations

import collections
import contextlib
import threading
from typing import Any, Iterator

from .._streams import Stream, handle_of

# PyTorch aborts if a pool is destroyed while any thread allocates from another.
_pools_lock = threading.RLock()
# PyTorch keeps a cuBLAS workspace for every stream that it has seen, so these are used again.
_spare_streams: dict[int, collections.deque[Stream]] = collections.defaultdict(collections.deque)


class Room:
    """The private memory pools and streams of one scope."""

    def __init__(self, device: int) -> None:
        self._device = device
        self._cupy_pool: Any = None
        self._torch_pool: Any = None
        self._kept: list[object] = []
        self._streams: dict[int, Stream] = {}

    def keep(self, used: object) -> None:
        self._kept.append(used)

    @contextlib.contextmanager
    def of_cupy(self, cuda: Any) -> Iterator[None]:
        def allocate(nbytes: int) -> Any:
            # A pool that runs out of memory frees its idle blocks, which the graph still uses.
            self.keep(block := cuda.MemoryPointer(cuda.Memory(nbytes), 0))
            return block

        if self._cupy_pool is None:
            self._cupy_pool = cuda.MemoryPool(allocate)
        with cuda.using_allocator(self._cupy_pool.malloc):
            yield

    @contextlib.contextmanager
    def of_torch(self, torch: Any, lane: Any) -> Iterator[None]:
        """Forks the capture to a stream of the scope's own.

        A lane's cuBLAS workspace would be shared with the tasks that run beside the graph.
        """
        cuda, spare = torch.cuda, _spare_streams[self._device]
        with _pools_lock:
            if lane.cuda_stream not in self._streams:
                self._streams[lane.cuda_stream] = spare.pop() if spare else Stream(device=self._device)
            side = cuda.ExternalStream(handle_of(self._streams[lane.cuda_stream], self._device), lane.device)
            if self._torch_pool is None:
                self._torch_pool = cuda.MemPool()
            side.wait_stream(lane)
            try:
                # The pool serves this thread alone, so a backward pass must stay on it.
                alone = torch.autograd.set_multithreading_enabled(False)
                with alone, cuda.stream(side), cuda.use_mem_pool(self._torch_pool):
                    yield
            except BaseException:
                # The capture may be broken by now, and the first error says why.
                with contextlib.suppress(RuntimeError):
                    lane.wait_stream(side)
                raise
            lane.wait_stream(side)

    def clear(self) -> None:
        """The graph must have run for the last time."""
        with _pools_lock:
            _spare_streams[self._device].extend(self._streams.values())
            self._cupy_pool = self._torch_pool = None
            self._streams, self._kept = {}, []
