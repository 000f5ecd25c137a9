"""How a program tells library.py what it finds."""

import json
import sys
import traceback
from collections.abc import Callable, Iterator

MARK = "> "


def say(**fields: object) -> None:
    print(MARK + json.dumps(fields), flush=True)


def verdict(target: str, figure: str, met: bool | None) -> None:
    say(target=target, figure=figure, met=met)


def steps() -> Iterator[str]:
    """Says that the imports are done, and gives each line that comes. `done` must answer it."""
    say()
    return map(str.strip, sys.stdin)


def done(*figures: float) -> None:
    say(figures=figures)


def check(action: Callable[[], str | None]) -> None:
    """Reports a function's assertions under its name, with the figure that it returns."""
    target = action.__name__.replace("_", " ")
    try:
        verdict(target, action() or "right", True)
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if "_checks" in frame.filename
        ]
        verdict(
            target, f"lines {lines[1:]}: {type(error).__name__}: {' '.join(str(error).split()):.300}", False
        )
