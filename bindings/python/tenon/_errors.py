"""The exceptions. Each is also the built-in one that a Python programmer would expect."""


class Error(Exception):
    """The base of every exception that Tenon raises."""


class InvalidArgumentError(Error, ValueError):
    """A wrong shape, name, dtype or option."""


class InvalidTypeError(InvalidArgumentError, TypeError):
    """An argument of the wrong Python type, or an unknown keyword."""


class UnsupportedError(Error, NotImplementedError):
    """The request is valid, but Tenon or this machine cannot do it."""


class ExportError(UnsupportedError, BufferError):
    """A tensor cannot be given out as a DLPack consumer asked."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed."""


class FileError(Error, OSError):
    """The system refused to read or write a file."""


class InvalidDataError(Error, ValueError):
    """A file or byte string is truncated, damaged or of another format."""


class DeviceError(Error, RuntimeError):
    """A device is absent, or it or its driver failed."""


class TimedOutError(Error, TimeoutError):
    """The time allowed for a wait has passed."""


class InterruptedCallError(Error, InterruptedError):
    """A signal or a callback cut a call short. The package deals with this itself."""


class InternalError(Error, RuntimeError):
    """A bug in Tenon."""
