"""Runs every benchmark beside its peers. The exit status is 1 if one misses a target or cannot run."""

import sys

from harness.suite import Step, run_suite

STEPS = {
    "paging": Step("paging.py", takes=["traces"]),
    "fits": Step("acceptance.py", "--only fits,alloc"),
    "disk": Step("disk.py", "--only decode", ["dir"]),
    "files": Step("library.py", "--only safetensors,cached,cold", ["dir"]),
    "tasks": Step("tasks.py", "--only chain,stencil,cholesky", ["examples", "peers"]),
    "mpi": Step("mpi.py", "--only allreduce,host,kernels", ["peer"]),
    "pool": Step("pool.py", "--timeout 180"),
}

if __name__ == "__main__":
    sys.exit(run_suite(__doc__, STEPS, "bench.json"))
