"""The declarations and constants of `vramp.h`, and its structs as the compiler lays them out."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import ROOT, output

HEADER = ROOT / "crates/vramp-capi/include/vramp.h"
STRUCT = re.compile(r"typedef struct (\w+) \{(.*?)\} \1;")
ENUM = re.compile(r"enum \{(.*?)\};")


def entries() -> Iterator[str]:
    text = re.sub(r"/\*.*?\*/|#ifdef __cplusplus.*?#endif", "", HEADER.read_text(), flags=re.DOTALL)
    yield from re.findall(r"^#define VRAMP_(?!H$).*", text, flags=re.MULTILINE)
    text = " ".join(re.sub(r"^#.*", "", text, flags=re.MULTILINE).split())
    figures = [(f"{name} =", name) for body in ENUM.findall(text) for name in re.findall(r"VRAMP_\w+", body)]
    for struct, body in STRUCT.findall(text):
        for field in filter(None, map(str.strip, body.split(";"))):
            name = (re.findall(r"\(\*(\w+)\)", field) or re.findall(r"\w+", field)[-1:])[0]
            figures.append((f"struct {struct}: {field} at", f"offsetof({struct}, {name})"))
        # A struct can grow only if the caller passes its size, or if vramp makes it.
        if not re.search(rf"{struct} \*\w+, size_t size\b", text) and struct != "vramp_frame":
            figures.append((f"struct {struct}: size", f"sizeof({struct})"))
    yield from filter(None, map(str.strip, ENUM.sub("", STRUCT.sub("", text)).split(";")))

    lines = "".join(f'printf("{label} %ld\\n", (long)({value}));\n' for label, value in figures)
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, "figures.c"), Path(folder, "figures")
        source.write_text(f'#include <stdio.h>\n#include "{HEADER}"\nint main(void) {{\n{lines}}}\n')
        output(os.environ.get("CC", "cc"), source, "-o", program)
        yield from output(program).splitlines()
