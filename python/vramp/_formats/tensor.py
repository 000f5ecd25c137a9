"""What a file's header says of one array."""

from __future__ import annotations

from typing import NamedTuple

from .._layout import Layout


class Tensor(NamedTuple):
    layout: Layout
    offset: int
    """Where its bytes start in the file."""


def check_size(needed: int, size: int) -> None:
    if needed > size:
        raise ValueError(
            f"the file is truncated: its header calls for {needed} bytes, and it holds {size}; "
            "copy or download it again"
        )
