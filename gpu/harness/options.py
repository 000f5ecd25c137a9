"""The parts of the command line that the scripts share."""

import argparse
import os
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def program(text: str) -> str:
    if shutil.which(text) is None:
        raise argparse.ArgumentTypeError(f"{text} is not a program; build it with cargo build --release")
    return text


def folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return Path(text).resolve()


def output_folder(text: str) -> Path:
    """Makes the folder, if it is missing."""
    there = next(path for path in (Path(text), *Path(text).absolute().parents) if os.path.lexists(path))
    if not there.is_dir() or not os.access(there, os.W_OK):
        raise argparse.ArgumentTypeError(f"{there} is not a folder that you can write; choose another")
    try:
        Path(text).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot make {text}: {error.strerror}") from None
    return Path(text)


def common_parser(description: str | None, output: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--vramp", required=True, type=program, metavar="PATH", help="the vramp command")
    add("--out", type=output_folder, default="target/gpu", metavar="DIR", help=f"for {output} (%(default)s)")
    add("--timeout", type=positive, default=90, metavar="SECONDS", help="for each wait (%(default)s)")
    return parser


def add_names(
    parser: argparse.ArgumentParser,
    flag: str,
    known: Collection[str],
    default: Collection[str] | None = None,
    purpose: str = "some of",
) -> None:
    """Adds a flag that takes names, parted by commas or spaces. The default is all of them."""

    class Names(argparse.Action):
        def __call__(self, _: object, namespace: object, values: Any, option_string: object = None) -> None:
            names = [name for value in values for name in value.split(",")]
            for name in names:
                if name not in known:
                    raise argparse.ArgumentError(self, f"{name!r} is not one of {', '.join(known)}")
            setattr(namespace, self.dest, list(dict.fromkeys(names)))

    names, text = list(known if default is None else default), f"{purpose} {', '.join(known)}"
    parser.add_argument(flag, nargs="+", action=Names, default=names, metavar="NAME", help=text)
