"""This clone's debug build, for tests that run a script on it."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")


def environment(**more):
    """The caller's, without vramp's settings and with a cache inside the build."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("VRAMP_")}
    return inherited | {"XDG_CACHE_HOME": str(TARGET / "tmp/cache")} | more
