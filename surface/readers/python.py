"""The names and signatures of the Python package."""

from __future__ import annotations

import dataclasses
import importlib
import inspect
import sys
import typing
from collections.abc import Iterator
from typing import Any

from . import ROOT

PROTOCOLS = ("__enter__", "__exit__", "__dlpack__", "__dlpack_device__", "__cuda_stream__")


def choices(hint: object) -> Iterator[object]:
    for part in typing.get_args(hint):
        yield from [part] if typing.get_origin(hint) is typing.Literal else choices(part)


def of_function(path: str, function: Any) -> Iterator[str]:
    """An optional keyword has a line of its own, so that another may join it."""
    function, fixed = inspect.unwrap(function), []
    for parameter in inspect.signature(function).parameters.values():
        bare = parameter.replace(annotation=parameter.empty)
        if parameter.kind is parameter.KEYWORD_ONLY and parameter.default is not parameter.empty:
            yield f"{path}: keyword {bare}"
        elif parameter.name != "self":
            fixed.append(bare)
    yield f"{path}{inspect.Signature(fixed)}"
    for name, hint in function.__annotations__.items():
        if any(word in hint for word in ("Literal", "Framework")):
            yield from (f"{path}: {name} may be {it!r}" for it in choices(eval(hint, function.__globals__)))


def of_class(path: str, kind: type) -> Iterator[str]:
    yield f"{path}: class"
    yield from (f"{path}: is a {base.__name__}" for base in kind.__mro__[1:-1])
    if dataclasses.is_dataclass(kind):
        # Only vramp makes these, so their constructors are no promise.
        yield from (f"{path}.{field.name}: {field.type}" for field in dataclasses.fields(kind))
        return
    for name, member in vars(kind).items():
        if name == "__init__":
            parameters = list(inspect.signature(member).parameters)[1:]
            if parameters and not parameters[0].startswith("_"):
                yield from of_function(path, member)
        elif name in PROTOCOLS or not name.startswith("_"):
            yield from of_function(f"{path}.{name}", member) if callable(member) else [f"{path}.{name}"]


def entries() -> Iterator[str]:
    sys.path.insert(0, str(ROOT / "python"))
    package = importlib.import_module("vramp")
    for name in {*package.__all__, *(name for name in vars(package) if not name.startswith("_"))}:
        path, value = f"vramp.{name}", getattr(package, name)
        if inspect.isfunction(value):
            yield from of_function(path, value)
        else:
            yield from of_class(path, value) if isinstance(value, type) else [path]
