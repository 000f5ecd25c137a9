"""Runs in one version of DaCe: pools small programs or the given files, and generates their code."""

import re
import sys
import tempfile
import warnings
from pathlib import Path

import dace

import vramp

GPU, PERSISTENT = dace.StorageType.GPU_Global, dace.AllocationLifetime.Persistent


def check_code(sdfg, summary):
    """Each pooled array is allocated in stream order, and as much is freed as is allocated."""
    sdfg.validate()
    code = sdfg.generate_code()[0].clean_code
    pooled = re.findall(r"cudaMallocAsync\(\(void\*\*\)&(\w+)", code)
    assert set(pooled) == {array["name"] for array in summary["pooled"]}, (pooled, summary)
    freed = re.findall(r"cudaFree(?:Async)?\((\w+)[,)]", code)
    assert sorted(freed) == sorted(pooled), (freed, pooled)


def graph(name, *temporaries):
    sdfg = dace.SDFG(name)
    sdfg.add_array("u", [dace.symbol("N")], dace.float64, storage=GPU)
    for name in temporaries:
        sdfg.add_transient(name, [dace.symbol("N")], dace.float64, storage=GPU, lifetime=PERSISTENT)
    return sdfg


def kernel(sdfg, source, target, points="0:N", **flags):
    ends = sdfg.sink_nodes()
    state = sdfg.add_state_after(ends[0]) if ends else sdfg.add_state()
    inputs, outputs = {"x": dace.Memlet(f"{source}[i]")}, {"y": dace.Memlet(f"{target}[i]", **flags)}
    schedule = dace.ScheduleType.GPU_Device
    state.add_mapped_tasklet(
        "step", {"i": points}, inputs, "y = 2 * x", outputs, schedule, external_edges=True
    )


def stage(carries):
    sdfg = graph("stage", "t")
    for source, target in [("t", "u"), ("u", "t")] if carries else [("u", "t"), ("t", "u")]:
        kernel(sdfg, source, target)
    return sdfg


def model():
    """Three arrays are called `t`, in graphs of which two have one name."""
    sdfg = graph("model", "t", "halo", "total", "unused")
    kernel(sdfg, "u", "t")
    for carries in (True, False):
        state = sdfg.add_state_after(sdfg.sink_nodes()[0])
        parent = [sdfg] if dace.__version__ < "2" else []
        node = state.add_nested_sdfg(stage(carries), *parent, {"u"}, {"u"})
        state.add_edge(state.add_read("u"), None, node, "u", sdfg.make_array_memlet("u"))
        state.add_edge(node, "u", state.add_write("u"), None, sdfg.make_array_memlet("u"))
    kernel(sdfg, "t", "halo", "1:N-1")
    kernel(sdfg, "halo", "total", wcr="lambda a, b: a + b")
    kernel(sdfg, "total", "u")
    return sdfg


def objects(folder):
    def pooled(sdfg):
        arrays = [(name, array) for _, name, array in sdfg.arrays_recursive() if array.transient]
        assert all((array.lifetime == PERSISTENT) != array.pool for _, array in arrays)
        return [array.pool for name, array in arrays if name == "t"]

    sdfg = model()
    summary = vramp.pool(sdfg, folder / "copy.sdfgz", symbols={"N": 1000})
    assert [array["name"] for array in summary["kept"]] == ["halo", "total", "unused", "t"], summary
    assert pooled(sdfg) == [False] * 3
    assert vramp.pool(sdfg, symbols={"N": 1000}) == summary
    assert pooled(sdfg) == pooled(dace.SDFG.from_file(str(folder / "copy.sdfgz"))) == [True, False, True]
    assert vramp.pool(sdfg)["pooled"] == []
    check_code(sdfg, summary)


def main(*files):
    warnings.simplefilter("ignore")
    dace.Config.set("compiler", "cuda", "backend", value="cuda")
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.sdfg")
        if not files:
            objects(Path(folder))
        for file in files:
            summary = vramp.pool(file, output)
            if summary["pooled"]:
                check_code(dace.SDFG.from_file(str(output)), summary)
                print(Path(file).name)


if __name__ == "__main__":
    main(*sys.argv[1:])
