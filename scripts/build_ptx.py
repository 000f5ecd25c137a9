"""Rebuilds the PTX beside each .cu file under crates/, so that building vramp needs no toolkit.

    pip install 'nvidia-cuda-nvrtc-cu12==12.4.*' && python scripts/build_ptx.py

NVRTC 12.4 writes PTX that the oldest supported driver loads. A source with a line `// modules: a b`
is built once for each, with MODULE set to it, into a folder of the source's name.
"""

import ctypes
import importlib.metadata
import re
import sys
from pathlib import Path


def compile_to_ptx(nvrtc: ctypes.CDLL, source: Path, *more: bytes) -> str:
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.read_bytes(), source.name.encode(), 0, None, None)
    options = (ctypes.c_char_p * (2 + len(more)))(b"--gpu-architecture=compute_60", b"--fmad=false", *more)
    failed = nvrtc.nvrtcCompileProgram(program, len(options), options)
    what = "ProgramLog" if failed else "PTX"
    nvrtc[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    nvrtc[f"nvrtcGet{what}"](program, text)
    if failed:
        sys.exit(text.value.decode())
    return text.value.decode()


def main() -> None:
    package = importlib.metadata.distribution("nvidia-cuda-nvrtc-cu12")
    nvrtc = ctypes.CDLL(str(package.locate_file("nvidia/cuda_nvrtc/lib/libnvrtc.so.12")))
    for source in sorted(Path(__file__).resolve().parent.parent.glob("crates/**/*.cu")):
        modules = re.search(r"^// modules: (.*)", source.read_text(), re.MULTILINE)
        if not modules:
            source.with_suffix(".ptx").write_text(compile_to_ptx(nvrtc, source))
        for module in modules[1].split() if modules else []:
            ptx = compile_to_ptx(nvrtc, source, f"-DMODULE={module}".encode())
            (source.with_suffix("") / f"{module}.ptx").write_text(ptx)


if __name__ == "__main__":
    main()
