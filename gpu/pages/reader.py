"""Works through a page as a reader would: in an empty folder, from top to bottom."""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from harness.child import Failure
from harness.launcher import Launcher

from . import ROOT
from .blocks import Block, commands, matches

# A machine may have fewer cores than an example has ranks, and only root.
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_CC": "cc",
}


class Reader:
    """The folder starts with the files of docs/examples, and `solver` built."""

    def __init__(self, launcher: Launcher, vramp: Path, folder: Path) -> None:
        self._launcher, self.folder = launcher, folder
        shutil.copytree(ROOT / "docs/examples", folder)
        (folder / ".bin").mkdir()
        (folder / ".bin/vramp").symlink_to(vramp.absolute())
        # A link would lose a virtual environment's packages.
        (folder / ".bin/python").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
        (folder / ".bin/python").chmod(0o755)

    def shell(self, script: str, env: Mapping[str, str], folder: Path | None = None) -> str:
        """Gives the standard output, or raises `Failure`. A PATH or PYTHONPATH in `env` is added to."""
        env = {**OPEN_MPI, **env}
        for name, first in (("PATH", self.folder / ".bin"), ("PYTHONPATH", ROOT / "python")):
            env[name] = ":".join(filter(None, (str(first), env.get(name), os.environ.get(name))))
        script = f"cd {shlex.quote(str(folder or self.folder))}\n{script}"
        child = self._launcher.child(["bash", "-e", "-o", "pipefail", "-c", script], env)
        printed = child.output(self._launcher.timeout)
        if "stand-in:" in child.errors or "no CUDA allocation" in child.errors:
            raise Failure("it misused the driver, or never reached vramp", child.tail)
        return printed

    def follow(self, block: Block, env: Mapping[str, str]) -> None:
        """Saves or runs a block. Raises `Failure` if it fails, or prints other than what is shown."""
        folder = ROOT if "clone" in block.marks else None
        if "./solver" in block.text and not (self.folder / "solver").exists():
            self.shell("cc solver.c -o solver -ldl", env)
        if block.file:
            (self.folder / block.file).write_text(block.text, encoding="utf-8")
        elif block.language == "python":
            (self.folder / "example.py").write_text(block.text, encoding="utf-8")
            self.shell("python example.py", env)
        elif block.language == "sh":
            self.shell(block.text, env, folder)
        else:
            for command, shown in commands(block):
                if not matches(shown, printed := self.shell(command, env, folder)):
                    raise Failure(f"`{command}` prints other than what is shown", printed)
