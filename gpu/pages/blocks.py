"""Finds the code blocks of a page, and refuses any that would be neither run nor marked."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

FENCED = re.compile(r"^```(.*)\n((?:.*\n)*?)```$", re.MULTILINE)
STRAY = re.compile(r"^[ >]*(?:```|~~~)|<pre|(?<=\n\n)(?: {4}|\t)", re.MULTILINE)
PROGRAMS = ("sh", "console", "python")
PLACES = {"gpu", "cpu", "driver", "dace", "clone", "install"}


@dataclass(frozen=True)
class Block:
    where: str
    language: str
    marks: frozenset[str]
    file: str | None
    """The name that it is saved under, for later blocks to use."""
    text: str

    @property
    def runs(self) -> bool:
        return self.language in PROGRAMS and self.file is None and "install" not in self.marks

    @property
    def has_known_marks(self) -> bool:
        if self.file:
            return not self.marks
        if self.language == "text":
            return self.marks in ({"output"}, {"synopsis"})
        if self.language == "python":
            return self.marks <= PLACES | {"continued"}
        return (
            self.marks <= PLACES if self.language in PROGRAMS else (self.language, *self.marks) == ("rust",)
        )


def prose(text: str) -> str:
    """The page without its code blocks, and with every other line in its place."""
    return FENCED.sub(lambda block: "\n" * block[0].count("\n"), text)


def read(page: Path) -> list[Block]:
    """A `continued` block comes joined to the Python program before it."""
    text = page.read_text(encoding="utf-8")

    def where(within: str, found: re.Match[str]) -> str:
        return f"{page.name}:{within.count(chr(10), 0, found.start()) + 1}"

    if stray := STRAY.search(prose(text)):
        raise ValueError(
            f"{where(prose(text), stray)}: put code between ``` lines at the margin, with a language"
        )
    blocks: list[Block] = []
    for found in FENCED.finditer(text):
        language, *words = found[1].split() or [""]
        file = next((word.removeprefix("file:") for word in words if word.startswith("file:")), None)
        marks = frozenset(word for word in words if not word.startswith("file:"))
        block = Block(where(text, found), language, marks, file, found[2])
        if not block.has_known_marks:
            raise ValueError(
                f"{block.where}: nothing runs ```{found[1]}; see docs/install.md#the-manuals-examples"
            )
        if "continued" not in marks:
            blocks.append(block)
        elif blocks and blocks[-1].language == "python" and blocks[-1].marks == marks - {"continued"}:
            blocks[-1] = replace(blocks[-1], text=blocks[-1].text + block.text)
        else:
            raise ValueError(f"{block.where}: it follows no Python block with the same marks")
    for at, block in enumerate(blocks):
        # CMake finds its file without being told.
        name = "cmake " if block.file == "CMakeLists.txt" else block.file
        if name and not any(later.runs and name in later.text for later in blocks[at + 1 :]):
            raise ValueError(f"{block.where}: no later command uses {block.file}")
    return blocks


def commands(block: Block) -> list[tuple[str, str]]:
    """Each command of a `console` block, with the output that is shown for it."""
    first, *parts = re.split(r"^\$ (.*)\n", block.text, flags=re.MULTILINE)
    if first or not parts:
        raise ValueError(f"{block.where}: a console block starts with `$ `")
    return list(zip(parts[::2], parts[1::2], strict=True))


def matches(shown: str, printed: str) -> bool:
    """`...` stands for any text within a line, and alone on a line for any lines."""
    pattern = "".join(
        r"(?:.*\n)*" if line == "..." else ".*".join(map(re.escape, line.rstrip().split("..."))) + "\n"
        for line in shown.splitlines()
    )
    return bool(re.fullmatch(pattern, "".join(line.rstrip() + "\n" for line in printed.splitlines())))
