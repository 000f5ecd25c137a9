"""Whole programs: on the stand-in driver, from the manual, and with the library in each of its places."""

import shutil

import pytest
from support import BUDGET, BUILD, ROOT, python

import vramp

IN_MEMORY = "/dev/shm:16MiB"
REPORT = """if True:
    import vramp
    assert not any(name in open("/proc/self/maps").read() for name in ("libvramp", "libcuda"))
    try:
        print(vramp.empty(3).nbytes)
    except vramp.UnavailableError as error:
        print(error)
"""


@pytest.mark.parametrize("way", ["alone", "preloaded"])
def test_on_the_stand_in_driver(tmp_path, way):
    (tmp_path / "libcuda.so.1").symlink_to(BUILD / "libcuda_standin.so")
    under = ["vramp", "run", "--quiet", "--"] if way == "preloaded" else []
    env = {"LD_LIBRARY_PATH": str(tmp_path), "VRAMP_VRAM": str(BUDGET), "VRAMP_HOST": str(4 * BUDGET)}
    assert python(ROOT / "python/tests/on_driver.py", way, under=under, cwd=tmp_path, **env) == "passed\n"


def test_the_manual_has_every_public_name():
    page = (ROOT / "docs/python.md").read_text()
    assert [name for name in vramp.__all__ if name not in page] == []


def test_the_command_that_came_with_the_package_is_found_off_the_path(tmp_path):
    site = tmp_path / "lib/site-packages"
    shutil.copytree(ROOT / "python/vramp", site / "vramp")
    env = {"PYTHONPATH": str(site), "PATH": "", "VRAMP_BACKEND": "cpu"}
    assert "cannot find the vramp command" in python("-c", REPORT, cwd=tmp_path, **env)
    (site / "vramp-1.dist-info").mkdir()
    (site / "vramp-1.dist-info/METADATA").write_text("Name: vramp\nVersion: 1\n")
    (site / "vramp-1.dist-info/RECORD").write_text("../../bin/vramp,,\n")
    (tmp_path / "bin").symlink_to(BUILD)
    assert python("-c", REPORT, cwd=tmp_path, **env) == "3\n"


@pytest.mark.parametrize(
    ("library", "cause"), [("missing.so", "missing.so"), ("libm.so.6", "does not match")]
)
def test_a_wrong_library_is_named(library, cause):
    answer = python("-c", REPORT, VRAMP_LIBRARY=library)
    assert cause in answer and "VRAMP_LIBRARY" in answer


@pytest.mark.parametrize(
    ("under", "configured", "env", "warnings"),
    [
        ([], True, {}, 1),
        ([], False, {"VRAMP_DISK": IN_MEMORY}, 1),
        ([], True, {"VRAMP_QUIET": "1"}, 0),
        (["vramp", "run", "--"], True, {}, 1),
        (["vramp", "run", "--disk", IN_MEMORY, "--"], True, {}, 1),
    ],
)
def test_a_disk_in_memory_gets_one_warning(under, configured, env, warnings):
    code = f"import vramp; vramp.configure(disk={IN_MEMORY if configured else None!r}); vramp.empty(1)"
    under = ["sh", "-c", '"$@" 2>&1', "sh", *under]
    output = python("-c", code, under=under, VRAMP_BACKEND="cpu", **env)
    assert output.count("/dev/shm is a tmpfs") == warnings
