"""Runs every test that needs a GPU. The exit status is 1 if one fails or cannot run."""

import sys

from harness.suite import Step, run_suite

STEPS = {
    "conformance": Step("conformance.py", needs=["hip-include"]),
    "digests": Step("acceptance.py", "--only verify,corrupt"),
    "compat": Step("compat.py"),
    "seeds": Step("seeds.py"),
    "disk": Step("disk.py", "--only train,kill", ["dir"]),
    "library": Step("library.py", "--only torch,cupy,jax,budget,gds,c,lazy,tasks", ["dir"]),
    "tasks": Step("tasks.py", "--only million,temporaries,programs", ["examples"]),
    "mpi": Step("mpi.py", "--only cases,paged,ordering"),
    "mpi4py": Step("mpi.py", "--only mpi4py", ["mpi4py-tests"]),
    "manual": Step("manual.py"),
    "sanitize": Step("sanitize.py"),
    "soak": Step("soak.py"),
}

if __name__ == "__main__":
    sys.exit(run_suite(__doc__, STEPS, "test.json"))
