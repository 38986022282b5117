"""What jagfeed raises. Each error is also the builtin that fits it."""

from jagfeed._text import escape_controls


class Error(Exception):
    """The base of all of jagfeed's errors."""

    def __str__(self) -> str:
        # A message may quote a name or a file, and ends up on a terminal.
        return escape_controls(Exception.__str__(self))


class InvalidArgumentError(Error, ValueError):
    """An argument or a pushed value is wrong. Nothing was changed."""


class WrongTypeError(InvalidArgumentError, TypeError):
    """An argument is of the wrong Python type."""


class OutOfRangeError(Error, IndexError):
    """A row or an element does not exist."""


class NotFoundError(Error, KeyError):
    """A dataset or a field does not exist."""


class AlreadyExistsError(Error, ValueError):
    """A dataset has that name already."""


class FailedPreconditionError(Error, ValueError):
    """The request does not suit the present state, as with a push after a seal."""


class ResourceExhaustedError(Error, ValueError):
    """The request is past a limit, or the server is out of memory or disk."""


class UnavailableError(Error, ConnectionError):
    """The server could not be reached within the timeout."""


class DeadlineExceededError(Error, TimeoutError):
    """What was waited for did not happen in time."""


class PermissionDeniedError(Error, PermissionError):
    """The token is missing, wrong or read-only, TLS failed, or the server may not use a file."""


class FileError(Error, OSError):
    """A file to load or export cannot be read or written."""


class MissingFileError(FileError, FileNotFoundError):
    """A path to load matches nothing."""


class DataLossError(Error, OSError):
    """A dataset's files are damaged."""


_BY_CODE: dict[str, type[Error]] = {
    "INVALID_ARGUMENT": InvalidArgumentError,
    "OUT_OF_RANGE": OutOfRangeError,
    "NOT_FOUND": NotFoundError,
    "ALREADY_EXISTS": AlreadyExistsError,
    "FAILED_PRECONDITION": FailedPreconditionError,
    "RESOURCE_EXHAUSTED": ResourceExhaustedError,
    "UNAVAILABLE": UnavailableError,
    "DEADLINE_EXCEEDED": DeadlineExceededError,
    "PERMISSION_DENIED": PermissionDeniedError,
    "UNAUTHENTICATED": PermissionDeniedError,
    "DATA_LOSS": DataLossError,
}


def from_status(code: str, message: bytes) -> Error:
    """The error for a gRPC status. A long message may have been cut inside a character."""
    return _BY_CODE.get(code, Error)(message.decode(errors="replace"))
