"""`vramp pool` for a file or for an SDFG object, which is handled through its own methods."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

from ._errors import FileError, FormatError, InvalidError, UnavailableError
from ._locate import find_command

TIMEOUT = 600


def pool(
    sdfg: Any, output: str | os.PathLike[str] | None = None, *, symbols: Mapping[str, int] | None = None
) -> dict[str, Any]:
    """Makes a DaCe program's persistent GPU temporaries scoped and pooled, where no result can change.

    `sdfg` is a path or a `dace.SDFG`. It is changed in place, unless `output` names a file for the
    result. `symbols` are needed only for the memory figures. Returns what `vramp pool --json` prints.
    """
    if isinstance(sdfg, (str, bytes, os.PathLike)):
        return rewrite(sdfg, sdfg if output is None else output, symbols)
    if not hasattr(sdfg, "all_sdfgs_recursive"):
        raise InvalidError(f"a {type(sdfg).__name__} is no SDFG; pass a path, or a program's `to_sdfg()`")
    if sdfg.parent is not None:
        raise InvalidError(f"{sdfg.name} is nested in another SDFG; pass the outermost one")
    with tempfile.TemporaryDirectory(prefix="vramp-") as folder:
        file = os.path.join(folder, "program.sdfg")
        sdfg.save(file, hash=False)
        summary = rewrite(file, file if output is None else output, symbols)
        if output is None:
            with open(file, "rb") as text:
                arrays = list(pooled_arrays(sdfg, json.load(text)))
            for array in arrays:
                array.lifetime, array.pool = type(array.lifetime).Scope, True
    return summary


def rewrite(source: Any, target: Any, symbols: Mapping[str, int] | None) -> dict[str, Any]:
    source, target = (os.path.abspath(os.fsdecode(path)) for path in (source, target))
    command = [find_command(), "pool", source, "--output", target, "--json"]
    command += [f"--symbol={name}={value}" for name, value in (symbols or {}).items()]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UnavailableError(f"cannot run {command[0]} ({error}); reinstall vramp") from None
    if done.returncode == 0:
        return dict(json.loads(done.stdout))
    cause = os.fsdecode(done.stderr).strip().replace("vramp: ", "", 1)
    if done.returncode == 2:
        raise InvalidError(cause)
    is_readable = os.path.isfile(source) and os.access(source, os.R_OK)
    if not is_readable or cause.startswith("cannot write"):
        raise FileError(cause)
    raise FormatError(cause or f"`vramp pool` ended with status {done.returncode}")


def pooled_arrays(part: Any, saved: dict[str, Any]) -> Iterator[Any]:
    """Walks a graph beside its JSON, since names repeat. Yields the arrays that only the JSON has pooled."""
    attributes = saved.get("attributes", {})
    if saved["type"] == "NestedSDFG":
        yield from pooled_arrays(part.sdfg, attributes["sdfg"])
    elif saved["type"] == "ConditionalBlock":
        for (_, branch), (_, saved_branch) in zip(part.branches, saved["branches"]):
            yield from pooled_arrays(branch, saved_branch)
    elif saved.get("nodes"):
        for node, saved_node in zip(part.nodes(), saved["nodes"]):
            yield from pooled_arrays(node, saved_node)
    for name, data in attributes.get("_arrays", {}).items():
        if data["attributes"].get("lifetime") == "Scope" and part.arrays[name].lifetime.name == "Persistent":
            yield part.arrays[name]
