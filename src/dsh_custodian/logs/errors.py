"""The errors that log readers raise."""

from collections.abc import Iterator
from contextlib import contextmanager

from dsh_custodian.errors import CustodianError
from dsh_custodian.messages import Message


class CorruptLogError(Exception):
    """A log violates the format. A caller that knows the session converts it with `make_damaged_log_error`.

    `text` is a clause without a full stop, such as "line 3 is blank", so that it fits into a longer message.
    """

    def __init__(self, message_key: str, /, **parameters: object) -> None:
        super().__init__(message_key)
        self.text = Message(message_key, **parameters)

    def __str__(self) -> str:
        return self.text.render()


class LogLimitError(CorruptLogError):
    """A log exceeds one of our limits. The host may still be able to load it."""


def make_damaged_log_error(session_id: str, cause: Message) -> CustodianError:
    return CustodianError("damaged-log", "home.damaged-log", session=session_id, cause=cause)


@contextmanager
def attribute_corruption(session_id: str) -> Iterator[None]:
    """Convert a `CorruptLogError` into the user-facing error that names `session_id`."""
    try:
        yield
    except CorruptLogError as error:
        raise make_damaged_log_error(session_id, error.text) from None
