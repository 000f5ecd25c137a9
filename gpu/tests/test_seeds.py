"""The random program's step, on the stand-in driver."""

import json
import subprocess
import sys

import pytest
from debug_build import ROOT, TARGET, environment


@pytest.mark.parametrize(("driver", "met"), [("libcuda_standin.so", True), ("missing.so", False)])
def test_each_policy_gets_the_verdict_of_its_run(tmp_path, driver, met):
    env = environment(STANDIN=str(TARGET / "debug" / driver))
    command = [sys.executable, ROOT / "gpu/seeds.py", "--vramp", TARGET / "debug/vramp", "--out", tmp_path]
    done = subprocess.run([*command, "--seeds", "8", "--at-once", "1"], env=env, timeout=600)
    verdicts = json.loads((tmp_path / "seeds.json").read_text())["verdicts"]
    assert {verdict["subject"]: verdict["met"] for verdict in verdicts} == {"predict": met, "lru": met}
    assert done.returncode == (not met)


@pytest.mark.parametrize("count", [str(2**64 + 8), "010", "0"])
def test_a_count_that_the_shell_would_misread_is_refused(count):
    done = subprocess.run([ROOT / "scripts/random_program.sh", "true", "0", count], timeout=60)
    assert done.returncode == 2
