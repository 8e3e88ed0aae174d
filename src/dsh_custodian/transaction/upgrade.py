"""Giving a session a log in the current format, which the running host produces. The old log stays as it is."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Self

from dsh_custodian.errors import CustodianError
from dsh_custodian.fs import files
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.logs.errors import attribute_corruption
from dsh_custodian.logs.events import CURRENT_FORMAT, Json
from dsh_custodian.logs.host_validator import UPGRADE_LIMIT, HostResult, HostValidator
from dsh_custodian.logs.reader import LineSplitter
from dsh_custodian.logs.rewrite import encode_log
from dsh_custodian.messages import Message
from dsh_custodian.state.journal import Change, Replacement
from dsh_custodian.state.paths import make_unique_name
from dsh_custodian.transaction.commit import Plan, compute_digest
from dsh_custodian.transaction.host import Host, Residents

UPGRADE_WARNING = Message("hosts.upgrade-hides")
_MAX_BUFFERED_BYTES = 1 << 20  # a longer new log is buffered in a temporary file


class LogUpgrader:
    """Plans the upgrade of one session. The planner runs again under the lease, so the new log is buffered."""

    def __init__(self, host: Host, session_id: str) -> None:
        from tempfile import SpooledTemporaryFile  # slow to import, and most changes need no upgrade

        self._validator = HostValidator(host)
        self._session_id = session_id
        self._buffer = SpooledTemporaryFile(_MAX_BUFFERED_BYTES)  # noqa: SIM115
        self._buffered_inputs: object = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._buffer.close()

    def plan_upgrade(self, index: SessionIndex, residents: Residents) -> tuple[Plan | None, bool]:
        """Return the plan, and whether there is anything to upgrade."""
        session_id = self._session_id
        version, old_path = index.require_log(session_id)
        if version == CURRENT_FORMAT:
            return None, False
        self._fill_buffer(old_path, index.read_child_facts(session_id))
        suffix = ".zstd" if old_path.endswith(".zstd") else ""
        new_path = Path(old_path).with_name(f"session.v{CURRENT_FORMAT}.jsonl{suffix}")
        change = Change(
            make_unique_name(index.home),
            index.get_conversation_id(session_id),
            exclusive_sessions=[(session_id, Path(index.directories[session_id]))],
            replacements=[Replacement(session_id, new_path, None, *compute_digest(self._read_buffer()))],
        )
        return Plan(change, replacement_contents=[self._read_buffer]), True

    def _fill_buffer(self, old_path: str, child_facts: list[Json]) -> None:
        inputs = (old_path, files.read_fingerprint(old_path), child_facts)
        if inputs == self._buffered_inputs:
            return
        self._buffer.seek(0)
        self._buffer.truncate()
        with (
            attribute_corruption(self._session_id),
            self._validator.upgrade_log(old_path, child_facts) as (result, text),
        ):
            _require_accepted(self._session_id, result)
            self._buffer.writelines(encode_log(old_path, chain.from_iterable(LineSplitter().split(text))))
        self._buffered_inputs = inputs

    def _read_buffer(self) -> Iterator[bytes]:
        self._buffer.seek(0)
        while chunk := self._buffer.read(_MAX_BUFFERED_BYTES):
            yield chunk


def _require_accepted(session_id: str, result: HostResult) -> None:
    if result.state == "refused":
        raise CustodianError("damaged-log", "formats.damaged-log", session=session_id, cause=result.error)
    if result.state == "too-large":
        raise CustodianError("too-large", "formats.too-large", limit=UPGRADE_LIMIT)
    if result.state == "unavailable":
        raise CustodianError("unsupported-host", "formats.unsupported-host", cause=result.error)
