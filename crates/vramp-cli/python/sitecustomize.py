"""Puts CuPy on its stream-ordered allocator, which no environment variable can select.

`vramp run` puts this file's folder on PYTHONPATH, so every Python that the program starts runs it.
It therefore loads no module that Python has not loaded already, and keeps to old syntax.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


def use_stream_ordered_allocator(cupy: "ModuleType") -> None:
    try:
        cupy.cuda.set_allocator(cupy.cuda.malloc_async)
    except Exception as error:
        sys.stderr.write(
            f"vramp: CuPy stays on its own pool, so its freed blocks get paged too ({error}); "
            "upgrade CuPy, or pass --keep-allocator to accept that\n"
        )


class CupyLoader:
    """Stands in for CuPy's real loader until the package has been executed."""

    def __init__(self, spec: "ModuleSpec") -> None:
        self._spec = spec
        self._real: Any = spec.loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._real, name)

    def exec_module(self, module: "ModuleType") -> None:
        module.__loader__ = self._spec.loader = self._real
        self._real.exec_module(module)
        use_stream_ordered_allocator(module)


class CupyFinder:
    """Lets the other finders locate CuPy, then wraps the loader that they chose."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name != "cupy":
            return None
        # Only later finders are asked: an earlier one may be a hook that has just asked this one.
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = CupyLoader(spec)  # type: ignore[assignment]
                return spec
        return None


def run_shadowed_sitecustomize() -> None:
    """Leaves `sys.path`, and imports the module that Python would have found without this one."""
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != folder]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
        sys.modules[__name__] = this


sys.meta_path.insert(0, CupyFinder())
# A .pth file runs before this one, and may have imported CuPy.
if "cupy" in sys.modules:
    use_stream_ordered_allocator(sys.modules["cupy"])
run_shadowed_sitecustomize()
