"""Reads the code blocks of the manual's pages, and runs them. docs/install.md explains their marks."""

from harness import FOLDER

ROOT = FOLDER.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
