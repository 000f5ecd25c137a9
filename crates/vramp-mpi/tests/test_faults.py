"""Each driver call fails in turn, once and for good, in one rank of a job on the stand-in driver.

faults/faults.c judges the bytes. Each call fails at a seeded turn of each step; with VRAMP_TEST_SWEEP=all,
at every turn.
"""

import functools
import itertools
import os
import random
import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from mpi_jobs import HERE, SCRATCH, TARGET, home, job, memory, run

MPI = "mpich"
FOR_GOOD, NEVER = 1 << 62, 1 << 40


@functools.cache
def program():
    library, folder = memory(), SCRATCH / "standin"
    folder.mkdir(exist_ok=True)
    (folder / "libcuda.so.1").unlink(missing_ok=True)
    (folder / "libcuda.so.1").symlink_to(TARGET / "debug/libcuda_standin.so")
    flags = ("-O1", "-Wall", "-iquote", HERE / "cases", "-ldl", "-o", folder / "faults")
    run(home(MPI) / "bin/mpicc", HERE / "faults/faults.c", library, *flags)
    return folder / "faults"


def faulty_job(ipc, *arguments, **env):
    env |= {"VRAMP_BACKEND": "cuda", "LD_LIBRARY_PATH": str(program().parent), "VRAMP_MPI_IPC": str(ipc)}
    # Otherwise most turns would be the same poll, hundreds of times over.
    env |= {"STANDIN_QUERIES_WAIT": "1"}
    return job(MPI, 2, program(), *arguments, check=False, WAIT_FOR_ROOM="1", **env)


@functools.cache
def turns(ipc):
    """How often each step makes each driver call."""
    done = faulty_job(ipc)
    assert "passed, unharmed" in done.stdout, done.stdout + done.stderr
    totals = defaultdict(dict)
    for step, call, count in re.findall(r"counted (\w+) (\w+) (\d+)", done.stdout):
        totals[step][call] = int(count)
    rows = [{}, *totals.values()]
    return {
        call: [now.get(call, 0) - before.get(call, 0) for before, now in itertools.pairwise(rows)]
        for call in rows[-1]
    }


def kinds(call):
    """Whether it fails for lack of memory. The calls that only set a thread's state never do."""
    return (0,) if call.startswith(("cuCtx", "cuThread")) else (0, 1)


def every_case():
    for ipc in (0, 1):
        for call, counts in turns(ipc).items():
            for turn, length, kind in itertools.product(range(max(counts)), (1, FOR_GOOD), kinds(call)):
                yield ipc, call, length, kind, *[turn] * len(counts)


def seeded_cases():
    for call in sorted({*turns(0), *turns(1)}):
        rng = random.Random(call)
        paths = [ipc for ipc in rng.sample((0, 1), 2) if call in turns(ipc)]
        for ipc, length in zip(itertools.cycle(paths), (1, FOR_GOOD)):
            firsts = [int(rng.random() * count) for count in turns(ipc)[call]]
            yield ipc, call, length, rng.choice(kinds(call)), *firsts


def flaw(case):
    """What is wrong with a case, if anything is, and whether any call gave an error."""
    done = faulty_job(*case)
    names = re.findall(r"failed (MPI_\w+)", done.stdout)
    is_named = all(re.search(rf"vramp.*\b{name}: \w", done.stderr) for name in names)
    is_right = done.returncode == 0 and "passed" in done.stdout and "stand-in:" not in done.stderr
    return None if is_right and is_named else f"{case}\n{done.stdout[-500:]}{done.stderr[-1500:]}", names


def test_each_driver_call_fails_in_turn():
    assert "cuIpcOpenMemHandle_v2" in turns(1).keys() - turns(0).keys()
    cases = list(every_case() if os.environ.get("VRAMP_TEST_SWEEP") == "all" else seeded_cases())
    with ThreadPoolExecutor(2) as pool:
        flaws, names = zip(*pool.map(flaw, cases), strict=True)
    found = list(filter(None, flaws))
    assert not found, f"{len(found)} of {len(cases)} cases:\n" + "\n".join(found[:10])
    assert {"MPI_Allreduce", "MPI_Reduce", "MPI_Send", "MPI_Isend"} <= set().union(*names)


def test_a_wait_stores_the_bytes_that_a_free_could_not():
    """The last copy of the last step is the store."""
    *earlier, last = turns(0)["cuMemcpyAsync"]
    assert flaw((0, "cuMemcpyAsync", 1, 0, *[NEVER] * len(earlier), last - 1)) == (None, ["MPI_Request_free"])


def test_by_default_a_failure_ends_the_job_and_the_rank_that_waits(tmp_path):
    """The fourth step is a send."""
    firsts = [0 if step == 3 else NEVER for step in range(len(turns(1)["cuMemcpyAsync"]))]
    done = faulty_job(1, "cuMemcpyAsync", FOR_GOOD, 0, *firsts, FATAL_LOG=str(tmp_path / "log"))
    assert done.returncode != 0 and "passed" not in done.stdout
    said = (tmp_path / "log").read_text()
    assert re.search(r"vramp.*MPI_Send: .*cuMemcpyAsync", said) and "rank 1, in" not in said, said
