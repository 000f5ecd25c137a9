"""Keeps an object that owns a handle from being copied, since the copy would outlive the handle."""

from typing import NoReturn


def refuse_copy(owner: object) -> NoReturn:
    raise TypeError(f"a vramp.{type(owner).__name__} cannot be copied or pickled; make another")
