"""GPU buffers within a VRAM budget, read from and written to files, for PyTorch, CuPy and JAX.

Importing this loads no library and touches no GPU.
"""

from ._block import Block, alloc_plan
from ._buffer import Buffer, empty
from ._errors import (
    DeviceError,
    Error,
    FileError,
    FormatError,
    InvalidError,
    OutOfMemoryError,
    StateError,
    TaskError,
    UnavailableError,
)
from ._files import File
from ._load import load
from ._pool import pool
from ._reduce import reduce
from ._runtime import (
    backend,
    configure,
    device_count,
    get_budget,
    sees_launches,
    set_budget,
    set_graph_cache,
    set_release_threshold,
    trim,
)
from ._stats import Stats, stats
from ._streams import Stream, StreamLike, synchronize
from ._tasks import Access, Data, Frame, Scope, Tasks, TaskStats

__all__ = [
    "Access",
    "Block",
    "Buffer",
    "Data",
    "DeviceError",
    "Error",
    "File",
    "FileError",
    "FormatError",
    "Frame",
    "InvalidError",
    "OutOfMemoryError",
    "Scope",
    "StateError",
    "Stats",
    "Stream",
    "StreamLike",
    "TaskError",
    "TaskStats",
    "Tasks",
    "UnavailableError",
    "alloc_plan",
    "backend",
    "configure",
    "device_count",
    "empty",
    "get_budget",
    "load",
    "pool",
    "reduce",
    "sees_launches",
    "set_budget",
    "set_graph_cache",
    "set_release_threshold",
    "stats",
    "synchronize",
    "trim",
]

# Tracebacks then name the public place.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
