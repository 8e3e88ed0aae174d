"""The exception that users see, and the error codes that scripts rely on."""

import errno
from typing import Literal, Self, TypedDict

from dsh_custodian.messages import Message

# A public contract: docs/reference.md lists every code. Add codes, but never rename one.
type ErrorCode = Literal[
    "already-deleted",
    "ambiguous-entry",
    "ambiguous-session",
    "ambiguous-target",
    "bad-profile",
    "bad-request",
    "bad-setting",
    "busy",
    "damaged-log",
    "declined",
    "descriptor-limit",
    "disk-full",
    "host-error",
    "host-out-of-reach",
    "incomplete-entry",
    "inherited-target",
    "internal-error",
    "interrupted",
    "io-error",
    "linked-path",
    "log-changed",
    "missing-library",
    "model-shell",
    "name-reused",
    "needs-confirmation",
    "new-format",
    "no-home",
    "no-host",
    "no-original-records",
    "no-profile",
    "not-a-conversation",
    "not-a-leftover",
    "not-in-trash",
    "not-permitted",
    "old-format",
    "other-profile",
    "parent-gone",
    "plan-changed",
    "process-gone",
    "profile-busy",
    "purge-not-confirmed",
    "records-changed",
    "session-open",
    "sidebar-unreadable",
    "sqlite-back-end",
    "still-provisioning",
    "target-is-lead",
    "too-large",
    "unfinished-operation",
    "unknown-job",
    "unknown-session",
    "unknown-target",
    "unsupported-host",
    "unusable-record",
    "usage",
    "version-mismatch",
    "worker-unavailable",
    "would-overwrite",
]


class ErrorInfo(TypedDict):
    """A `CustodianError` as it is sent to scripts, to the plugin and to other processes."""

    code: ErrorCode
    message: Message
    chinese: str


class SkippedItem(ErrorInfo):
    """The error for which a batch skipped one session."""

    session: str


class CustodianError(Exception):
    """An operation was refused or has failed. `text` gives the cause and the next step."""

    def __init__(self, code: ErrorCode, message_key: str, /, **parameters: object) -> None:
        super().__init__(code, message_key)
        self.code = code
        self.text = Message(message_key, **parameters)

    def __str__(self) -> str:
        return self.text.render("en")

    @classmethod
    def from_message(cls, code: ErrorCode, text: Message) -> Self:
        return cls(code, text.key, **text.params)

    @classmethod
    def from_info(cls, info: ErrorInfo) -> Self:
        """Rebuild an error of another process. The plugin sends rendered text instead of a `Message`."""
        if isinstance(info["message"], Message):
            return cls.from_message(info["code"], info["message"])
        return cls(info["code"], "errors.verbatim", english=info["message"], chinese=info["chinese"])

    def to_info(self) -> ErrorInfo:
        return {"code": self.code, "message": self.text, "chinese": self.text.render("zh")}


class CancelledError(CustodianError):
    """The user cancelled a batch. It is raised between two items, so each item is complete or untouched."""

    def __init__(self) -> None:
        super().__init__("interrupted", "errors.interrupted.between-steps")


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def convert_error(error: Exception) -> CustodianError:
    """Return `error` as a `CustodianError`, which has a code and a message for the user."""
    if isinstance(error, CustodianError):
        return error
    if not isinstance(error, OSError):
        return CustodianError("internal-error", "errors.internal-error", cause=f"{type(error).__name__}: {error}")
    location = f" ({error.filename})" if error.filename else ""
    if is_disk_full(error):
        return CustodianError("disk-full", "errors.disk-full", location=location)
    return CustodianError("io-error", "errors.io-error", cause=f"{error.strerror or error}{location}")


def describe_skipped(session_id: str, error: Exception) -> SkippedItem:
    return {"session": session_id, **convert_error(error).to_info()}
