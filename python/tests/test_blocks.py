"""A plan as one block, on the CPU back end."""

import numpy as np
import pytest
from support import MIB

import vramp

pytestmark = pytest.mark.usefixtures("runtime")

PLAN = f"""\
id,lower,upper,size,alignment,offset
x,0,2,64,{4 * MIB},0
é,1,3,64,1,64
7,2,3,30,1,2
none,0,3,0,1,128
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "plan.csv").write_text(PLAN, encoding="utf-8")
    return tmp_path / "plan.csv"


def test_views_lie_at_their_offsets_in_one_aligned_allocation(path):
    first, before = vramp.empty(1), vramp.stats().allocations
    block = vramp.alloc_plan(path)
    views = [block.view(name) for name in ("x", "é", 7)]
    assert views[0].address % (4 * MIB) == 0 and first.nbytes == 1
    assert [(view.address - views[0].address, view.nbytes) for view in views] == [(0, 64), (64, 64), (2, 30)]
    assert (block.nbytes, block.view("none").shape, vramp.stats().allocations) == (128, (0,), before + 1)


def test_a_view_serves_as_any_buffer(path):
    block = vramp.alloc_plan(path)
    x, y = block.view("x", (4, 4), "int32"), block.view("é", (4, 4), "int32")
    numbers = np.arange(16, dtype="int32").reshape(4, 4)
    x.upload(numbers, stream=vramp.Stream())
    with vramp.File(path, "w") as file:
        file.write(x)
        file.read(y, stream=vramp.Stream())
    vramp.reduce("sum", x, y)
    with y.pin() as address:
        assert address == y.address and vramp.stats().pinned_bytes > 0
    assert x.download() == numbers.tobytes()
    assert (np.from_dlpack(y) == 2 * numbers).all() and (np.from_dlpack(y, copy=True) == 2 * numbers).all()


def test_views_of_the_same_bytes_share_a_stream(path):
    block, stream = vramp.alloc_plan(path), vramp.Stream()
    x, reused = block.view("x"), block.view(7)
    x.upload(bytes(64), stream=stream)
    x.free()
    assert reused._stream is stream


def test_the_block_lives_as_long_as_any_view_or_tensor(path):
    view = vramp.alloc_plan(path).view("é")
    view.upload(bytes(range(64)))
    array = np.from_dlpack(view)
    view.free()
    assert vramp.stats().live_bytes == 128 and array.tobytes() == bytes(range(64))
    with pytest.raises(vramp.InvalidError, match="freed"):
        view.download()
    del array
    assert vramp.stats().live_bytes == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("y",), 'no buffer "y"'),
        (("x", 65), "needs 65 bytes"),
        ((7, None, "int32"), "no whole number of int32"),
        ((7, 2, "int32"), "--alignment"),
    ],
)
def test_a_view_that_the_plan_does_not_allow_is_refused(path, arguments, cause):
    with pytest.raises(vramp.InvalidError, match=cause):
        vramp.alloc_plan(path).view(*arguments)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("1,64\n", "1,63\n", "overlap"),
        ("30,1,2", "30,4,2", "no multiple"),
        ("offset", "note", "no offsets"),
        ("30,1,2", "30,1,x", "line 4"),
        ("0,1,128", "0,3,129", "power of two"),
    ],
)
def test_a_wrong_plan_is_not_allocated(path, old, new, cause):
    path.write_text(PLAN.replace(old, new), encoding="utf-8")
    with pytest.raises(vramp.Error, match=cause):
        vramp.alloc_plan(path)
