"""PyTorch programs that use the features of its allocator."""

import sys

import torch
from printout import COUNT, ROUNDS, Arrays, in_rounds
from torch_common import mix, run, working_set


def snapshots() -> Arrays:
    torch.cuda.memory._record_memory_history(stacks="python")
    buffers = in_rounds(working_set(), mix)
    snapshot = torch.cuda.memory._snapshot()
    torch.cuda.memory._record_memory_history(None)
    blocks = [block for segment in snapshot["segments"] for block in segment["blocks"]]
    live = [block for block in blocks if block["state"] == "active_allocated"]
    assert {block["address"] for block in live} == {buffer.data_ptr() for buffer in buffers}
    assert all(block["frames"] for block in live)
    actions = [entry["action"] for entry in snapshot["device_traces"][0]]
    return [*buffers, torch.tensor([actions.count("alloc"), actions.count("free_completed")])]


def statistics() -> Arrays:
    buffers = in_rounds(working_set(), mix)
    figures = [torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()]
    assert figures[0] == sum(buffer.nbytes for buffer in buffers)
    del buffers[::2]
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    in_rounds(buffers, mix)
    stats = torch.cuda.memory_stats()
    names = ("allocation.all.allocated", "allocated_bytes.all.peak", "requested_bytes.all.current")
    figures += [stats[name] for name in names]
    free, total = torch.cuda.mem_get_info()
    assert free <= total and torch.cuda.memory_allocated() <= torch.cuda.memory_reserved() <= total
    assert "Allocated memory" in torch.cuda.memory_summary()
    return [*buffers, torch.tensor(figures)]


def mem_pool() -> Arrays:
    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        pooled = in_rounds(working_set(count=COUNT // 2), mix, rounds=1)
    buffers = pooled + working_set(count=COUNT // 2)
    in_rounds(buffers, lambda a, b: a.copy_(mix(a, b)), rounds=2)
    assert sum(segment["allocated_size"] for segment in pool.snapshot()) == sum(b.nbytes for b in pooled)
    results = [buffer.clone() for buffer in buffers]
    del buffers, pooled, pool
    torch.cuda.empty_cache()
    return results


def record_stream() -> Arrays:
    """Each temporary is freed while a slow second stream has yet to read it."""
    sources, targets = working_set(count=COUNT // 2), working_set(count=COUNT // 2)
    side = torch.cuda.Stream()
    for _ in range(ROUNDS):
        for source, target in zip(sources, targets, strict=True):
            temporary = source.cos()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                torch.cuda._sleep(4_000_000)
                target.add_(temporary)
            temporary.record_stream(side)
            del temporary
            source.add_(torch.ones_like(source))
    torch.cuda.current_stream().wait_stream(side)
    return sources + targets


def out_of_memory() -> Arrays:
    """It takes up to 1.25 GiB more for a while, and gives the same results whether it gets them or not."""
    buffers = in_rounds(working_set(), mix, rounds=1)
    extra = []
    try:
        for _ in range(40):
            extra.append(torch.ones_like(buffers[0]))
    except torch.OutOfMemoryError:
        print("caught OutOfMemoryError", file=sys.stderr)
    extra.clear()
    return in_rounds(buffers, mix, rounds=2)


if __name__ == "__main__":
    run(snapshots, statistics, mem_pool, record_stream, out_of_memory)
