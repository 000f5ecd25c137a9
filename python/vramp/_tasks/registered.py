"""The arrays that a queue has been given as the homes of data."""

from __future__ import annotations

import bisect
import threading
from typing import Any

from .._errors import InvalidError


class Registered:
    """Keeps them alive, by the handle of their data."""

    def __init__(self) -> None:
        self._arrays: dict[int, tuple[Any, range]] = {}
        self._spans: list[tuple[int, int]] = []
        self._lock = threading.Lock()

    def __contains__(self, data: int) -> bool:
        return data in self._arrays

    def __getitem__(self, data: int) -> Any:
        return self._arrays[data][0]

    def refuse_overlap(self, name: str, span: range) -> None:
        """The tasks of two data on the same memory would not be ordered."""
        with self._lock:
            before = bisect.bisect_left(self._spans, (span.stop, 0))
            if span and before and self._spans[before - 1][1] > span.start:
                raise InvalidError(f"the array of `{name}` overlaps a registered one; use or free that data")

    def add(self, data: int, array: Any, span: range) -> None:
        with self._lock:
            self._arrays[data] = array, span
            if span:
                bisect.insort(self._spans, (span.start, span.stop))

    def remove(self, data: int) -> None:
        with self._lock:
            _array, span = self._arrays.pop(data)
            if span:
                del self._spans[bisect.bisect_left(self._spans, (span.start, span.stop))]
