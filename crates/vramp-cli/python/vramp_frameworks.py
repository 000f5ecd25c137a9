"""Sets up the allocators of CuPy and PyTorch as they are imported, where no fixed variable can.

`sitecustomize` loads this when it sees such an import, so it keeps to old syntax too.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    Execute = Callable[[ModuleType], None]

# PyTorch reads the first of these that is set.
PYTORCH_VARIABLES = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")
# With these, each large tensor has a segment of its own, and idle segments are freed whenever a new
# one is needed. So vramp's heap places the tensors. Collection runs only below a fraction of 1.
COLLECTION = ("garbage_collection_threshold:1e-9", "per_process_memory_fraction:0.9999")
# Middling tensors share segments, which must stay splittable. Powers of two fill 16 MiB, but not 20.
USUAL_SEGMENTS = ("max_split_size_mb:21",)
SMALLER_SEGMENTS = ("large_segment_size_mb:16", "max_split_size_mb:17")


def say(text: str) -> None:
    sys.stderr.write(f"vramp: {text}\n")


def import_cupy(cupy: "ModuleType", execute: "Execute") -> None:
    execute(cupy)
    try:
        cupy.cuda.set_allocator(cupy.cuda.malloc_async)
    except Exception as error:
        say(
            f"CuPy stays on its own pool, so its freed blocks get paged too ({error}); "
            "upgrade CuPy, or pass --keep-allocator to accept that"
        )


def known_options(torch: "ModuleType") -> "tuple[str, ...]":
    """Those of vramp's options that this PyTorch takes. It fails on any that it does not know."""

    def has(library: str, function: bytes) -> bool:
        try:
            with open(os.path.join(torch.__path__[0], "lib", library), "rb") as file:
                return function in file.read()
        except (OSError, AttributeError, IndexError):
            return False

    if not has("libc10_cuda.so", b"parsePerProcessMemoryFraction"):
        return ()
    return (SMALLER_SEGMENTS if has("libc10.so", b"parseLargeSegmentSize") else USUAL_SEGMENTS) + COLLECTION


def tuned(settings: str, ours: "tuple[str, ...]") -> str:
    """PyTorch's allocator settings with vramp's, and without the one whose memory cannot be paged."""
    # A parent process may have added options, and for another version of PyTorch.
    added = ("", *COLLECTION, *USUAL_SEGMENTS, *SMALLER_SEGMENTS)
    options = [option for option in "".join(settings.split()).split(",") if option not in added]
    if "expandable_segments:True" in options:
        options = [option for option in options if not option.startswith("expandable_segments:")]
        if os.environ.get("VRAMP_QUIET", "").strip().lower() not in ("1", "true", "yes", "on"):
            say(
                "PyTorch's expandable_segments:True is switched off, since vramp's heap does that job; "
                "--keep-allocator leaves it on"
            )
    names = {option.split(":")[0] for option in options}
    sizes = {"large_segment_size_mb", "max_split_size_mb", "max_non_split_rounding_mb"}
    # PyTorch checks the sizes against each other, so the user's choice of one stands for all.
    names |= sizes if names & sizes else set()
    if "backend:cudaMallocAsync" not in options:
        options += [option for option in ours if option.split(":")[0] not in names]
    return ",".join(options)


def tune_variable(ours: "tuple[str, ...]") -> None:
    name = next((name for name in PYTORCH_VARIABLES if name in os.environ), PYTORCH_VARIABLES[-1])
    settings = tuned(os.environ.get(name, ""), ours)
    if settings or name in os.environ:
        os.environ[name] = settings


def import_torch(torch: "ModuleType", execute: "Execute") -> None:
    """A program can change the settings until CUDA starts, and by a call at any time."""
    ours = known_options(torch)
    tune_variable(ours)
    execute(torch)
    core = getattr(torch, "_C", None)

    def wrap(name: str, wrapper: "Callable[..., Any]") -> None:
        real = getattr(core, name, None)
        if real is not None:
            setattr(core, name, lambda *arguments: wrapper(real, *arguments))

    def start(real: "Callable[[], None]") -> None:
        tune_variable(ours)
        real()

    wrap("_cuda_init", start)
    for name in ("_accelerator_setAllocatorSettings", "_cuda_cudaCachingAllocator_set_allocator_settings"):
        wrap(name, lambda real, settings: real(tuned(settings, ours)))


IMPORTERS = {"cupy": import_cupy, "torch": import_torch}


class Loader:
    """Stands in for a framework's real loader until the package is executed."""

    def __init__(self, spec: "ModuleSpec") -> None:
        self._spec = spec
        self._real: Any = spec.loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._real, name)

    def exec_module(self, module: "ModuleType") -> None:
        module.__loader__ = self._spec.loader = self._real
        IMPORTERS[self._spec.name](module, self._real.exec_module)
