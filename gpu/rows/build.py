"""Builds the CUDA C++ programs with nvcc and the static runtime."""

import sysconfig
from pathlib import Path

from harness import FOLDER
from harness.child import Failure
from harness.launcher import Launcher

PROGRAMS = FOLDER / "programs"
LIBRARIES = ("cublas", "cufft")

BINARIES = {
    "thrust": ("thrust.cu",),
    "libraries": ("libraries.cu", *(f"-l{name}" for name in LIBRARIES)),
    "per_thread": ("threads.cu", "--default-stream=per-thread"),
    **{name: (f"{name}.cu",) for name in ("runtime", "threads", "pointers", "graphs", "memory", "process")},
}
"""Each one's source and flags."""


def wheel_flags() -> list[str]:
    """Flags that take the libraries from NVIDIA's Python wheels, for a toolkit that lacks them."""
    wheels = Path(sysconfig.get_path("purelib"), "nvidia")
    flags = []
    for library in (path for name in LIBRARIES for path in wheels.glob(f"*/lib/lib{name}.so.*")):
        flags += [f"-Xcompiler=-idirafter,{library.parent.parent}/include"]
        flags += [f"-Xlinker={library},-rpath,{library.parent}"]
    return flags


def build(name: str, launcher: Launcher, timeout: float) -> None:
    """Leaves the binary in the launcher's scratch folder, or raises `Failure`."""
    source, *flags = BINARIES[name]
    command = ["nvcc", "-std=c++17", "-O2", "-arch=native", "-cudart=static", "-Xcompiler=-pthread"]
    command += [str(PROGRAMS / "cuda" / source), "-o", str(launcher.scratch / name)]
    try:
        launcher.child([*command, *flags]).finish(timeout)
    except OSError as error:
        raise Failure(f"nvcc does not start: {error.strerror}") from None
    except Failure:
        if name != "libraries" or not wheel_flags():
            raise
        launcher.child([*command, *wheel_flags()]).finish(timeout)
