"""Checks with PyTorch where bytes live and which way they come: `budget`, `lazy` and `gds`."""

import os
import sys
from pathlib import Path

import torch
import vramp

from harness import GIB, MIB
from harness.usage import figures, traffic

from . import talk, weights
from .device import DEVICE

PASSES = 2


def buffers_and_tensors_share_one_budget() -> str:
    words, count = 32 * MIB, 6
    theirs = [torch.full((words,), index, dtype=torch.int32, device=DEVICE) for index in range(count)]
    ours = [torch.from_dlpack(vramp.empty(words, "int32")).fill_(100 * index) for index in range(count)]
    for _ in range(PASSES):
        for mine, other in zip(ours, theirs, strict=True):
            mine += other
    assert all((mine == (100 + PASSES) * index).all() for index, mine in enumerate(ours))
    stats = vramp.stats()
    assert vramp.sees_launches() and vramp.get_budget() == GIB
    assert stats.live_bytes >= 8 * words * count and stats.bytes_out and stats.peak_held_bytes <= GIB, stats
    return f"{stats.live_bytes // MIB} MiB live in {stats.peak_held_bytes // MIB} MiB"


def a_lazy_file_computes_right_with_no_host_memory_and_no_writes() -> str:
    path, layers = Path(sys.argv[3]), int(sys.argv[4])
    loaded = vramp.load(path, framework="torch", lazy=True)
    early, written = vramp.stats().file_read_bytes, traffic(os.getpid())[1]
    for _ in range(PASSES):
        weights.check(loaded, layers)
    stats, written = vramp.stats(), traffic(os.getpid())[1] - written
    figure = (
        f"{stats.file_read_bytes / 1e9:.2f} GB read in {PASSES} passes; "
        f"{stats.peak_held_bytes // MIB} MiB of VRAM, {stats.peak_host_bytes} B of host, "
        f"{stats.bytes_out + stats.disk_written_bytes + written} B written, "
        f"{figures('self/status')['VmHWM'] // MIB} MiB resident"
    )
    assert stats.peak_held_bytes <= GIB and stats.file_read_bytes >= 0.99 * path.stat().st_size, figure
    assert stats.peak_host_bytes == stats.bytes_out == stats.disk_written_bytes == 0 and written < MIB, figure
    assert not early, f"{early} B were read before any use; {figure}"
    return figure


def files_move_right_and_statistics_say_which_way() -> str:
    size, path = 64 * MIB, Path(sys.argv[1], "data")
    source = torch.randint(256, (size,), dtype=torch.uint8, device=DEVICE)
    target = torch.zeros_like(source)
    with vramp.File(path, "w") as file:
        file.write(source)
    with path.open("rb") as raw:
        assert raw.read() == source.cpu().numpy().tobytes()
        os.fsync(raw.fileno())
        os.posix_fadvise(raw.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    with vramp.File(path) as file:
        file.read(target)
    stats = vramp.stats()
    assert torch.equal(source, target) and stats.file_read_bytes == stats.file_written_bytes == size, stats
    assert stats.gds_read_bytes == stats.gds_written_bytes in (0, size), stats
    return "through cuFile" if stats.gds_read_bytes else "fell back: 0 bytes through cuFile"


CHECKS = {
    "budget": buffers_and_tensors_share_one_budget,
    "lazy": a_lazy_file_computes_right_with_no_host_memory_and_no_writes,
    "gds": files_move_right_and_statistics_say_which_way,
}

if __name__ == "__main__":
    for _ in talk.steps():
        talk.check(CHECKS[sys.argv[2]])
        talk.done()
