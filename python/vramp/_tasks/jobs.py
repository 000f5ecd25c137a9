"""Calls a task's function, and catches the mistakes that would otherwise give wrong results."""

from __future__ import annotations

import contextlib
import gc
import inspect
import traceback
from typing import Any, Callable, NamedTuple, Sequence

from .._errors import InvalidError
from .._layout import Layout
from .frameworks import Frame, Lent, Raw, address_of
from .rooms import Room


class Operand(NamedTuple):
    """Stands for data among a job's arguments."""

    position: int
    """Among the task's addresses."""
    name: str
    layout: Layout
    is_written: bool


class Job(NamedTuple):
    function: Callable[..., object]
    arguments: tuple[object, ...]
    framework: Raw
    room: Room | None

    def run(self, frame: Frame, gpu: int | None, addresses: Sequence[int | None]) -> None:
        with contextlib.nullcontext() if gpu is None else self.framework.current(frame, gpu, self.room):
            lent = self._call(frame, gpu, addresses)
        if any(array() is not None for _, array in lent):
            gc.collect()
        for operand, array in lent:
            if array() is not None and operand.layout.nbytes:
                raise InvalidError(f"it kept an array of `{operand.name}`, which ends with it; keep a copy")

    def _call(
        self, frame: Frame, gpu: int | None, addresses: Sequence[int | None]
    ) -> list[tuple[Operand, Lent]]:
        arguments: list[object] = [frame] if type(self.framework) is Raw else []
        lent, outputs = [], []
        for argument in self.arguments:
            if isinstance(argument, Operand):
                operand, address = argument, addresses[argument.position] or 0
                argument, array = self.framework.array(address, operand.layout, operand.is_written, gpu)
                lent.append((operand, array))
                if operand.is_written:
                    outputs.append(range(address, address + operand.layout.nbytes))
            arguments.append(argument)
        check_returned(self.function(*arguments), outputs)
        return lent


def check_returned(returned: Any, outputs: list[range]) -> None:
    """Calls with `out=` give their output back, which is no mistake."""
    if returned is None:
        return
    if inspect.iscoroutine(returned) or inspect.isgenerator(returned):
        returned.close()
        raise InvalidError("its function is a coroutine or a generator, and did not run; pass a plain one")
    for one in returned if isinstance(returned, (tuple, list)) else (returned,):
        if hasattr(one, "__dlpack__") and 0 not in getattr(one, "shape", ()):
            address = address_of(one)
            if not any(address in output for output in outputs):
                raise InvalidError(
                    "it returned an array, which is lost; write into an output: y[...] = result"
                )


def forget_arrays(error: BaseException) -> None:
    """A traceback holds its functions' variables, which a debugger would read after the memory has gone."""
    left, seen = [error], set()
    while left:
        error = left.pop()
        if id(error) not in seen:
            seen.add(id(error))
            traceback.clear_frames(error.__traceback__)
            left += [one for one in (error.__cause__, error.__context__) if one is not None]
            if isinstance(error, AttributeError):
                error.obj = None
