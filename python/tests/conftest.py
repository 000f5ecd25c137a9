"""Points the package at this clone's debug build, on the CPU back end."""

import gc
import os

import pytest
from support import BUDGET, BUILD, SCRATCH

import vramp

for name in [name for name in os.environ if name.startswith("VRAMP_")]:
    del os.environ[name]
os.environ |= {"PATH": f"{BUILD}:{os.environ['PATH']}", "XDG_CACHE_HOME": str(SCRATCH / "cache")}


@pytest.fixture(scope="session")
def started():
    vramp.configure(backend="cpu", vram=BUDGET, host=f"{2 * BUDGET >> 20}MiB")


@pytest.fixture
def runtime(started):
    """Also checks that a test leaves nothing allocated or pinned."""
    yield
    stats = vramp.stats()
    if stats.live_bytes:
        gc.collect()
        stats = vramp.stats()
    assert (stats.live_bytes, stats.pinned_bytes) == (0, 0)
