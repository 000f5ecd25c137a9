"""References to memory that the library counts, since DLPack's consumers may outlive Python."""

from __future__ import annotations

from ctypes import c_void_p
from typing import Callable

from ._native import native


class Hold:
    """Keeps memory alive. The library frees it after the last hold and the last consumer have gone."""

    pointer = c_void_p()

    def __init__(self) -> None:
        # Globals may be gone by the time of `__del__`.
        self._release = native().py_release
        self.pointer, self._address = c_void_p(), c_void_p()

    def __del__(self) -> None:
        if self.pointer:
            self._release(self.pointer)

    @property
    def address(self) -> int:
        return self._address.value or 0

    @property
    def start(self) -> int:
        """The address of the allocation that it lies in."""
        return self.address

    @classmethod
    def of(cls, make: Callable[..., None], *arguments: object) -> Hold:
        """Owns the buffer that `make` puts in its last parameter."""
        hold = cls()
        try:
            native().py_collect()
            make(*arguments, hold._address)
        finally:
            # Ctrl-C takes effect just as a call returns.
            if hold._address:
                native().py_adopt(hold._address, hold.pointer)
        return hold

    @classmethod
    def on_host(cls, nbytes: int) -> Hold:
        hold = cls()
        native().py_host(nbytes, hold._address, hold.pointer)
        return hold

    @classmethod
    def over(cls, address: int) -> Hold:
        """Stands for memory that something else keeps alive."""
        hold = cls()
        hold._address = c_void_p(address)
        return hold

    def lend(self) -> Hold:
        """Another hold, under which work that vramp does not see may use the memory."""
        loan = Hold()
        loan._address = self._address
        if self.pointer:
            native().py_lend(self.pointer, loan.pointer)
        return loan


class Inside(Hold):
    """Keeps memory alive, and names a place inside it."""

    def __init__(self, whole: Hold, offset: int) -> None:
        super().__init__()
        self._whole, self._address = whole, c_void_p(whole.address + offset)

    @property
    def start(self) -> int:
        return self._whole.address

    def lend(self) -> Hold:
        loan = self._whole.lend()
        loan._address = self._address
        return loan
