"""The exceptions that libmx raises."""


class MXNetError(RuntimeError):
    """A call into the library failed."""


class ArgumentError(MXNetError, ValueError):
    """An argument is missing or does not fit. Programs written for MXNet catch either base class."""


class IndexingError(MXNetError, IndexError):
    """The key in square brackets does not fit the array."""
