"""Builds programs and starts MPI jobs under `vramp run`, with the MPIs that scripts/install_mpi.sh gave."""

import functools
import os
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
VRAMP, SCRATCH = TARGET / "debug/vramp", TARGET / "tmp/mpi"
SECONDS = 120
ENV = {name: value for name, value in os.environ.items() if not name.startswith("VRAMP_")} | {
    "VRAMP_BACKEND": "cpu",
    "XDG_CACHE_HOME": str(TARGET / "tmp/cache"),
    "MPIEXEC_TIMEOUT": str(SECONDS),
    "OMPI_CC": "cc",
    "OMPI_CXX": "c++",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    # There may be more ranks than cores, so a rank that waits must let the others run.
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": "20",
}


def run(*command, check=True, **env):
    command = list(map(str, command))
    done = subprocess.run(
        command, env=ENV | env, cwd=SCRATCH, capture_output=True, text=True, timeout=SECONDS + 20
    )
    assert done.returncode == 0 or not check, (
        f"{' '.join(command)}\n{done.stdout[-2000:]}{done.stderr[:4000]}"
    )
    return done


def home(mpi):
    """MPICH also has the library of the MPI-5 ABI."""
    folder = ROOT / ".venv/mpi" / ("mpich" if mpi == "abi" else mpi)
    if not (folder / "installed").exists():
        pytest.skip(f"{mpi} is not installed; see scripts/install_mpi.sh")
    return folder


@functools.cache
def memory():
    """The library behind memory.h."""
    SCRATCH.mkdir(parents=True, exist_ok=True)
    sdk, library = SCRATCH / "sdk", SCRATCH / "libmemory.so"
    run(VRAMP, "sdk", "--prefix", sdk)
    flags = (f"-I{sdk}/include", f"-L{sdk}/lib", "-lvramp", f"-Wl,-rpath,{sdk}/lib")
    run("cc", "-shared", "-fPIC", HERE / "cases/memory.c", "-o", library, *flags)
    return library


def job(mpi, ranks, *command, **env):
    flags = ("--oversubscribe", "--bind-to", "none") if mpi.startswith("openmpi") else ()
    vramp = (VRAMP, "run", "--vram", "32MiB", "--host", "256MiB", "--")
    return run(home(mpi) / "bin/mpiexec", *flags, "-n", ranks, *vramp, *command, **env)
