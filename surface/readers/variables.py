"""The `VRAMP_*` variables that the product's code names."""

from __future__ import annotations

import re
from collections.abc import Iterator

from . import ROOT

SOURCES = ("crates/*/src/**/*.rs", "crates/*/python/*.py", "python/vramp/**/*.py")
# For tests, for the build, and between the launcher and its library.
PRIVATE = re.compile(r"VRAMP_(TEST_\w+|PAYLOAD_HASH|MARKER)")


def entries() -> Iterator[str]:
    for file in (file for pattern in SOURCES for file in ROOT.glob(pattern) if file.name != "tests.rs"):
        code = file.read_text().split("#[cfg(test)]\nmod tests {")[0]
        yield from (name for name in re.findall(r'"(VRAMP_\w+)"', code) if not PRIVATE.fullmatch(name))
