"""Checks tasks with CuPy or PyTorch code in them against NumPy, on two devices with a small budget each."""

import importlib
import sys
from typing import Any

import numpy
import vramp

from harness import MIB

from . import talk
from .device import DEVICE

NAME: Any = sys.argv[2]
SIDE, REPLAYS = 256, 5
BOTH = (0, 1)
xp = importlib.import_module("numpy" if (NAME, DEVICE) == ("cupy", "cpu") else NAME)
random = numpy.random.default_rng(0)


def scale(x: Any, y: Any, factor: int) -> None:
    y[...] = x * factor + 1


def accumulate(x: Any, total: Any) -> None:
    total += x


def multiply(a: Any, x: Any, y: Any) -> None:
    y[...] = a @ (x + 1)


def multiply_by_hand(a: Any, x: Any, y: Any) -> None:
    y[...] = (a[:, :, None] * (x + 1)[None]).sum(1)


def shrink(y: Any, x: Any) -> None:
    x[...] = y * 0.5 - 1


def matrix() -> Any:
    return random.random((SIDE, SIDE)) / SIDE


def a_task_has_its_stream_and_addresses() -> None:
    seen: list[tuple[int, int | None]] = []

    def look(x: Any) -> None:
        if DEVICE == "cuda" and NAME == "torch":
            seen.append((x.data_ptr(), xp.cuda.current_stream().cuda_stream))
        elif DEVICE == "cuda":
            seen.append((x.data.ptr, xp.cuda.get_current_stream().ptr))
        x[0, 1] = 7

    array = numpy.zeros((2, 3), "float32", order="F")
    with vramp.Tasks(BOTH) as tasks:
        x = tasks.register(array)
        tasks.submit(look, x.read_write(), framework=NAME, device=0)
        tasks.submit(lambda frame, at: seen.append((at, frame.stream)), x.read(), framework="raw", device=0)
    assert array.tolist() == [[0, 7, 0], [0, 0, 0]], array
    assert len({at for at, _ in seen}) == 1 and (DEVICE == "cpu" or all(on for _, on in seen)), seen


def data_three_times_the_budget_pages_around_host_tasks() -> str:
    budget = vramp.get_budget()
    words, count = budget // 16 // 4, 24
    ramp = numpy.arange(words, dtype="int32") % 1000
    arrays = [ramp + index for index in range(count)]
    with vramp.Tasks() as tasks:
        xs = [tasks.register(array) for array in arrays]
        ys = [tasks.empty(words, "int32") for _ in arrays]
        for x, y in zip(xs, ys, strict=True):
            tasks.submit(scale, x.read(), y.write(), 3, framework=NAME, device=0)
        for y in ys[::8]:
            tasks.submit_host(lambda y: numpy.add(y, 5, out=y), y.read_write())
        for x, y in zip(xs, ys, strict=True):
            tasks.submit(accumulate, y.read(), x.read_write(), framework=NAME, device=0)
    for index, array in enumerate(arrays):
        assert numpy.array_equal(array, ramp * 4 + (4 * index + 1 + 5 * (index % 8 == 0))), index
    stats = vramp.stats(device=0)
    assert stats.peak_held_bytes <= budget and stats.bytes_out, stats
    return f"{8 * words * count // MIB} MiB in {stats.peak_held_bytes // MIB} MiB"


def two_devices_pass_data_between_them() -> str:
    a, x = matrix(), matrix()
    with vramp.Tasks(BOTH) as tasks:
        left, last = tasks.register(a), tasks.register(x.copy())
        for device in (0, 1, 0, None):
            last, before = tasks.empty(x.shape, x.dtype), last
            tasks.submit(multiply, left.read(), before.read(), last.write(), framework=NAME, device=device)
            x = a @ (x + 1)
        assert numpy.allclose(last.numpy(), x, rtol=1e-10)
        stats = tasks.stats()
    assert stats.bytes_between_devices >= 2 * x.nbytes, stats
    return f"{stats.bytes_between_devices} B between them"


