"""Draws `finetune_fixed`'s speed against its budget, beside its peers, from a paging.json."""

import argparse
import json
import math
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

JOB = "finetune_fixed"
PEERS = {"save_on_cpu": "save_on_cpu", "checkpointing": "gradient checkpointing"}

WIDTH, HEIGHT = 720, 420
LEFT, RIGHT, TOP, BOTTOM = 64, 696, 76, 360
GIB_PER_TICK = 4

# Each has a contrast of about 4 to 1 against both white and near-black.
INK, OURS, THEIRS = "#767c85", "#2b7de0", "#c2620f"


@dataclass(frozen=True)
class Point:
    name: str
    gib: float
    seconds: float


@dataclass(frozen=True)
class Figures:
    machine: str
    plain: Point
    paged: list[Point]
    peers: list[Point]


def read(document: dict[str, Any]) -> Figures:
    """vramp stands at its budget. The others stand at their peak live memory, the least they could hold."""
    runs = {run["label"]: run for run in document["runs"] if run["error"] is None}

    def at_live(name: str, label: str) -> Point:
        result = runs[label]["result"]
        return Point(name, result["peak_live_mib"] / 1024, result["s_per_step"])

    paged = [
        Point("vramp", run["stats"]["budget_bytes"] / 2**30, run["result"]["s_per_step"])
        for label, run in runs.items()
        if label.startswith(f"{JOB}, ") and label.endswith(" GiB")
    ]
    if not paged:
        raise ValueError(f"it has no run of {JOB} in a budget")
    return Figures(
        "{card}, {link_gb_s} GB/s link".format(**document["machine"]),
        at_live("plain PyTorch", f"{JOB}, plain"),
        sorted(paged, key=lambda point: point.gib),
        [at_live(name, f"{job}, peer") for job, name in PEERS.items() if f"{job}, peer" in runs],
    )


def text(x: float, y: float, words: str, colour: str = INK, anchor: str = "middle", extra: str = "") -> str:
    return (
        f'<text x="{x:.0f}" y="{y:.0f}" fill="{colour}" text-anchor="{anchor}" {extra}>{escape(words)}</text>'
    )


def draw(figures: Figures) -> str:
    plain = figures.plain
    most_gib = GIB_PER_TICK * math.ceil(max(p.gib + 2 for p in (plain, *figures.paged)) / GIB_PER_TICK)

    def x_of(gib: float) -> float:
        return LEFT + (RIGHT - LEFT) * gib / most_gib

    def y_of(speed: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * speed

    def place(point: Point) -> tuple[float, float]:
        return x_of(point.gib), y_of(plain.seconds / point.seconds)

    title = f"Fine-tuning a 1B-parameter model that needs {plain.gib:.1f} GiB"
    parts = [
        f"<title>{title}: speed against VRAM</title>",
        text(LEFT, 24, title, anchor="start", extra='font-size="17" font-weight="bold"'),
        text(
            LEFT,
            44,
            f"Speed as a share of the plain run's, with seconds a step. {figures.machine}.",
            anchor="start",
        ),
        text((LEFT + RIGHT) / 2, BOTTOM + 46, "VRAM in GiB: vramp's budget, or the others' peak live memory"),
    ]
    for share in (0, 0.25, 0.5, 0.75, 1):
        opacity = 0.25 if share else 1
        parts.append(f'<path d="M{LEFT} {y_of(share):.0f}H{RIGHT}" stroke="{INK}" opacity="{opacity}"/>')
        parts.append(text(LEFT - 8, y_of(share) + 4, f"{share:.0%}", anchor="end"))
    parts += [text(x_of(gib), BOTTOM + 20, str(gib)) for gib in range(0, most_gib + 1, GIB_PER_TICK)]

    line = " ".join(f"{x:.1f},{y:.1f}" for x, y in map(place, figures.paged))
    parts.append(f'<polyline points="{line}" fill="none" stroke="{OURS}" stroke-width="2.5"/>')
    for point in figures.paged:
        x, y = place(point)
        parts.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="4.5" fill="{OURS}"/>')
        parts.append(text(x + 6, y - 11, f"{point.seconds:.2f} s", OURS, "end"))
    x, y = place(figures.paged[-1])
    parts.append(text(x + 11, y + 5, "vramp, no code changes", OURS, "start", 'font-weight="bold"'))

    for peer in figures.peers:
        x, y = place(peer)
        parts.append(f'<path d="M{x:.1f} {y - 6:.1f}l6 6-6 6-6-6z" fill="{THEIRS}"/>')
        # The curve climbs to the right, so a fast peer has room on its left and a slow one on its right.
        fast = peer.seconds < min(figures.paged, key=lambda point: abs(point.gib - peer.gib)).seconds
        label = f"{peer.name}, {peer.seconds:.2f} s"
        parts.append(text(x - 11 if fast else x + 11, y + 4, label, THEIRS, "end" if fast else "start"))
    x, y = place(plain)
    parts.append(f'<rect x="{x - 4.5:.1f}" y="{y - 4.5:.1f}" width="9" height="9" fill="{INK}"/>')
    parts.append(text(x, y - 11, f"{plain.name}, {plain.seconds:.2f} s"))

    size = f'width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img" font-family="sans-serif" font-size="13">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path, help="a paging.json")
    parser.add_argument("--out", type=Path, default="docs/speed.svg", metavar="FILE", help="(%(default)s)")
    args = parser.parse_args()
    try:
        args.out.write_text(draw(read(json.loads(args.report.read_text()))))
    except KeyError as error:
        parser.error(f"{args.report} lacks {error}")
    except OSError as error:
        parser.error(str(error))
    except (ValueError, TypeError) as error:
        parser.error(f"{args.report}: {error}")


if __name__ == "__main__":
    main()
