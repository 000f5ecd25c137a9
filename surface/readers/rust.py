"""The `vramp` crate, read from its source, so that no version of the compiler changes the result."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from . import ROOT

SOURCE = ROOT / "crates/vramp/src"
PROSE = re.compile(r"""//[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL)
ATTRIBUTE = re.compile(r"\s*#!?\[([^\]]*)\]")
DECLARATION = re.compile(r"pub (?:const |unsafe )*(fn|struct|enum|trait|type|const|static) (\w+)")
INTERNAL = re.compile(r"\b(c::|vramp_\w+::)")


class Item(NamedTuple):
    attributes: list[str]
    head: str
    body: str


def items(text: str, ends: str = ";") -> Iterator[Item]:
    """Cuts code without comments at each of `ends`, and after each block, outside all brackets."""
    start, depth, opened = 0, 0, None
    for at, mark in enumerate(text + ends):
        depth += (mark in "([{") - (mark in ")]}")
        if mark == "{" and depth == 1:
            opened = at
        elif depth == 0 and (mark in ends or mark == "}"):
            head, attributes = text[start : opened or at], []
            while found := ATTRIBUTE.match(head):
                attributes.append(found[1])
                head = head[found.end() :]
            if head.strip() and not {"doc(hidden)", "cfg(test)"} & set(attributes):
                yield Item(attributes, in_one_line(head), text[opened + 1 : at] if opened else "")
            start, opened = at + 1, None


def in_one_line(code: str) -> str:
    """Undoes rustfmt's choice of line breaks, and drops what is only the function's own business."""
    code = re.sub(r",? \)", ")", " ".join(code.split()).replace("( ", "(")).rstrip(",")
    return re.sub(r"(\(|, )mut (?=\w+[:,)])", r"\1", code)


def read(name: str) -> Iterator[Item]:
    """A file's items, with those that it hands to a macro."""
    for item in items(PROSE.sub("", (SOURCE / name).read_text())):
        yield from items(item.body) if re.fullmatch(r"\w+!", item.head) else [item]


def exported(name: str = "lib.rs", module: str = "vramp") -> Iterator[tuple[str, str]]:
    """The name and the public path of each export."""
    for _, head, body in read(name):
        if head.startswith("pub mod "):
            inner = head.split()[-1]
            yield from exported(f"{inner}/mod.rs", f"{module}::{inner}")
        elif head.startswith("pub use "):
            if INTERNAL.search(head):
                raise SystemExit(f"`{head}` makes an internal crate public; define the type in `vramp`")
            for word in re.findall(r"\w+", body) or [head.split("::")[-1]]:
                yield word, f"{module}::{word}"
        elif found := DECLARATION.match(head):
            yield found[2], f"{module}::{found[2]}"


def declared(item: Item, kind: str, name: str) -> Iterator[str]:
    head = item.head[len("pub ") :]
    if kind == "struct":
        head = re.sub(r"\((?!.*\bpub ).*\)$", "", head)
    elif kind in ("const", "static"):
        head = head.split(" = ")[0]
    yield f"{name}: {head}"
    for attribute in item.attributes:
        if attribute.startswith("derive"):
            yield from (f"{name}: impl {trait}" for trait in re.findall(r"\w+", attribute)[1:])
    if kind in ("struct", "enum"):
        members = [member.head for member in items(item.body, ",")]
        public = [member for member in members if kind == "enum" or member.startswith("pub ")]
        if public and public == members and "non_exhaustive" not in item.attributes:
            # Users may match or build it whole, so one more member breaks it.
            yield f"{name}: exactly {{ {', '.join(public)} }}"
        else:
            yield from (f"{name}: {member}" for member in public)
    elif kind == "trait":
        parts = list(items(item.body))
        yield f"{name}: needs exactly {{ {'; '.join(part.head for part in parts if not part.body)} }}"
        yield from (f"{name}: provides {part.head}" for part in parts if part.body)


def implemented(item: Item, public: set[str]) -> Iterator[str]:
    trait, _, subject = re.sub(r"^(unsafe )?impl(<.*?>)? ", "", item.head).rpartition(" for ")
    name = re.split(r"\W", subject)[0]
    if name in public and trait and trait != "Sealed":
        yield f"{name}: {item.head}"
    elif name in public and not trait:
        bounds = f"  [{item.head}]" if item.head.startswith("impl<") else ""
        for member in items(item.body):
            if member.head.startswith("pub "):
                yield f"{name}: {member.head[len('pub ') :]}{bounds}"


def entries() -> Iterator[str]:
    exports = list(exported())
    public = {name for name, _ in exports}
    found = [f"{name}: at {path}" for name, path in exports]
    for file in SOURCE.rglob("*.rs"):
        for item in read(str(file)):
            if (declaration := DECLARATION.match(item.head)) and declaration[2] in public:
                found += declared(item, declaration[1], declaration[2])
            elif re.match(r"(unsafe )?impl\b", item.head):
                found += implemented(item, public)
            elif re.match(r"\w+!\(", item.head):
                found.append(f"(implemented by) {item.head}")
    for entry in found:
        if INTERNAL.search(entry):
            raise SystemExit(f"`{entry}` makes an internal crate public; define the type in `vramp`")
        yield entry
