"""Work that outlives the operation that began it.

A *deferral* is a deletion that waits for the next start, because the running host could not close the conversation.
That is archived in the meantime, which drops its pin and its reminders, so the deferral stores them.

A *sweep* deletes what purged sessions have left in shared locations, once for a whole batch. Its request lists only
candidates, so that a sweep that runs after a crash still decides on current evidence.

An *unfinished redaction* cannot be recovered, since the text is stored nowhere. The user is told to run it again.
"""

import zlib
from collections.abc import Iterable
from pathlib import Path

import msgspec

from dsh_custodian.fs import documents, files
from dsh_custodian.home.layout import Home, decode_session_id, encode_session_id
from dsh_custodian.logs.events import Json
from dsh_custodian.messages import Message
from dsh_custodian.state.paths import DAY_MS, get_time_ms

_DEFERRAL_VERSION = 1


_SWEEP_VERSION = 1


_REDACTION_VERSION = 1
_NOTICE_LIFETIME_MS = 7 * DAY_MS  # the user may no longer have the text


class Deferral(msgspec.Struct, frozen=True, kw_only=True):
    conversation_id: str = msgspec.field(name="conversation")
    requested_at: int = msgspec.field(name="asked")  # milliseconds since the epoch
    purge: bool
    batch: str | None
    agreed: list[str]
    sidebar: Json | None = msgspec.field(name="place")  # a `SidebarState`


def list_deferred_ids(home: Home) -> list[str]:
    names = files.list_names(_get_deferral_directory(home))
    return [decode_session_id(name.removesuffix(".json")) for name in names if name.endswith(".json")]


def write_deferral(home: Home, deferral: Deferral) -> None:
    documents.write_document(_get_deferral_path(home, deferral.conversation_id), _DEFERRAL_VERSION, deferral)


def read_deferral(home: Home, conversation_id: str) -> Deferral | None:
    try:
        deferral = documents.read_document(_get_deferral_path(home, conversation_id), Deferral, _DEFERRAL_VERSION)
    except FileNotFoundError:
        return None
    return msgspec.structs.replace(deferral, conversation_id=conversation_id)


def delete_deferral(home: Home, conversation_id: str) -> None:
    _get_deferral_path(home, conversation_id).unlink(missing_ok=True)


def _get_deferral_directory(home: Home) -> Path:
    return home.state / "deferred"


def _get_deferral_path(home: Home, conversation_id: str) -> Path:
    return _get_deferral_directory(home) / f"{encode_session_id(conversation_id)}.json"


class SweepRequest(msgspec.Struct, frozen=True):
    session_ids: list[str] = msgspec.field(name="sessions", default=[])
    digests: list[str] = []  # of attachments
    temporary_paths: list[str] = []  # the spill directories and shell output files that the deleted logs named


def merge_sweep_requests(requests: Iterable[SweepRequest]) -> SweepRequest:
    requests = list(requests)
    return SweepRequest(
        sorted({session_id for request in requests for session_id in request.session_ids}),
        sorted({digest for request in requests for digest in request.digests}),
        sorted({path for request in requests for path in request.temporary_paths}),
    )


def write_sweep_request(home: Home, name: str, request: SweepRequest) -> None:
    """Store `request`. Two purges within one millisecond have the same `name`, so the content is part of the path."""
    content = documents.encode_document(_SWEEP_VERSION, request)
    files.write_atomically(get_sweep_directory(home) / f"{name}-{zlib.crc32(content):08x}.json", content)


def read_sweep_requests(home: Home) -> dict[Path, SweepRequest]:
    """Return each pending request by its path. An invalid file is an empty request, and a newer one is left out."""
    requests = {}
    for name in files.list_names(get_sweep_directory(home)):
        path = get_sweep_directory(home) / name
        try:
            requests[path] = documents.read_optional_document(path, SweepRequest, _SWEEP_VERSION) or SweepRequest()
        except documents.NewerDocumentError:
            continue
    return requests


def get_sweep_directory(home: Home) -> Path:
    return home.state / "sweeps"


class UnfinishedRedaction(msgspec.Struct, frozen=True):
    started: int  # milliseconds since the epoch
    session_ids: list[str] = msgspec.field(name="sessions")  # that the host's search index must read again


def record_redaction_start(home: Home, session_ids: Iterable[str]) -> None:
    """Record that a redaction of `session_ids` starts. The sessions of earlier runs that did not end are kept."""
    earlier = read_unfinished_redaction(home)
    all_ids = sorted({*session_ids, *(earlier.session_ids if earlier else ())})
    documents.write_document(_get_redaction_path(home), _REDACTION_VERSION, UnfinishedRedaction(get_time_ms(), all_ids))


def record_redaction_end(home: Home) -> None:
    files.remove_file(_get_redaction_path(home))


def read_unfinished_redaction(home: Home) -> UnfinishedRedaction | None:
    return documents.read_optional_document(_get_redaction_path(home), UnfinishedRedaction, _REDACTION_VERSION)


def list_redaction_notices(home: Home) -> list[Message]:
    """Return the request to redact again, if a redaction of the last week has not ended."""
    record = read_unfinished_redaction(home)
    return [Message("redact.unfinished")] if record and get_time_ms() - record.started < _NOTICE_LIFETIME_MS else []


def _get_redaction_path(home: Home) -> Path:
    return home.state / "unfinished-redaction.json"
