"""Presses Tab in real shells that have read `vramp completions`."""

import os
import pty
import re
import select
import shutil
import subprocess
import time
from pathlib import Path

import pytest

BASH_COMPLETION = Path("/usr/share/bash-completion/bash_completion")
SHELLS = {
    "bash": (["bash", "--norc", "-i"], "source <(vramp completions bash)"),
    "bash-completion": (["bash", "--norc", "-i"], f". {BASH_COMPLETION}; source <(vramp completions bash)"),
    "zsh": (["zsh", "-fi"], "bindkey -e; autoload compinit; compinit -Du; source <(vramp completions zsh)"),
}
# What is typed, and what Tab adds.
CASES = [
    ("vramp repo", "rt"),
    ("vramp completions z", "sh"),
    ("vramp run --keep", "-allocator"),
    ("vramp run --policy l", "ru"),
    ("vramp plan --memory h", "ost"),
    ("vramp report job", ".pickle"),
    ("vramp replay --json job", ".pickle"),
    ("vramp plan job.pickle -o job", ".pickle"),
    ("vramp run --stats job", ".pickle"),
    ("vramp run --disk scr", "atch"),
    ("vramp run --vram job", ""),
    ("vramp doctor --is", ""),
    ("vramp run -- own-sol", "ver"),
    ("vramp run --vram 4G --disk scratch:9G --quiet -- own-sol", "ver"),
    ("vramp run -- own-solver job", ".pickle"),
    ("vramp run -- own-solver --keep", ""),
]
WITHOUT_DASHES = [("vramp run --vram 4G own-sol", "ver"), ("vramp run --vram=4G -q own-sol", "ver")]


@pytest.fixture
def place(build, tmp_path):
    """The arguments that start a shell among a file, a folder and a program."""
    for folder in ("bin", "work/scratch"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "work/job.pickle").touch()
    (tmp_path / "bin/own-solver").touch(0o755)
    env = {"PATH": f"{build}:{tmp_path}/bin:{os.environ['PATH']}", "HOME": str(tmp_path), "TERM": "dumb"}
    return {"cwd": tmp_path / "work", "env": env}


def answer(terminal, keys):
    """Types keys that make the shell print something in angle brackets, and gives that."""
    os.write(terminal, keys.encode())
    said, deadline = "", time.monotonic() + 60
    while not (found := re.search(r"<<(.*)>>", said)):
        assert select.select([terminal], [], [], max(0, deadline - time.monotonic()))[0], said
        said += os.read(terminal, 4096).decode(errors="replace")
    return found[1]


@pytest.mark.parametrize("name", SHELLS)
def test_tab_in_a_terminal(name, place):
    command, start = SHELLS[name]
    if not shutil.which(command[0]) or (name == "bash-completion" and not BASH_COMPLETION.exists()):
        pytest.skip(f"{name} is not installed")
    terminal, far_end = pty.openpty()
    with subprocess.Popen(
        ["setsid", "--ctty", *command], stdin=far_end, stdout=far_end, stderr=far_end, **place
    ) as shell:
        try:
            answer(terminal, f"""{start}; show() {{ printf '<%s>\\n' "<$*>"; }}; show\n""")
            for typed, added in CASES + WITHOUT_DASHES:
                # Ctrl-A goes to the start of the line.
                assert answer(terminal, f"{typed}\t\x01show \n").rstrip("/") == typed + added
        finally:
            shell.kill()
            os.close(terminal)
            os.close(far_end)


@pytest.mark.skipif(not shutil.which("fish"), reason="fish is not installed")
def test_fish(place):
    asks = "".join(f"; complete -C '{typed}'; echo ===" for typed, _ in CASES)
    command = ["fish", "--no-config", "-c", f"vramp completions fish | source{asks}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True, **place)
    assert done.stderr == ""
    for (typed, added), offers in zip(CASES, done.stdout.split("===\n")[:-1], strict=True):
        words = {line.split("\t")[0].rstrip("/") for line in offers.splitlines()}
        assert words == ({typed.split()[-1] + added} if added else set()), typed