def failure_of(tasks: vramp.Tasks) -> vramp.TaskError:
    try:
        tasks.wait()
    except vramp.TaskError as error:
        return error
    raise AssertionError("no task failed")


def a_failure_names_its_task_and_skips_its_readers() -> None:
    kept: list[Any] = []
    with vramp.Tasks(BOTH) as tasks:
        x, y = tasks.register(numpy.ones(8)), tasks.empty(8, "float64")
        tasks.submit(lambda y: 1 // 0, y.write(), framework=NAME, name="divide")
        tasks.submit(kept.append, y.read(), framework=NAME)
        error = failure_of(tasks)
        assert "divide" in str(error) and isinstance(error.__cause__, ZeroDivisionError) and not kept, error
        tasks.submit(lambda x: kept.append(x[1:]), x.read(), framework=NAME)
        assert "kept an array" in str(failure_of(tasks))
        tasks.submit(lambda x, y: x + 1, x.read(), y.write(), framework=NAME)
        assert "returned an array" in str(failure_of(tasks))
        tasks.submit(lambda x, y: xp.add(x, x, out=y), x.read(), y.write(), framework=NAME)
        assert y.numpy().tolist() == [2] * 8


def a_scope_replays_with_its_temporaries_among_other_tasks() -> str:
    # CuPy refuses to call cuBLAS during a capture.
    product, side = (multiply, SIDE) if NAME == "torch" else (multiply_by_hand, SIDE // 4)
    a, want = (matrix()[:side, :side].copy() for _ in range(2))
    calls: list[None] = []
    with vramp.Tasks(BOTH) as tasks:
        left, x, y = tasks.register(a), tasks.register(want.copy()), tasks.empty(a.shape, a.dtype)
        others = [tasks.empty(vramp.get_budget() // 16, "uint8") for _ in range(24)]
        for _ in range(2):
            with tasks.scope() as step:
                step.add(product, left.read(), x.read(), y.write(), framework=NAME)
                step.add(shrink, y.read(), x.write(), framework=NAME)
                step.add(lambda x: calls.append(None), x.read(), framework=NAME)
                for replay in range(REPLAYS):
                    step.submit()
                    want = (a @ (want + 1)) * 0.5 - 1 + 0.25
                    tasks.submit_host(lambda x: numpy.add(x, 0.25, out=x), x.read_write())
                    # Enough to page out all that can be.
                    for other in others if replay == 1 else ():
                        tasks.submit(lambda z: z.__setitem__(..., 1), other.write(), framework=NAME, device=0)
            tasks.wait()
            assert numpy.allclose(x.numpy(), want, rtol=1e-10)
    assert len(calls) == (2 if DEVICE == "cuda" else 2 * REPLAYS), len(calls)
    return f"{2 * REPLAYS} steps from {len(calls)} calls"


def a_failure_in_a_scope_leaves_the_device_working() -> None:
    def fail(x: Any) -> None:
        x += 1
        raise KeyError("on purpose")

    with vramp.Tasks(BOTH) as tasks:
        x, y = tasks.register(numpy.ones(8)), tasks.empty(8, "float64")
        with tasks.scope() as step:
            step.add(fail, y.write(), framework=NAME)
            step.submit()
            assert isinstance(failure_of(tasks).__cause__, KeyError)
        tasks.submit(scale, x.read(), y.write(), 2, framework=NAME, device=0)
        assert y.numpy().tolist() == [3] * 8


if __name__ == "__main__":
    for _ in talk.steps():
        talk.check(a_task_has_its_stream_and_addresses)
        talk.check(data_three_times_the_budget_pages_around_host_tasks)
        talk.check(two_devices_pass_data_between_them)
        talk.check(a_failure_names_its_task_and_skips_its_readers)
        talk.check(a_scope_replays_with_its_temporaries_among_other_tasks)
        talk.check(a_failure_in_a_scope_leaves_the_device_working)
        talk.done()
