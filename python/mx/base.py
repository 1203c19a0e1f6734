"""The exceptions that libmx raises."""


class MXNetError(RuntimeError):
    """A call into the library failed."""


class ArgumentError(MXNetError, ValueError):
    """An argument is missing or does not fit. Programs written for MXNet catch either base class."""


class ArgumentTypeError(MXNetError, TypeError):
    """An argument has a type or dtype that the call cannot take."""


class IndexingError(MXNetError, IndexError):
    """An index, or the key in square brackets, does not fit the array."""
