"""Compares the surface with its snapshots, or adds what is new to them. README.md has the rules."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from .readers import VRAMP, c, command, json_fields, python, rust, variables

PARTS = {
    "rust": rust.entries,
    "c": c.entries,
    "python": python.entries,
    "command": command.entries,
    "variables": variables.entries,
    "json": json_fields.entries,
}
NEED_THE_COMMAND = ("command", "json")


def compare(snapshot: Path, now: set[str], update: bool) -> list[str]:
    """The complaints about one part. An update adds entries, and never takes one away."""
    promised = set(snapshot.read_text().splitlines())
    broken, new, complaints = sorted(promised - now), sorted(now - promised), []
    if broken:
        complaints.append(
            f"Each line of {snapshot.name} is a promise to users, and these were removed or changed. "
            "Put them back; a new form may be added beside the old one."
        )
        complaints += [f"  - {entry}" for entry in broken] + [f"  + {entry}" for entry in new]
    elif new and update:
        snapshot.write_text("".join(f"{entry}\n" for entry in sorted(now)))
    elif new:
        complaints.append(
            f"{snapshot.name} lacks these. Make them private, or promise them for good with "
            f"`.venv/bin/python -m surface --update {snapshot.stem}`."
        )
        complaints += [f"  + {entry}" for entry in new]
    return complaints


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m surface", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--update", action="store_true", help="add what is new to the snapshots")
    arguments, complaints = parser.parse_args(), []
    for part in arguments.parts or PARTS:
        if part not in PARTS:
            parser.error(f"there is no part {part!r}; choose from {', '.join(PARTS)}")
        if part in NEED_THE_COMMAND and not VRAMP.exists():
            parser.error(f"{VRAMP} is missing; run `cargo build -p vramp-cli -p vramp-standin`")
        complaints += compare(Path(__file__).with_name(f"{part}.txt"), set(PARTS[part]()), arguments.update)
    print("\n".join(complaints) or "The surface is as promised.")
    return bool(complaints)


if __name__ == "__main__":
    sys.exit(main())
