"""Runs some of mpi4py's own tests on one kind of array, and prints a line for each module that passes.

Arguments: the tests' folder, the array back end, NumPy type codes, a regular expression for the tests'
names, and the modules. A failure is told at once, since the other rank may then wait for ever.
"""

import re
import sys
import time
import traceback
import unittest
from typing import Any

import numpy
from mpi4py import MPI


class Result(unittest.TestResult):
    def tell(self, test: object, error: Any) -> None:
        cause = "".join(traceback.format_exception(*error)[-2:])
        print(f"FAILED {test}: {cause[-400:]}", file=sys.stderr, flush=True)

    def addError(self, test: unittest.TestCase, err: Any) -> None:
        super().addError(test, err)
        self.tell(test, err)

    def addFailure(self, test: unittest.TestCase, err: Any) -> None:
        super().addFailure(test, err)
        self.tell(test, err)

    def addSubTest(self, test: unittest.TestCase, subtest: unittest.TestCase, err: Any) -> None:
        super().addSubTest(test, subtest, err)
        if err is not None:
            self.tell(subtest, err)


def wrap_integers(array: Any) -> None:
    """The tests put -1 into unsigned arrays, which CuPy 14 refuses unless it is cast first."""
    create = array.__init__

    def cast_and_create(self: Any, values: Any, typecode: str, *rest: Any, **named: Any) -> None:
        create(self, numpy.asarray(values).astype(typecode).tolist(), typecode, *rest, **named)

    array.__init__ = cast_and_create


def main(folder: str, backend: str, typecodes: str, pattern: str, *modules: str) -> bool:
    sys.dont_write_bytecode = True
    sys.path.insert(0, folder)
    sys.modules["numba"] = None  # type: ignore[assignment]
    import arrayimpl

    array = next(kind for kind in arrayimpl.ArrayBackends if kind.backend == backend)
    arrayimpl.ArrayBackends[:] = [array]
    wrap_integers(array)
    array.TypeMap = {code: array.TypeMap[code] for code in typecodes}
    world, passed = MPI.COMM_WORLD, True
    for module in modules:
        start, result = time.monotonic(), Result()
        classes: Any = unittest.defaultTestLoader.loadTestsFromModule(__import__(f"test_{module}"))
        chosen = [test for tests in classes for test in tests if re.search(pattern, test.id())]
        unittest.TestSuite(chosen).run(result)
        is_right = all(world.allgather(result.wasSuccessful() and result.testsRun > 0))
        passed &= is_right
        if world.rank == 0:
            ran, skipped = result.testsRun - len(result.skipped), len(result.skipped)
            figure = f"{ran} tests in {time.monotonic() - start:.1f} s, and {skipped} skipped"
            print(f"{'passed' if is_right else 'failed'} {module}: {figure}", flush=True)
    return passed


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
