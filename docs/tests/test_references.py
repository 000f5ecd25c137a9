"""Holds the manual's links, and its lists of pages, flags and variables, to the repository."""

import re
import subprocess

from pages import PAGES, ROOT
from pages.blocks import prose

CONFIGURATION = (ROOT / "docs/configuration.md").read_text()


def tracked(*patterns):
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *patterns]
    names = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.split("\0")
    return {
        ROOT / name: (ROOT / name).read_text(errors="replace") for name in names if (ROOT / name).is_file()
    }


def exists(folder, link):
    """Anchors are made from headings as GitHub makes them."""
    name, _, anchor = link.partition("#")
    if not anchor or not (folder / name).exists():
        return (folder / name).exists()
    headings = re.findall(r"^#+ (.*)", prose((folder / name).read_text()), re.MULTILINE)
    return anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def help_of(build, *words):
    return subprocess.run(
        [build / "vramp", *words, "--help"], capture_output=True, text=True, check=True
    ).stdout


def test_links_lead_somewhere():
    links = [
        (page, page.name + link if link.startswith("#") else link)
        for page, text in tracked("*.md").items()
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(text))
    ]
    assert len(links) > 100
    assert [f"{page.name}: {link}" for page, link in links if not exists(page.parent, link)] == []


def test_pages_that_code_and_messages_name_exist():
    named = [
        (file, link)
        for file, text in tracked().items()
        for link in re.findall(r"\b(?:docs/[\w-]+|gpu/README)\.md(?:#[\w-]+)?", text)
    ]
    assert named
    assert [f"{file.name}: {link}" for file, link in named if not exists(ROOT, link)] == []


def test_the_readme_lists_every_page():
    contents = (ROOT / "README.md").read_text().partition("\n## Manual\n")[2]
    assert {ROOT / name for name in re.findall(r"\((docs/\w+\.md)\)", contents)} == set(PAGES[1:])


def test_each_flag_of_run_is_listed_with_its_variable(build):
    in_help = re.findall(r"^ +(?:-\w, )?(--[\w-]+).*\[env: (\w+)\]", help_of(build, "run"), re.MULTILINE)
    assert len(in_help) > 10
    assert re.findall(r"^\| `(--[\w-]+)[^|]*\| `(\w+)`", CONFIGURATION, re.MULTILINE) == in_help


def test_each_flag_of_each_command_is_in_the_manual(build):
    manual = "".join(page.read_text() for page in PAGES)
    for command in re.findall(r"^  (?!help|vramp|mpirun)([a-z]+) ", help_of(build), re.MULTILINE):
        assert f"vramp {command}" in manual
        for short, long in re.findall(
            r"^ +(?:(-\w), )?(--(?!help)[\w-]+)", help_of(build, command), re.MULTILINE
        ):
            assert long in manual or (short and f"`{short} " in manual), f"vramp {command} {long}"


def test_the_variables_are_those_that_the_code_reads():
    """Names that start with VRAMP_TEST_ are for tests, and no settings."""
    code = "".join(tracked(":(glob)crates/*/src/**", "crates/vramp-cli/python", "python/vramp").values())
    in_code = set(re.findall(r'(?<!env!\()"(VRAMP_(?!TEST_)[A-Z_]*[A-Z])"', code))
    in_header = set(re.findall(r"\bVRAMP_\w+", (ROOT / "crates/vramp-capi/include/vramp.h").read_text()))
    listed = set(re.findall(r"\| `(VRAMP_\w+)` \|", CONFIGURATION))
    assert listed <= in_code
    assert in_code - in_header <= listed


def test_the_keys_of_configure_are_listed_with_their_variables():
    code = "".join(tracked("crates/vramp-capi/src").values())
    keys = re.findall(r'\("(\w+)", ', re.search(r"const KEYS.*?\n\];", code, re.DOTALL)[0])
    listed = re.findall(r"\| `VRAMP_(\w+)` \| `([a-z_]+)` \|", CONFIGURATION)
    assert keys and sorted(listed) == sorted((key.upper(), key) for key in keys)


def test_the_architecture_lists_every_crate():
    listed = re.findall(r"^\| `(vramp[\w-]*)` \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(manifest.parent.name for manifest in ROOT.glob("crates/*/Cargo.toml"))
