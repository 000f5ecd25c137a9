"""Gives the tests of the manual this clone's debug build."""

import os
from pathlib import Path

import pytest
from pages import ROOT


@pytest.fixture(scope="session")
def build() -> Path:
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug"
