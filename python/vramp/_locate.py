"""Finds the shared library. A process must have only one, since each holds a runtime."""

from __future__ import annotations

import ctypes
import os
import shutil
import subprocess
from pathlib import Path

from ._errors import UnavailableError
from ._trust import trusted

WAY_OUT = "reinstall vramp, or set VRAMP_LIBRARY to the path of libvramp.so"
TIMEOUT = 60


def open_library() -> ctypes.CDLL:
    process = ctypes.CDLL(None)
    if hasattr(process, "vramp_version"):
        return process
    chosen = os.environ.get("VRAMP_LIBRARY")
    try:
        # The command checks the place that it unpacks to.
        return ctypes.CDLL(trusted(chosen) if chosen else ask(find_command()))
    except OSError as error:
        raise UnavailableError(f"cannot load vramp's library ({error}); {WAY_OUT}") from None


def find_command() -> str:
    """The command that was installed with this package, even if its environment is not active."""
    from importlib import metadata

    site = Path(__file__).parent.parent
    installed = [
        Path(os.path.normpath(site / file))
        for distribution in metadata.distributions(name="vramp", path=[str(site)])
        for file in distribution.files or ()
        if file.name == "vramp"
    ]
    # `pip install --target` moves the command after it has recorded its place.
    places = (*installed, site / "bin" / "vramp", *(Path(folder, "vramp") for folder in os.get_exec_path()))
    # An empty or relative entry of PATH leads to wherever the program happens to run.
    candidates = (shutil.which(str(path)) for path in places if path.is_absolute())
    command = next(filter(None, candidates), None)
    if command is None:
        raise UnavailableError(f"cannot find the vramp command, which holds the library; {WAY_OUT}")
    return trusted(command)


def ask(command: str) -> str:
    try:
        answer = subprocess.run(
            [command, "sdk", "--library"], stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UnavailableError(f"cannot run {command} ({error}); {WAY_OUT}") from None
    path = os.fsdecode(answer.stdout).rstrip("\n")
    if answer.returncode or not path:
        cause = os.fsdecode(answer.stderr).strip().partition("\n")[0]
        raise UnavailableError(f"`{command} sdk --library` failed ({cause}); {WAY_OUT}")
    return path
