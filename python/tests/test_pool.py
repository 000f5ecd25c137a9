"""`vramp.pool`, and what real DaCe makes of its results. Each DaCe runs in a process of its own."""

import json
from pathlib import Path

import pytest
from support import ROOT, python

import vramp

DACE = ROOT / ".venv/dace"
SAVED = ROOT.parent / "shared/data"
EMPTY = {"type": "SDFG", "attributes": {"name": "empty"}, "nodes": [], "edges": []}


def in_dace(version, *files, cwd):
    if not (DACE / version).exists():
        pytest.skip("DaCe is absent; scripts/test.sh installs it")
    path = f"{ROOT / 'python'}:{DACE / version}:{DACE / 'common'}"
    return python(Path(__file__).with_name("in_dace.py"), *files, cwd=cwd, PYTHONPATH=path, HOME=str(cwd))


@pytest.mark.parametrize("version", ["1.0.2", "2.0.0b2"])
def test_objects_change_in_place_and_carried_values_stay(version, tmp_path):
    in_dace(version, cwd=tmp_path)


@pytest.mark.parametrize(
    ("version", "pattern", "changed"), [("1.0.2", "sdfg/v[01]*", 3), ("2.0.0b2", "sdfg/v2*", 1)]
)
def test_rewritten_files_validate_and_generate_code(version, pattern, changed, tmp_path):
    if not SAVED.exists():
        pytest.skip("../shared/data is absent")
    assert len(in_dace(version, *sorted(SAVED.glob(pattern)), cwd=tmp_path).split()) == changed


def test_a_path_needs_no_dace(tmp_path):
    (tmp_path / "-a.sdfg").write_text(json.dumps(EMPTY))
    code = "import sys, vramp; print(vramp.pool('-a.sdfg', 'b.sdfg')['pooled'], 'dace' in sys.modules)"
    assert python("-c", code, cwd=tmp_path) == "[] False\n"
    assert json.loads((tmp_path / "b.sdfg").read_text()) == EMPTY


def test_errors_name_their_cause(tmp_path):
    good, cut = tmp_path / "good.sdfg", tmp_path / "cut.sdfg"
    good.write_text(json.dumps(EMPTY))
    cut.write_text(json.dumps(EMPTY)[:40])
    for error, words, call in [
        (vramp.FormatError, "cut short", lambda: vramp.pool(cut)),
        (vramp.FileError, "no such file", lambda: vramp.pool(tmp_path / "none.sdfg")),
        (vramp.FileError, "cannot write", lambda: vramp.pool(good, tmp_path / "no/out.sdfg")),
        (vramp.InvalidError, "whole number", lambda: vramp.pool(good, symbols={"N": 1.5})),
        (vramp.InvalidError, "is no SDFG", lambda: vramp.pool(EMPTY)),
    ]:
        with pytest.raises(error, match=words):
            call()
