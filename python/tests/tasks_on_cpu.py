"""Checks tasks on three devices of the CPU back end."""

import ctypes
import gc
import os
import signal
import sys
import threading
import weakref

import numpy
import pytest
from support import BUDGET

import vramp


def scale(x, y, factor):
    y[...] = x * factor


def increment(x):
    x += 1


def check_results_match_numpy_on_twice_the_budget(tasks):
    array = numpy.arange(BUDGET // 32, dtype="int32").reshape(1024, -1).T
    x, ys = tasks.register(array), [tasks.empty(array.shape, array.dtype) for _ in range(16)]
    for factor, y in enumerate(ys):
        tasks.submit(scale, x.read(), y.write(), factor, device=0)
    tasks.submit_host(increment, ys[0].read_write())
    tasks.submit(increment, ys[1].read_write(), device=2)
    for factor, y in enumerate(ys):
        assert numpy.array_equal(y.numpy()[::50], array[::50] * factor + (factor < 2))
    stats = tasks.stats()
    assert stats.tasks == 18 and vramp.stats(device=0).peak_held_bytes <= BUDGET


def check_registered_arrays_are_kept_and_written_back(tasks):
    x = tasks.register(array := numpy.zeros(3))
    tasks.submit(increment, x.read_write())
    assert x.numpy() is array and array.tolist() == [1] * 3
    with pytest.raises(vramp.InvalidError, match="overlaps"):
        tasks.register(array[1:])
    tasks.submit(increment, x.read_write())
    del x
    x = tasks.register(array)
    assert array.tolist() == [2] * 3
    alive = weakref.ref(array)
    del array
    assert alive() is not None
    x.free()
    assert alive() is None
    with pytest.raises(vramp.InvalidError, match="freed"):
        x.numpy()


def check_tokens_order_and_empty_arrays_pass(tasks):
    token, nothing, seen = tasks.token(), tasks.empty((0, 2)), []
    for index in range(20):
        tasks.submit(seen.append, token.write(), index, device=index % 3)
    tasks.submit(lambda x: seen.append(x.shape), token.read(), nothing.write())
    tasks.wait()
    assert seen == [*range(20), (0, 2)] and nothing.numpy().shape == (0, 2)


def check_raw_tasks_get_addresses_and_the_users_device_number(_):
    with vramp.Tasks([2, 1]) as tasks:
        x = tasks.empty(2)
        tasks.submit(
            lambda frame, at: ctypes.memset(at, frame.device, 2), x.write(), framework="raw", device=2
        )
        assert x.numpy().tolist() == [2, 2]
        with pytest.raises(vramp.InvalidError, match="device"):
            tasks.submit(print, device=0)


def check_the_default_is_device_0_alone(_):
    with vramp.Tasks() as tasks, pytest.raises(vramp.InvalidError, match="device"):
        tasks.submit(print, device=1)


def check_callbacks_supply_host_memory(tasks):
    given, released = [], []

    def allocate(nbytes):
        given.append(bytearray(nbytes))
        return given[-1]

    x = tasks.empty(4, allocate=allocate, deallocate=released.append)
    tasks.submit(lambda x: x.fill(3), x.write())
    tasks.wait()
    assert not given
    x.push()
    tasks.wait()
    x.free()
    tasks.wait()
    assert given == [b"\3" * 4] and released[0] is given[0]
    x = tasks.empty(4, allocate=lambda _: bytearray(3))
    tasks.submit_host(lambda x: x.fill(3), x.write())
    with pytest.raises(vramp.Error) as caught:
        tasks.wait()
    assert "3 bytes" in str(caught.value.__cause__)


def check_mistakes_in_a_function_fail_its_task(tasks):
    x, kept = tasks.register(numpy.ones(2)), []
    for function, cause, kind in (
        (lambda x, y: 1 / 0, "ZeroDivisionError", ZeroDivisionError),
        (lambda x, y: sys.exit(3), "SystemExit", SystemExit),
        (lambda x, y: increment(x), "read-only", ValueError),
        (lambda x, y: x + 1, "returned an array", vramp.InvalidError),
        (lambda x, y: x, "returned an array", vramp.InvalidError),
        (lambda x, y: kept.append(y[1:]), "kept an array of `y`", vramp.InvalidError),
        (lambda x, y: (yield), "generator", vramp.InvalidError),
        (lambda x, y: tasks.wait(), "own", vramp.StateError),
    ):
        y = tasks.empty(2, "float64", name="y")
        tasks.submit(function, x.read(), y.write(), name="culprit")
        with pytest.raises(vramp.TaskError, match=f"culprit.*{cause}") as caught:
            tasks.wait()
        assert isinstance(caught.value.__cause__, kind)
    tasks.submit(lambda x, y: numpy.add(x, x, out=y), x.read(), y.write())
    assert y.numpy().tolist() == [2, 2]


def check_bad_arguments_are_refused_at_once(tasks):
    x = tasks.empty(2, name="unwritten")
    with vramp.Tasks() as other:
        for call, kind, cause in (
            (lambda: tasks.submit(print, x.read()), vramp.InvalidError, "unwritten"),
            (lambda: tasks.submit(print, x), TypeError, "read()"),
            (lambda: tasks.submit(3), TypeError, "callable"),
            (lambda: tasks.submit(print, framework="jax"), vramp.InvalidError, "framework"),
            (lambda: tasks.submit(print, tasks.empty(1, "bfloat16").write()), vramp.InvalidError, "bfloat16"),
            (lambda: other.submit(print, x.write()), vramp.InvalidError, "another"),
            (lambda: tasks.register([1]), TypeError, "NumPy"),
            (lambda: tasks.register(numpy.ma.zeros(2)), TypeError, "NumPy"),
            (lambda: tasks.register(numpy.zeros(4)[::2]), vramp.InvalidError, "contiguous"),
            (lambda: tasks.register(numpy.frombuffer(b"ab", "u1")), vramp.InvalidError, "writable"),
            (lambda: tasks.register(numpy.zeros(1, ">f4")), vramp.InvalidError, ">f4"),
        ):
            with pytest.raises(kind, match=cause):
                call()
    with pytest.raises(vramp.InvalidError, match="closed"):
        other.wait()


def check_a_scope_runs_many_times_and_keeps_its_data(tasks):
    x, y = tasks.register(numpy.ones(2)), tasks.empty(2, "float64")
    with tasks.scope(device=1) as step:
        step.add(scale, x.read(), y.write(), 4)
        step.add(scale, y.read(), x.write(), 0.5)
        del y
        for _ in range(5):
            tasks.wait()
            step.submit()
    assert x.numpy().tolist() == [32, 32]


def check_a_full_queue_and_the_collector_leave_memory_level(tasks):
    def collect(_):
        gc.collect(0)

    blocks = []
    for count in (500, 4500):
        gate, token = threading.Event(), tasks.token()
        tasks.submit_host(gate.wait, 0.1, token.write())
        for _ in range(count):
            cycle = [tasks.empty(1)]
            cycle.append(cycle)
            tasks.submit(collect, cycle[0].write(), token.read())
        gc.collect()
        tasks.wait()
        gc.collect()
        blocks.append(sys.getallocatedblocks())
    assert blocks[1] - blocks[0] < 500, blocks


def check_a_threads_state_lasts_from_task_to_task_and_ends_with_it(_):
    local, made = threading.local(), []

    def note():
        if not hasattr(local, "handle"):
            local.handle = threading.Event()
            made.append((threading.get_ident(), weakref.ref(local.handle)))

    with vramp.Tasks() as tasks:
        for _ in range(100):
            tasks.submit_host(note)
    assert len(made) == len(dict(made)) and not any(handle() for _, handle in made)


def check_ctrl_c_interrupts_a_wait_and_loses_no_failure(tasks):
    def interrupt(gate):
        threading.Event().wait(0.05)
        os.kill(os.getpid(), signal.SIGINT)
        raise KeyError(gate.wait(20))

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        tasks.submit_host(interrupt, gate := threading.Event())
        tasks.wait()
    gate.set()
    with pytest.raises(vramp.TaskError, match="KeyError: True"):
        tasks.wait()
    ran = []
    with pytest.raises(KeyboardInterrupt), vramp.Tasks() as other:
        token = other.token()
        other.submit_host(threading.Event().wait, 0.2, token.write())
        other.submit_host(ran.append, 1, token.write())
        raise KeyboardInterrupt
    assert not ran


gc.freeze()
for name, check in list(globals().items()):
    if name.startswith("check_"):
        with vramp.Tasks(range(vramp.device_count())) as tasks:
            check(tasks)
        assert (vramp.stats().live_bytes, vramp.stats().pinned_bytes) == (0, 0), name
print("passed")
