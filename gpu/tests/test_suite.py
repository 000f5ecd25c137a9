"""Which folders a suite gives its steps, and how it counts them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

GPU = Path(__file__).resolve().parents[1]

SUITE = """
import sys
from harness.suite import Step, run_suite
sys.exit(run_suite("", {"one": Step(sys.argv.pop(1), needs=["peers"])}, "suite.json"))
"""
STEP = """
import json, pathlib, sys
pathlib.Path(__file__).with_suffix(".json").write_text(json.dumps({"last": sys.argv[-1]}))
"""


def run(folder, *flags, step=STEP):
    (folder / "step.py").write_text(step)
    command = [sys.executable, "-c", SUITE, folder / "step.py", "--vramp", sys.executable, *flags]
    return subprocess.run(
        command, cwd=folder, env={"PYTHONPATH": str(GPU)}, capture_output=True, text=True, timeout=60
    )


def test_a_step_without_its_folder_is_a_miss(tmp_path):
    done = run(tmp_path)
    assert done.returncode == 1 and "it needs --peers or gpu/inputs.sh" in done.stdout
    assert not (tmp_path / "step.json").exists()


@pytest.mark.parametrize(("flags", "given"), [((), "target/inputs/peers"), (("--peers", "own"), "own")])
def test_a_fetched_folder_is_the_default(tmp_path, flags, given):
    for name in ("target/inputs/peers", "own"):
        (tmp_path / name).mkdir(parents=True)
    assert run(tmp_path, *flags).returncode == 0
    assert json.loads((tmp_path / "step.json").read_text()) == {"last": f"--peers={tmp_path / given}"}


def test_the_last_line_counts_steps_and_not_their_misses(tmp_path):
    miss = {"check": "time", "subject": "job", "target": "fast", "figure": "slow", "met": False}
    step = f"""
import json, pathlib, sys
pathlib.Path(__file__).with_suffix(".json").write_text(json.dumps({{"verdicts": [{miss!r}] * 3}}))
sys.exit(1)
"""
    done = run(tmp_path, "--peers", ".", step=step)
    assert done.returncode == 1 and done.stdout.count("fast: slow") == 3
    assert "0 of 1 steps met every target;" in done.stdout.splitlines()[-1]


@pytest.mark.parametrize("out", ["step.py", "step.py/below"])
def test_a_file_in_place_of_the_folder_for_results_is_refused(tmp_path, out):
    done = run(tmp_path, "--out", out)
    assert done.returncode == 2 and "step.py is not a folder that you can write" in done.stderr
