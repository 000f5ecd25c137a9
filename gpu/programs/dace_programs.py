"""Two DaCe programs whose temporaries are all persistent, as weather models leave them.

`save NAME FILE` writes one as an SDFG, `build FILE STREAMS` compiles it, and
`run FILE STREAMS SYMBOL=VALUE...` calls it. STREAMS is `many`, as DaCe has it by default, or `one`.
"""

import copy
import fcntl
import hashlib
import json
import os
import statistics
import sys
import time
from typing import Any, no_type_check

import dace
import numpy as np

NX, NY, NZ = (dace.symbol(name) for name in ("NX", "NY", "NZ"))
FIELD = dace.float64[NZ, NY, NX]
ROUNDS = 6
WARM_UP, CALLS = 3, 41


@no_type_check
def diffuse(q: FIELD, out: FIELD):
    """Fourth-order horizontal diffusion. No temporary's halo is written."""
    lap, fx, fy = np.empty_like(q), np.empty_like(q), np.empty_like(q)
    for k, j, i in dace.map[0:NZ, 1 : NY - 1, 1 : NX - 1]:
        lap[k, j, i] = 4 * q[k, j, i] - q[k, j, i - 1] - q[k, j, i + 1] - q[k, j - 1, i] - q[k, j + 1, i]
    for k, j, i in dace.map[0:NZ, 2 : NY - 2, 1 : NX - 2]:
        fx[k, j, i] = lap[k, j, i + 1] - lap[k, j, i]
    for k, j, i in dace.map[0:NZ, 1 : NY - 2, 2 : NX - 2]:
        fy[k, j, i] = lap[k, j + 1, i] - lap[k, j, i]
    for k, j, i in dace.map[0:NZ, 2 : NY - 2, 2 : NX - 2]:
        out[k, j, i] = q[k, j, i] + 0.01 * (fx[k, j, i] - fx[k, j, i - 1] + fy[k, j, i] - fy[k, j - 1, i])


@no_type_check
def mix(q: FIELD, out: FIELD):
    """Implicit vertical mixing: a tridiagonal solve, which fills its temporaries level by level."""
    c, d = np.empty_like(q), np.empty_like(q)
    for j, i in dace.map[0:NY, 0:NX]:
        c[0, j, i] = -0.01 / 1.01
        d[0, j, i] = q[0, j, i] / 1.01
        for k in range(1, NZ):
            pivot = 1.02 + 0.01 * c[k - 1, j, i]
            c[k, j, i] = -0.01 / pivot
            d[k, j, i] = (q[k, j, i] + 0.01 * d[k - 1, j, i]) / pivot
    for j, i in dace.map[0:NY, 0:NX]:
        out[NZ - 1, j, i] = d[NZ - 1, j, i]
        for k in range(NZ - 2, -1, -1):
            out[k, j, i] = d[k, j, i] - c[k, j, i] * out[k + 1, j, i]


@no_type_check
def nudge(q: FIELD, out: FIELD, call: dace.int64):
    """Draws a field to its running mean, which only the first call sets."""
    mean, gap = np.empty_like(q), np.empty_like(q)
    if call == 0:
        mean[:] = out
    for k, j, i in dace.map[0:NZ, 0:NY, 0:NX]:
        gap[k, j, i] = q[k, j, i] - mean[k, j, i]
    for k, j, i in dace.map[0:NZ, 0:NY, 0:NX]:
        mean[k, j, i] = mean[k, j, i] + 0.01 * gap[k, j, i]
    for k, j, i in dace.map[0:NZ, 1:NY, 0:NX]:
        q[k, j, i] = q[k, j, i] - 0.02 * (gap[k, j, i] + gap[k, j - 1, i])


def on_gpu(function: Any) -> Any:
    sdfg = dace.program(function).to_sdfg(simplify=True)
    fields = [array for array in sdfg.arrays.values() if len(array.shape) == 3]
    for array in fields:
        array.storage = dace.StorageType.GPU_Global
    for state in sdfg.states():
        for node in state.scope_children()[None]:
            if isinstance(node, dace.nodes.MapEntry):
                node.map.schedule = dace.ScheduleType.GPU_Device
    for array in fields:
        if array.transient:
            array.lifetime = dace.AllocationLifetime.Persistent
    return sdfg


def model() -> Any:
    """Each stage is a nested graph with temporaries of its own."""
    sdfg, state = dace.SDFG("model"), None
    for name in ("q", "out"):
        sdfg.add_array(name, FIELD.shape, FIELD.dtype, storage=dace.StorageType.GPU_Global)
    stages = [(on_gpu(diffuse), "q", "out"), (on_gpu(mix), "out", "q")]
    for index, (stage, source, target) in enumerate(stages * ROUNDS):
        state = sdfg.add_state_after(state) if state else sdfg.add_state()
        stage = copy.deepcopy(stage)
        stage.name = f"{stage.name}_{index}"
        node = state.add_nested_sdfg(stage, {"q": None, "out": None}, {"out": None})
        state.add_edge(state.add_read(source), None, node, "q", sdfg.make_array_memlet(source))
        state.add_edge(state.add_read(target), None, node, "out", sdfg.make_array_memlet(target))
        state.add_edge(node, "out", state.add_write(target), None, sdfg.make_array_memlet(target))
    return sdfg


def compiled(file: str, streams: str) -> Any:
    if streams == "one":
        dace.Config.set("compiler", "cuda", "max_concurrent_streams", value=-1)
    dace.Config.set("compiler", "use_cache", value=True)
    dace.Config.set("compiler", "cuda", "default_block_size", value="64,4,1")
    sdfg = dace.SDFG.from_file(file)
    sdfg.build_folder = f"{file}.{streams}.build"
    return sdfg.compile()


def run(file: str, streams: str, symbols: dict[str, int]) -> dict[str, object]:
    import cupy

    program, driver = compiled(file, streams), cupy.cuda.runtime
    shape, random = [symbols[name] for name in ("NZ", "NY", "NX")], np.random.default_rng(0)
    inputs = [random.random(shape) for _ in range(2)]
    # Runs start together, since that is slow, but each has the GPU to itself from here to its end.
    fcntl.flock(os.open(os.path.dirname(file), os.O_RDONLY), fcntl.LOCK_EX)
    free = driver.memGetInfo()[0]
    q, out = map(cupy.asarray, inputs)
    seconds = []
    for call in range(WARM_UP + CALLS):
        scalars = {"call": call} if "call" in program.sdfg.arglist() else {}
        driver.deviceSynchronize()
        start = time.perf_counter()
        program(q=q, out=out, **scalars, **symbols)
        driver.deviceSynchronize()
        seconds.append(time.perf_counter() - start)
    taken, result = free - driver.memGetInfo()[0], q.get()
    if not np.isfinite(result).all() or np.ptp(result) == 0:
        sys.exit("the results are not finite, or all the same")
    program.finalize()
    digest = hashlib.sha256(result.data).hexdigest()[:16]
    return {"digest": digest, "seconds": statistics.median(seconds[WARM_UP:]), "taken_bytes": taken}


def main(verb: str, subject: str, *rest: str) -> None:
    # DaCe would start MPI wherever mpi4py is installed.
    sys.modules["mpi4py"] = None  # type: ignore[assignment]
    if verb == "save":
        sdfg = model() if subject == "model" else on_gpu(nudge)
        sdfg.validate()
        sdfg.save(rest[0])
    elif verb == "build":
        compiled(subject, rest[0])
    else:
        symbols = {name: int(value) for name, value in (pair.split("=") for pair in rest[1:])}
        print(json.dumps(run(subject, rest[0], symbols)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
