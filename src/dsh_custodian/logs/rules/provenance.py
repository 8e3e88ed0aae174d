"""Evidence in a format-4 log of which host wrote it. What a later host wrote is never repaired."""

from collections.abc import Collection

from dsh_custodian.logs.events import CATALOG, DESCRIPTOR, HOST_NAMESPACES, MEMBER, TASK, Json
from dsh_custodian.messages import Message

_MAX_NAME_LENGTH = 80
_HEADER_KEYS = frozenset(
    {
        "type",
        "version",
        "id",
        "createdAt",
        "isSeeded",
        "delegationDepth",
        "cwd",
        "parentSession",
        "origin",
        "agentPreset",
    }
)
_MAX_RECORD_VERSIONS = {
    CATALOG: 3,
    DESCRIPTOR: 3,
    MEMBER: 2,
    TASK: 2,
    "team/message/queued": 2,
    "team/message/delivered": 2,
}
# Supported hosts write these, but host 0.2.1 rejects them.
_LATER_ORIGINS = ("side", "rewind")
_LATER_TYPES = frozenset({"team/mode", "workspace-root/change", "action-cards/decision", "environment/change"})


class NewerLogError(Exception):
    """The log contains something that no supported host writes. Without `is_certain`, a plugin may have written it."""

    def __init__(self, cause: Message, *, is_certain: bool = True) -> None:
        super().__init__(cause)
        self.cause = cause
        self.is_certain = is_certain


class Provenance:
    """Takes the header and the rows of a format-4 log. Raises `NewerLogError` at one that we cannot interpret.

    `recorded_types` are the event types of the hosts that have run on the home. `is_host_running` says that they
    include those of a running host.
    """

    def __init__(self, recorded_types: Collection[str], *, is_host_running: bool) -> None:
        self.uses_later_features = False  # so an older supported host rejects the log, although it is valid
        self.unsupported_type: str | None = None  # a type that only a later, recorded host knows
        self._recorded_types = recorded_types
        self._is_host_running = is_host_running

    def check_header(self, header: Json) -> None:
        origin = header.get("origin", "subagent")
        unknown_names = sorted(header.keys() - _HEADER_KEYS - {"seedLength"})
        if type(origin) is str and origin not in ("", "subagent", *_LATER_ORIGINS):
            unknown_names.append(f"origin: {origin}")
        if unknown_names:
            cause = Message("doctor.newer-header", name=unknown_names[0][:_MAX_NAME_LENGTH])
            raise NewerLogError(cause, is_certain=False)
        is_fork_without_parent = header.get("isSeeded") is True and "parentSession" not in header
        self.uses_later_features = origin in _LATER_ORIGINS or is_fork_without_parent

    def check_supported_row(self, row: Json) -> None:
        event_type = row["type"]
        if event_type in _LATER_TYPES:
            self.uses_later_features = True
        elif event_type in _MAX_RECORD_VERSIONS and isinstance(row.get("data"), dict):
            version = row["data"].get("version")
            if type(version) is int and version > _MAX_RECORD_VERSIONS[event_type]:
                raise NewerLogError(Message("doctor.newer-record", type=event_type, version=version))
            self.uses_later_features |= event_type == CATALOG and version == 3

    def is_host_event(self, event_type: str) -> bool:
        """Return whether an unsupported type that is not marked ignorable is a later host's, or else a plugin's."""
        if event_type in self._recorded_types:
            self.uses_later_features = True
            self.unsupported_type = event_type[:_MAX_NAME_LENGTH]
            return True
        if not self._is_host_running and event_type.partition("/")[0] in HOST_NAMESPACES:
            raise NewerLogError(Message("doctor.unknown-type", type=event_type[:_MAX_NAME_LENGTH]), is_certain=False)
        return False
