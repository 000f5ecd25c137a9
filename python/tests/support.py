"""What the tests share: the build, child processes, files made by hand, and a consumer of DLPack."""

import ctypes
import json
import os
import random
import subprocess
import sys
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
BUILD, SCRATCH = TARGET / "debug", TARGET / "tmp"
MIB = 1 << 20
BUDGET = 32 * MIB


def python(*arguments, under=(), cwd=None, **env):
    """Runs a Python that must end well and say nothing on standard error. Gives its output."""
    env = {**os.environ, "PYTHONPATH": str(ROOT / "python"), **env}
    command = [*under, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True, timeout=90)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout


def noise(nbytes, seed=0):
    return random.Random(seed).randbytes(nbytes)


def npy(header, data=b"", version=1):
    text = header.encode()
    length = len(text).to_bytes(2 if version == 1 else 4, "little")
    return b"\x93NUMPY" + bytes([version, 0]) + length + text + data


def safetensors(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(dtype, shape, start, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


class Tensor(ctypes.Structure):
    _fields_ = [
        ("data", c_uint64),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    ]


class Legacy(ctypes.Structure):
    _fields_ = [("tensor", Tensor), ("context", c_void_p), ("deleter", c_void_p)]


class Versioned(ctypes.Structure):
    _fields_ = [
        ("version", c_uint32 * 2),
        ("context", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", Tensor),
    ]


USED = {Legacy: b"used_dltensor", Versioned: b"used_dltensor_versioned"}


def take(capsule, kind=Legacy):
    """Takes a capsule's record, as a framework does. `delete` ends it."""
    pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    record = kind.from_address(pointer(capsule, USED[kind].removeprefix(b"used_")))
    ctypes.pythonapi.PyCapsule_SetName(ctypes.py_object(capsule), USED[kind])
    return record


def delete(record):
    """Calls the deleter without the GIL."""
    ctypes.CFUNCTYPE(None, c_void_p)(record.deleter)(ctypes.addressof(record))
