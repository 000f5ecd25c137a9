"""The exceptions, one for each status of the C interface and one for files that cannot be loaded."""


class Error(Exception):
    """The base of vramp's exceptions. Raised as itself, it is a bug in vramp."""


class InvalidError(Error, ValueError):
    """A bad argument or setting."""


class OutOfMemoryError(Error, MemoryError):
    """Every tier is full, or the budget is too small. Free something and go on."""


class UnavailableError(Error, RuntimeError):
    """There is no library, driver or GPU, or this set-up lacks a feature."""


class DeviceError(Error, RuntimeError):
    """The driver failed a call, or reported an earlier fault."""


class FileError(Error, OSError):
    """A file is missing, short, changed or damaged, or its disk is full."""


class StateError(Error, RuntimeError):
    """Not now: it is too late to configure, a stream is being captured, or this is a forked child."""


class TaskError(Error, RuntimeError):
    """A task failed. Its function's exception, if it raised one, is the `__cause__`."""


class FormatError(Error, ValueError):
    """A file's content is not something that `load` can give."""


BY_STATUS = dict(
    enumerate(
        (
            InvalidError,
            OutOfMemoryError,
            UnavailableError,
            DeviceError,
            FileError,
            StateError,
            Error,
            TaskError,
        ),
        1,
    )
)
