"""What vramp holds and has done."""

from __future__ import annotations

import dataclasses
import json
from ctypes import c_char_p

from ._native import device_number, native, result

ALL_DEVICES = -1


@dataclasses.dataclass(frozen=True)
class Stats:
    """The main figures of `vramp run --stats`, under the same names. Later versions add fields."""

    budget_bytes: int
    host_limit_bytes: int
    allocations: int
    live_bytes: int
    """The sizes of live buffers."""
    peak_live_bytes: int
    held_bytes: int
    """VRAM."""
    peak_held_bytes: int
    host_bytes: int
    """Pinned host memory."""
    peak_host_bytes: int
    pinned_bytes: int
    """Buffers that cannot be paged now."""
    bytes_in: int
    """Paged into VRAM."""
    bytes_out: int
    """Paged out of it."""
    disk_read_bytes: int
    disk_written_bytes: int
    stall_seconds: float
    """Spent waiting for pages."""
    file_read_bytes: int
    """Read from the program's files, on request or for file-backed buffers."""
    file_written_bytes: int
    file_cached_bytes: int
    """Of the bytes read, those that the page cache had."""
    gds_read_bytes: int
    """Of the bytes read, those that went through GPUDirect Storage."""
    gds_written_bytes: int
    graph_hits: int
    """Graph launches that used an executable again, updated or not."""
    graph_misses: int
    """Graph launches that needed a new one."""
    graph_updates: int
    """The hits that changed their executable's parameters."""
    graph_evictions: int
    """Executables that left the graph cache to make room."""
    graph_nodes: int
    """The nodes in the graph cache."""
    graph_bytes: int
    """The device and host memory that those are estimated to take."""
    peak_graph_bytes: int
    """The most of that at once."""


def stats(*, device: int | None = None) -> Stats:
    """One device's figures, or the sum of all that have started."""
    native().py_collect()
    text = result(c_char_p, native().get_stats_json, ALL_DEVICES if device is None else device_number(device))
    figures = json.loads(text)
    return Stats(*(figures[field.name] for field in dataclasses.fields(Stats)))
