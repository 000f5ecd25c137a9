"""The fields that each command writes as JSON, from runs on stored files and on the stand-in driver."""

from __future__ import annotations

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import BUILD, VRAMP, command, output

FILES, TRACES = "surface/files", "crates/vramp-plan/tests/trace/fixtures"
# Together they must reach every field, optional ones too.
RUNS = (
    "demo --cpu --vram 16MiB",
    "doctor",
    "selftest --backend cpu",
    f"replay {TRACES}/version1.vramp --vram 16MiB",
    f"report {FILES}/job.pickle",
    f"report {FILES}/chain.sdfg --symbol N=512 --kernels --bandwidth 1TB/s --timeline",
    f"plan {FILES}/plan.csv --capacity 1MiB",
    f"pool {FILES}/chain.sdfg --symbol N=512 -o /dev/null",
)
# Objects whose keys are the user's own.
MAPS = ("offsets", "symbols", "storage")
ALLOCATE = "import vramp; vramp.empty(1); vramp.empty(1, device=1)"


def fields(value: object, path: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield (field := f"{path}.{'*' if path[1:] in MAPS else key}")
            yield from fields(inner, field)
    elif isinstance(value, list):
        for inner in value:
            yield from fields(inner, f"{path}[]")


def entries() -> Iterator[str]:
    with_json = {entry.split()[1] for entry in command.entries() if entry.endswith(" --json")}
    if missing := with_json - {run.split()[0] for run in RUNS}:
        raise SystemExit(f"nothing records the JSON of {', '.join(missing)}; add a run to {__file__}")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "libcuda.so.1").symlink_to(BUILD / "libcuda_standin.so")
        # The last gives the doctor something to warn of.
        machine = {"LD_LIBRARY_PATH": folder, "STANDIN_VRAM_BYTES": 64 << 20, "CUDA_LAUNCH_BLOCKING": 1}
        for run in RUNS:
            text = output(VRAMP, *run.split(), "--json", variables=machine)
            yield from (f"{run.split()[0]} {field}" for field in fields(json.loads(text)))
        stats = Path(folder, "stats.json")
        machine = {
            "LD_LIBRARY_PATH": folder,
            "STANDIN_VRAM_BYTES": f"{64 << 20},{64 << 20}",
            "PYTHONPATH": "python",
        }
        output(VRAMP, "run", "--stats", stats, "--", sys.executable, "-c", ALLOCATE, variables=machine)
        yield from (f"run --stats {field}" for field in fields(json.loads(stats.read_text())))
