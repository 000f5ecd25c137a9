"""Whole programs: on the stand-in driver, from the manual, and with the library in each of its places."""

import shutil
import subprocess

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


@pytest.mark.parametrize("entry", ["", ".", "bin"])
def test_the_command_is_not_taken_from_the_working_folder(tmp_path, entry):
    (tmp_path / entry).mkdir(exist_ok=True)
    (tmp_path / entry / "vramp").symlink_to(BUILD / "vramp")
    assert "cannot find the vramp command" in python("-c", REPORT, cwd=tmp_path, PATH=f"{entry}:/nowhere")


@pytest.mark.parametrize(
    ("mode", "answer"), [(0o755, "3\n"), (0o1777, "3\n"), (0o757, "all users can change")]
)
def test_nothing_is_loaded_from_where_others_can_write(tmp_path, mode, answer):
    library = subprocess.check_output(["vramp", "sdk", "--library"], text=True).strip()
    (tmp_path / "shared/lib").mkdir(parents=True)
    (tmp_path / "shared/vramp").symlink_to(BUILD / "vramp")
    (tmp_path / "link.so").symlink_to(shutil.copy(library, tmp_path / "shared/lib"))
    (tmp_path / "shared").chmod(mode)
    for env in ({"PATH": str(tmp_path / "shared")}, {"VRAMP_LIBRARY": str(tmp_path / "link.so")}):
        assert answer in python("-c", REPORT, VRAMP_BACKEND="cpu", **env)


@pytest.mark.parametrize(
    ("library", "cause"), [("missing.so", "missing.so"), (BUILD / "libcuda_standin.so", "does not match")]
)
def test_a_wrong_library_is_named(library, cause):
    answer = python("-c", REPORT, VRAMP_LIBRARY=str(library))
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
