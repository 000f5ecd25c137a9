"""A child process that is spoken to in lines, and never waited for without a deadline."""

import contextlib
import os
import queue
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence

TAIL_LINES = 25
KEPT_LINES = 2000


class Failure(Exception):
    """A process did not do its part. The message says how, and `tail` ends its standard error."""

    def __init__(self, cause: str, tail: str = "") -> None:
        super().__init__(cause)
        self.tail = tail


class Child:
    """Starts at once, in a process group of its own so that `stop` also ends its children."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str] | None = None) -> None:
        self._process = subprocess.Popen(
            command,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        )
        self._lines: queue.Queue[str | None] = queue.Queue()
        self._errors: deque[str] = deque(maxlen=KEPT_LINES)
        self._tail_reader = threading.Thread(target=self._read_errors, daemon=True)
        self._tail_reader.start()
        threading.Thread(target=self._read_output, daemon=True).start()

    def _read_output(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            for line in output:
                self._lines.put(line.rstrip("\n"))
        self._lines.put(None)

    def _read_errors(self) -> None:
        assert self._process.stderr
        with self._process.stderr as errors:
            for line in errors:
                self._errors.append(line)

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def tail(self) -> str:
        """The last lines of standard error."""
        return "".join(list(self._errors.copy())[-TAIL_LINES:])

    @property
    def errors(self) -> str:
        """Standard error, or its end if it is very long."""
        return "".join(self._errors.copy())

    @property
    def status(self) -> int | None:
        """The exit status, or minus the signal that ended the child; `None` while it runs."""
        return self._process.poll()

    def interrupt(self) -> None:
        self._process.send_signal(signal.SIGINT)

    def send(self, line: str) -> None:
        """Writes a line. If the child has died, the next wait says how."""
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            print(line, file=self._process.stdin, flush=True)

    def expect(self, prefix: str, timeout: float) -> str:
        """Waits for a line of output that starts with `prefix`, and returns it."""
        deadline = time.monotonic() + timeout
        while True:
            try:
                line = self._lines.get(timeout=max(0, deadline - time.monotonic()))
            except queue.Empty:
                raise self._failure(f"timed out after {timeout:g} s, waiting for `{prefix}`") from None
            if line is None:
                self._lines.put(None)
                self.finish(timeout)
                raise self._failure(f"ended without printing `{prefix}`")
            if line.startswith(prefix):
                return line

    def finish(self, timeout: float) -> None:
        """Closes standard input, and waits for the child to end with status 0."""
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()
        try:
            status = self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise self._failure(f"timed out after {timeout:g} s, waiting for the exit") from None
        self._tail_reader.join(1)
        if status:
            raise self._failure(f"exit status {status}" if status > 0 else f"killed by signal {-status}")

    def output(self, timeout: float) -> str:
        """Waits for the child to end with status 0, and returns what it printed."""
        self.finish(timeout)
        try:
            return "\n".join(iter(lambda: self._lines.get(timeout=timeout), None))
        except queue.Empty:
            raise self._failure("its output stayed open after its exit") from None

    def stop(self) -> None:
        """Kills the child's process group, unless the child has ended."""
        if self._process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(30)

    def _failure(self, cause: str) -> Failure:
        self.stop()
        self._tail_reader.join(1)
        return Failure(cause, self.tail)
