"""Watches for the import of CuPy or PyTorch, and leaves the rest to `vramp_frameworks`.

`vramp run` puts this file's folder on PYTHONPATH, so every Python that the program starts runs it.
So it is short, imports nothing new, and keeps to old syntax.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

FOLDER = os.path.dirname(os.path.abspath(__file__))
FRAMEWORKS = {"cupy", "torch"}


def frameworks() -> "dict[str, Any]":
    names = {"__name__": "vramp_frameworks"}
    with open(os.path.join(FOLDER, "vramp_frameworks.py"), "rb") as file:
        exec(compile(file.read(), file.name, "exec"), names)
    return names


class Finder:
    """Lets the other finders locate a framework, then wraps the loader that they chose."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name not in FRAMEWORKS:
            return None
        # Only later finders are asked: an earlier one may be a hook that has just asked this one.
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = frameworks()["Loader"](spec)
                return spec
        return None


def keep_bytecode() -> None:
    """Compiling even an empty module adds milliseconds to each start. The file stays in vramp's folder."""
    loader: Any = __spec__.loader
    sys.dont_write_bytecode = False
    try:
        loader.get_code(__name__)
    finally:
        sys.dont_write_bytecode = True


def run_shadowed_sitecustomize() -> None:
    """Leaves `sys.path`, and imports the module that Python would have found without this one."""
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != FOLDER]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
        sys.modules[__name__] = this


if sys.dont_write_bytecode and not getattr(sys, "pycache_prefix", None):
    keep_bytecode()
sys.meta_path.insert(0, Finder())
# A .pth file runs before this one, and may have imported a framework.
for imported in FRAMEWORKS & set(sys.modules):
    frameworks()["IMPORTERS"][imported](sys.modules[imported], lambda module: None)
run_shadowed_sitecustomize()
