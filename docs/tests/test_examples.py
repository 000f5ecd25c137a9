"""Runs the manual's examples that need no GPU. gpu/manual.py runs the rest."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from harness.child import Failure
from harness.launcher import Launcher
from pages import PAGES, ROOT
from pages.blocks import matches, read
from pages.reader import Reader

VENV = ROOT / ".venv"
DACE = f"{VENV}/dace/2.0.0b2:{VENV}/dace/common"


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """What the pages call model.sdfgz, made by real DaCe."""
    folder = tmp_path_factory.mktemp("model")
    command = [
        sys.executable,
        "-Wignore",
        ROOT / "gpu/programs/dace_programs.py",
        "save",
        "model",
        "model.sdfgz",
    ]
    env = {**os.environ, "PYTHONPATH": DACE, "HOME": str(folder)}
    subprocess.run(command, cwd=folder, env=env, check=True, timeout=300)
    return folder / "model.sdfgz"


@pytest.fixture
def reader(build, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("VRAMP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CACHE_HOME", str(build.parent / "tmp/cache"))
    with Launcher(str(build / "vramp"), timeout=300) as launcher:
        yield Reader(launcher, build / "vramp", tmp_path / "page")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page(page, reader, build, tmp_path, request):
    (tmp_path / "libcuda.so.1").symlink_to(build / "libcuda_standin.so")
    for block in read(page):
        if "gpu" in block.marks and block.language == "python":
            compile(block.text, block.where, "exec")
        if "gpu" in block.marks or not (block.runs or block.file):
            continue
        env = {"PATH": f"{VENV}/mpi/openmpi5/bin:{VENV}/bin", "LD_LIBRARY_PATH": str(tmp_path)}
        if "driver" not in block.marks:
            env["VRAMP_BACKEND"] = "cpu"
        if "dace" in block.marks:
            env["PYTHONPATH"] = DACE
            shutil.copy(request.getfixturevalue("model"), reader.folder)
        try:
            reader.follow(block, env)
        except Failure as failure:
            pytest.fail(f"{block.where}: {failure}\n{failure.tail}", pytrace=False)


def test_pages_with_rust_are_doctests():
    included = re.findall(
        r'include_str!\("(?:\.\./)+(.*\.md)"\)', (ROOT / "crates/vramp/src/lib.rs").read_text()
    )
    with_rust = [page for page in PAGES if any(block.language == "rust" for block in read(page))]
    assert sorted(ROOT / name for name in included) == with_rust


@pytest.mark.parametrize(
    "text",
    [
        "```\nvramp demo\n```\n",
        "```text\nvramp demo\n```\n",
        "```bash\nvramp demo\n```\n",
        "```sh gpus\nvramp demo\n```\n",
        "```rust ignore\nfn main() {}\n```\n",
        "```c\nint x;\n```\n",
        "```c file:x.c\nint x;\n```\n",
        "```python continued\nx = 1\n```\n",
        "```sh\nvramp demo\n",
        "Run:\n\n    vramp demo\n",
        "- Run:\n  ```sh\n  vramp demo\n  ```\n",
    ],
)
def test_a_block_that_nothing_runs_is_refused(text, tmp_path):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(ValueError, match=r"page.md:\d"):
        read(tmp_path / "page.md")


@pytest.mark.parametrize(
    "text",
    ["```sh\nfalse | cat\ntrue\n```\n", "```console\n$ echo 1\n2\n```\n", "```python\nassert 0\n```\n"],
)
def test_a_wrong_example_fails(text, reader, tmp_path):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(Failure):
        reader.follow(*read(tmp_path / "page.md"), {})


def test_dots_stand_for_text_or_lines():
    assert matches("a ... s\n...\nz\n", "a 1.5 s\nb\nc\nz")
    assert not matches("a ... s\n", "a 1\n5 s")
    assert not matches("a\n", "a\nb")
