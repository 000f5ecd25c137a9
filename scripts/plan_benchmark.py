"""Times `vramp plan` on CSV files of lifetimes, each as it is, shuffled and mirrored in time."""

import argparse
import csv
import json
import random
import subprocess
import tempfile
import time
from pathlib import Path

Rows = list[dict[str, str]]


def copies(rows: Rows) -> list[Rows]:
    mirrored = [{**row, "lower": str(-int(row["upper"])), "upper": str(-int(row["lower"]))} for row in rows]
    return [rows, random.Random(0).sample(rows, len(rows)), mirrored]


def plan(vramp: str, rows: Rows, flags: list[str]) -> str:
    with tempfile.NamedTemporaryFile("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
        file.flush()
        start = time.perf_counter()
        said = subprocess.run([vramp, "plan", file.name, "--json", *flags], stdout=subprocess.PIPE).stdout
        seconds = time.perf_counter() - start
    result = json.loads(said)
    return (
        f"{result['verdict']} {result['peak_bytes'] / result['lower_bound_bytes'] - 1:7.3%} {seconds:5.2f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `vramp plan`.")
    parser.add_argument("--vramp", default="vramp", help="the command (%(default)s)")
    parser.add_argument("files", type=Path, nargs="+", help="each has the columns id, lower, upper and size")
    args, flags = parser.parse_known_args()
    print("The verdict, the peak over the lower bound, and the time: as it is, shuffled, mirrored")
    for path in args.files:
        with path.open(newline="") as file:
            rows = list(csv.DictReader(file))
        print(
            f"{path.stem:12}",
            *(plan(args.vramp, copy, flags) for copy in copies(rows)),
            sep="   ",
            flush=True,
        )


if __name__ == "__main__":
    main()
