"""Each module's `entries` lists one part of the surface as it is now, one promise a line."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug"
VRAMP = BUILD / "vramp"


def output(*command: object, variables: Mapping[str, object] | None = None) -> str:
    """What a command prints, with none of vramp's variables but these."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("VRAMP_")}
    env["XDG_CACHE_HOME"] = str(BUILD.parent / "tmp/cache")
    env.update((name, str(value)) for name, value in (variables or {}).items())
    words = [str(word) for word in command]
    done = subprocess.run(words, env=env, cwd=ROOT, capture_output=True, text=True, timeout=300)
    if done.returncode != 0:
        raise SystemExit(f"`{' '.join(words)}` ended with status {done.returncode}:\n{done.stderr}")
    return done.stdout
