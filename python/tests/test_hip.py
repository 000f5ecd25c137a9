"""The library and the commands on a machine that has only HIP, through its stand-in."""

import json
import subprocess
import sys

import pytest
from support import BUDGET, ROOT, python

VERSIONS = pytest.mark.parametrize("rocm", [{}, {"STANDIN_ROCM_6": "1"}], ids=["newest", "6"])
NOTICE = "does not page HIP programs"
ALLOCATE = """if True:
    import ctypes, sys
    runtime, address = ctypes.CDLL("libamdhip64.so", ctypes.RTLD_{}), ctypes.c_void_p()
    allocate = {}.hipMalloc
    assert allocate(ctypes.byref(address), ctypes.c_size_t(64)) == 0 and address
    assert allocate(ctypes.byref(address), ctypes.c_size_t(1 << 60)) == 2
"""


def run(hip, *command, **env):
    command = ["env", f"LD_LIBRARY_PATH={hip}", *(f"{name}={value}" for name, value in env.items()), *command]
    done = subprocess.run(command, capture_output=True, text=True, timeout=90)
    assert done.returncode == 0 and "stand-in:" not in done.stderr, done.stdout + done.stderr
    return done


@VERSIONS
@pytest.mark.parametrize("under", [[], ["vramp", "run", "--quiet", "--"]], ids=["alone", "preloaded"])
def test_the_library(hip, tmp_path, rocm, under):
    env = {"VRAMP_VRAM": str(BUDGET), "VRAMP_HOST": str(2 * BUDGET), "VRAMP_DISK": f"{tmp_path}:256MiB"}
    env |= {"LD_LIBRARY_PATH": str(hip), "VRAMP_QUIET": "1", **rocm}
    assert python(ROOT / "python/tests/on_hip.py", under=under, **env) == "passed\n"


@VERSIONS
def test_the_doctor_says_what_is_missing(hip, rocm):
    done = run(hip, "vramp", "doctor", "--json", STANDIN_VRAM_BYTES=64 << 20, **rocm)
    report = json.loads(done.stdout)
    assert report["ok"] and report["devices"][0]["link"]["intact"] and report["cuda_version"] is None
    assert report["hip_version"] == ("6.3" if rocm else "7.1")
    assert ("cannot map host memory" in done.stdout) == bool(rocm)


@VERSIONS
def test_the_demo(hip, tmp_path, rocm):
    kernel = ROOT / "crates/vramp-cli/tests/commands/heat_on_standin.c"
    run(hip, "cc", "-shared", "-fPIC", "-O1", kernel, hip / "libstandin.1", "-o", tmp_path / "heat.so")
    done = run(hip, "vramp", "demo", "--json", "--vram=16MiB", LD_PRELOAD=tmp_path / "heat.so", **rocm)
    report = json.loads(done.stdout)
    assert (report["backend"], report["correct"]) == ("hip", True) and report["bytes_in"], report


@pytest.mark.parametrize(("scope", "source"), [("LOCAL", "runtime"), ("GLOBAL", "ctypes.CDLL(None)")])
def test_a_run_says_once_that_it_does_not_page(hip, tmp_path, scope, source):
    twice = ("sh", "-c", '"$@" && "$@"', "sh", sys.executable, "-c", ALLOCATE.format(scope, source))
    (line,) = run(hip, "vramp", "run", "--stats", tmp_path / "stats", "--", *twice).stderr.splitlines()
    assert NOTICE in line and json.loads((tmp_path / "stats").read_text())["peak_live_bytes"] == 0


def test_a_process_without_hip_finds_none_of_its_functions(hip):
    code = "import ctypes; assert not hasattr(ctypes.CDLL(None), 'hipMalloc')"
    assert NOTICE not in run(hip, "vramp", "run", "--", sys.executable, "-c", code).stderr
