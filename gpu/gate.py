"""Runs a job of jobs.py in stages, so that its slow imports can be done before its turn on the GPU.

    python gate.py MODULE[,MODULE...] JOB [ARGUMENT...]

It imports the modules, prints `gate: ready`, and starts the job when a line arrives on standard
input. It prints `gate: hashing` when only the final digest is left. After the job it keeps its GPU
memory until standard input closes.
"""

import importlib
import sys

import jobs


def main() -> None:
    for module in sys.argv.pop(1).split(","):
        importlib.import_module(module)
    if sys.modules["torch"].cuda.is_initialized():
        sys.exit("gate: an import initialised CUDA, so this process would hold GPU memory out of turn")

    final_digest = jobs.final_digest

    def announced_digest() -> str:
        print("gate: hashing", flush=True)
        return final_digest()

    jobs.final_digest = announced_digest
    print("gate: ready", flush=True)
    if sys.stdin.readline():
        jobs.main(jobs.JOBS)
        sys.stdout.flush()
        sys.stdin.read()


if __name__ == "__main__":
    main()
