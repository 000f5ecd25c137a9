"""What the tests of several folders share."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")


@pytest.fixture(scope="session")
def hip() -> Path:
    """A folder with the stand-in for HIP, in which NVIDIA's driver does not load."""
    rocm, folder = ROOT / ".venv/hip", TARGET / "tmp/hip"
    if not (rocm / "installed").exists():
        pytest.skip("ROCm's headers are not installed; see scripts/install_hip.sh")
    cuda = max(ROOT.glob(".venv/lib/python*/site-packages/nvidia/*/include/cuda.h")).parent
    headers, standin = f"{rocm}/7/include:{rocm}/6/include", TARGET / "debug/libcuda_standin.so"
    build = (ROOT / "crates/vramp-standin/hip/build.sh", folder, headers, "standin", standin, cuda)
    subprocess.run(list(map(str, build)), check=True)
    (folder / "libcuda.so.1").write_text("")
    return folder
