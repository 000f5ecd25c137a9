"""Exports on the CPU back end: what they say, and how long their memory lives."""

import ctypes
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import MIB, Legacy, Versioned, delete, python, take

import vramp

pytestmark = pytest.mark.usefixtures("runtime")


def filled(nbytes, value):
    buffer = vramp.empty(nbytes)
    buffer.upload(bytes([value]) * nbytes)
    return buffer


@pytest.mark.parametrize(
    ("version", "kind"), [(None, Legacy), ((0, 8), Legacy), ((1, 0), Versioned), ((2, 0), Versioned)]
)
def test_a_record_describes_the_buffer_and_outlives_it(version, kind):
    buffer = vramp.empty((2, 3), "complex64")
    record = take(buffer.__dlpack__(max_version=version, dl_device=(1, 0), copy=False), kind)
    address, tensor = buffer.address, record.tensor
    del buffer
    assert (tensor.data, tensor.byte_offset, tensor.device[:]) == (address, 0, [1, 0])
    assert (tensor.ndim, tensor.shape[:2], tensor.strides[:2]) == (2, [2, 3], [3, 1])
    assert (tensor.code, tensor.bits, tensor.lanes) == (5, 64, 1)
    assert kind is Legacy or (record.version[0], record.flags) == (1, 0)
    assert vramp.stats().live_bytes == 48
    delete(record)


def test_a_capsule_that_nobody_takes_frees_its_memory_even_during_an_exception():
    capsules = [vramp.empty(MIB).__dlpack__(max_version=version) for version in (None, (1, 0))]
    assert vramp.stats().live_bytes == 2 * MIB
    with pytest.raises(ZeroDivisionError):
        _ = [capsules.pop(), capsules.pop(), 1 / 0]


def test_a_copy_is_apart_and_says_so():
    buffer = filled(100, 7)
    record = take(buffer.__dlpack__(max_version=(1, 0), copy=True), Versioned)
    buffer.upload(bytes(100))
    assert (record.flags, ctypes.string_at(record.tensor.data, 100)) == (2, b"\7" * 100)
    delete(record)


def test_what_cannot_be_exported_is_refused():
    for asked in ({"dl_device": (2, 0)}, {"stream": 1}):
        with pytest.raises(BufferError):
            vramp.empty(1).__dlpack__(**asked)


def test_only_a_lent_buffer_is_pinned_and_what_its_consumer_wrote_survives_paging():
    buffer = filled(8 * MIB, 1)
    view = np.from_dlpack(buffer)
    others = [filled(8 * MIB, 2) for _ in range(5)]
    view += 2
    del view
    assert vramp.stats().pinned_bytes == 0
    assert all(other.download() == b"\2" * 8 * MIB for other in others)
    assert buffer.download() == b"\3" * 8 * MIB


def test_memory_lives_until_its_last_holder_goes_in_any_order_on_any_thread():
    def churn(seed):
        chance, holders = random.Random(seed), []
        for step in range(150):
            buffer = filled(chance.choice((1, 999, 70000)), value := (seed * 50 + step) % 256)
            holders += [(np.from_dlpack(buffer), value) for _ in range(chance.randrange(3))]
            holders += [(buffer.__dlpack__(), None)] * chance.randrange(2)
            if chance.random() < 0.5:
                buffer.free()
            chance.shuffle(holders)
            assert all(value is None or (view == value).all() for view, value in holders), (seed, step)
            del holders[8:]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, range(4)))


def test_holders_may_go_in_a_forked_child_and_at_shutdown():
    program = """if True:
        import os, sys, warnings, vramp
        warnings.simplefilter("ignore", DeprecationWarning)
        buffer, stream, file = vramp.empty(8), vramp.Stream(), vramp.File(sys.executable)
        buffer.upload(b"12345678")
        cycle = [buffer, buffer.__dlpack__(), buffer.__dlpack__(max_version=(1, 0))]
        if os.fork() == 0:
            del buffer, cycle, stream, file
            try:
                vramp.empty(8)
            except vramp.StateError:
                sys.exit(7)
        cycle.append(cycle)
        print(os.waitstatus_to_exitcode(os.wait()[1]), buffer.download().decode())
    """
    assert python("-c", program, VRAMP_BACKEND="cpu") == "7 12345678\n"
