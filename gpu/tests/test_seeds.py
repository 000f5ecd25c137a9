"""The random program's step, on the stand-in driver."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")


@pytest.mark.parametrize(("driver", "met"), [("libcuda_standin.so", True), ("missing.so", False)])
def test_each_policy_gets_the_verdict_of_its_run(tmp_path, driver, met):
    env = {name: value for name, value in os.environ.items() if not name.startswith("VRAMP_")}
    env |= {"STANDIN": str(TARGET / "debug" / driver), "XDG_CACHE_HOME": str(TARGET / "tmp/cache")}
    command = [sys.executable, ROOT / "gpu/seeds.py", "--vramp", TARGET / "debug/vramp", "--out", tmp_path]
    done = subprocess.run([*command, "--seeds", "8", "--at-once", "1"], env=env, timeout=600)
    verdicts = json.loads((tmp_path / "seeds.json").read_text())["verdicts"]
    assert {verdict["subject"]: verdict["met"] for verdict in verdicts} == {"predict": met, "lru": met}
    assert done.returncode == (not met)


@pytest.mark.parametrize("count", [str(2**64 + 8), "010", "0"])
def test_a_count_that_the_shell_would_misread_is_refused(count):
    done = subprocess.run([ROOT / "scripts/random_program.sh", "true", "0", count], timeout=60)
    assert done.returncode == 2
