"""The subcommands, arguments and flags of the command, from its help but without the prose."""

from __future__ import annotations

import re
from collections.abc import Iterator

from . import VRAMP, output

ROW = re.compile(r"^ {2,6}(\S.*?)(?:  +|$)((?:.|\n {7,})*)", re.MULTILINE)
# A default of several words describes a choice that vramp makes, and is prose. An amount may be tuned.
NOTE = re.compile(
    r"\[(default): ([^\s\]1-9][^\s\]]*)\]|\[(env): (\w+)|\[(possible values|alias(?:es)?): ([^\]]+)\]"
)


def entries(*words: str) -> Iterator[str]:
    path = " ".join(("vramp", *words))
    yield path
    for section in output(VRAMP, *words, "-h").split("\n\n"):
        title, _, rows = section.strip("\n").partition("\n")
        for place, (name, about) in enumerate(ROW.findall(rows)):
            if title == "Commands:" and name != "help":
                yield from entries(*words, name)
            elif title == "Arguments:" or (name.startswith("-") and not title.startswith("Example")):
                short, _, name = name.rpartition(", ")
                entry = f"{path} {name}"
                yield f"{entry}: argument {place + 1}" if title == "Arguments:" else entry
                yield from [f"{entry}: also {short}"] if short else []
                for note in NOTE.findall(" ".join(about.split())):
                    kind, values = filter(None, note)
                    yield from (f"{entry}: {kind} {value}" for value in values.split(", "))
