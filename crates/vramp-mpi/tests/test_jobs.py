"""Real MPI jobs under `vramp run`, on the CPU back end, with each MPI that scripts/install_mpi.sh gave."""

import functools
import re
import shutil
import sys

import pytest
from mpi_jobs import HERE, ROOT, SCRATCH, home, job, memory, run

SMALL = "small_table reductions point_to_point datatypes collectives"


@functools.cache
def cases(mpi):
    """The ABI's build uses the large-count forms."""
    sources = [source for source in HERE.glob("cases/*.c") if source.name != "memory.c"]
    compiler = [home(mpi) / "bin/mpicc", *(("-mpi-abi", "-DLARGE") if mpi == "abi" else ())]
    run(*compiler, "-O1", "-Wall", *sources, memory(), "-o", SCRATCH / mpi)
    return SCRATCH / mpi


def passes(mpi, ranks, groups, **env):
    done = job(mpi, ranks, cases(mpi), *groups.split(), **env)
    assert re.findall(r"passed (\w+): [1-9]", done.stdout) == groups.split()
    return done


@pytest.mark.parametrize(
    ("mpi", "ranks", "groups"),
    [
        ("openmpi5", 1, f"{SMALL} large_reductions cuda_aware"),
        ("openmpi5", 2, "large_table large_reductions"),
        ("openmpi5", 3, SMALL),
        ("openmpi5", 4, "reductions large_reductions"),
        ("openmpi5", 5, "reductions large_reductions"),
        ("openmpi4", 2, f"{SMALL} large_sample cuda_aware"),
        ("mpich", 2, f"{SMALL} large_sample cuda_aware"),
        ("mpich", 3, "large_reductions"),
        ("abi", 2, f"{SMALL} large_sample large_reductions"),
    ],
    ids=lambda value: str(value).split()[0],
)
def test_device_buffers_give_what_host_buffers_give(mpi, ranks, groups):
    passes(mpi, ranks, groups)


@pytest.mark.parametrize(("mpi", "ranks"), [("openmpi5", 4), ("mpich", 3)])
def test_every_rank_and_both_paths_give_the_same_bits(mpi, ranks):
    runs = [passes(mpi, ranks, "same_bits", **env) for env in ({}, {"VRAMP_MPI_IPC": "0"})]
    assert len({re.search(r"digest \w+", done.stdout)[0] for done in runs}) == 1


@pytest.mark.parametrize(
    ("mpi", "groups"), [("openmpi5", SMALL), ("mpich", "point_to_point large_reductions hip_aware")]
)
def test_on_hip_malloc_buffers(hip, mpi, groups):
    """The back end is the machine's, and its memory is the stand-in's."""
    SCRATCH.mkdir(parents=True, exist_ok=True)
    flags = ("-DON_HIP", "-isystem", ROOT / ".venv/hip/7/include", f"-L{hip}", "-lamdhip64")
    run(home(mpi) / "bin/mpicc", "-O1", *HERE.glob("cases/*.c"), *flags, "-o", "on_hip")
    env = {"VRAMP_BACKEND": "", "LD_LIBRARY_PATH": str(hip), "STANDIN_ROCM_6": "1"}
    done = job(mpi, 2, SCRATCH / "on_hip", *groups.split(), **env)
    assert re.findall(r"passed (\w+): [1-9]", done.stdout) == groups.split()
    # Each rank has a `vramp run` of its own.
    assert done.stderr.count("does not page HIP programs") == 2 and "stand-in:" not in done.stderr


@pytest.mark.parametrize("mpi", ["openmpi5", "mpich"])
def test_a_refusal_names_the_call(mpi):
    done = passes(mpi, 1, "refusals")
    names = re.findall(r"refused (\w+)", done.stdout)
    assert names
    for name in names:
        assert re.search(rf"vramp.*\b{name}\b", done.stderr)


@pytest.mark.parametrize("mpi", ["openmpi5", "mpich"])
def test_cpp(mpi):
    source = HERE / "languages/sums.cpp"
    run(home(mpi) / "bin/mpicxx", "-iquote", HERE / "cases", source, memory(), "-o", "sums")
    assert "passed" in job(mpi, 2, SCRATCH / "sums").stdout


@pytest.mark.parametrize("binding", [77, 90, 8])
def test_fortran(binding):
    """The wheels have no Fortran bindings."""
    tools = home("openmpi4") / "bin"
    compiler = shutil.which("gfortran") or shutil.which("gfortran", path=tools)
    if compiler is None:
        pytest.skip("gfortran is not installed")
    flags = (f"-DBINDING={binding}", "-fallow-argument-mismatch", "-Wl,--allow-shlib-undefined")
    run(tools / "mpifort", *flags, HERE / "languages/ring.F90", memory(), "-o", "ring", OMPI_FC=compiler)
    assert "passed" in job("openmpi4", 2, SCRATCH / "ring").stdout


@pytest.mark.parametrize("mpi", ["openmpi5", "mpich"])
def test_mpi4py(mpi):
    command = (sys.executable, "-m", "mpi4py", HERE / "languages/ring.py", memory())
    assert "passed" in job(mpi, 2, *command, LD_LIBRARY_PATH=str(home(mpi) / "lib")).stdout
