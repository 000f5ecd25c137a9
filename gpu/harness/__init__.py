"""Building blocks for scripts that check or measure vramp on a real GPU."""

from pathlib import Path

FOLDER = Path(__file__).resolve().parent.parent
MIB = 1 << 20
GIB = 1 << 30
