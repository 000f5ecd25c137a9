"""Short soaks without a GPU, and one with leaks that the judge must find."""

import json
import os
import subprocess
import sys

import pytest
from debug_build import ROOT, TARGET, environment

MPI = ROOT / ".venv/mpi/openmpi5"

pytestmark = pytest.mark.skipif(not (MPI / "installed").exists(), reason="see scripts/install_mpi.sh")


def soak(out, *flags):
    """Gives the first word of each target that was missed."""
    env = environment(PATH=f"{MPI}/bin:{os.environ['PATH']}", OMPI_MCA_btl="self,vader")
    command = [sys.executable, ROOT / "gpu/soak.py", "--vramp", TARGET / "debug/vramp", "--seconds", "3"]
    command += ["--standin", TARGET / "debug/libcuda_standin.so", "--out", out, "--dir", out, *flags]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
    print(done.stdout, done.stderr)
    report = json.loads((out / "soak.json").read_text())
    missed = {verdict["target"].split()[0] for verdict in report["verdicts"] if not verdict["met"]}
    assert report["complete"] and done.returncode == bool(missed)
    return missed


@pytest.mark.parametrize("on", ["cpu", "standin"])
def test_all_is_used_and_stays_level(tmp_path, on):
    assert not soak(tmp_path, "--on", on)


def test_each_planted_leak_is_found(tmp_path):
    leaks = {"heap", "resident", "spill_file", "descriptors", "mappings", "threads", "live_bytes"}
    assert soak(tmp_path, "--on", "cpu", "--ranks", "1", "--leak") >= leaks
