"""What one log records about its session's own children: catalog rows, team members, tasks and tombstones."""

import re
from collections.abc import Collection
from functools import cached_property
from itertools import count
from typing import NamedTuple

import msgspec

from dsh_custodian.errors import CustodianError
from dsh_custodian.logs import events
from dsh_custodian.logs.errors import CorruptLogError
from dsh_custodian.logs.events import CATALOG, END_SEED, LEGACY_RETIRED, MEMBER, RETIRED, TASK, TEAM_MODE, Json
from dsh_custodian.logs.reader import LOG_START, LenientReader, LogPosition

ROSTER_TYPES = frozenset({CATALOG, MEMBER, TASK, TEAM_MODE, END_SEED, RETIRED, LEGACY_RETIRED})
_MAX_DATA_VERSIONS = {CATALOG: 3, MEMBER: 2, TASK: 2}
_AUTOMATIC_NAME = re.compile(r"agent-[1-9][0-9]*")


class Record(NamedTuple):
    """An event whose type is one of `ROSTER_TYPES`, with its stored line."""

    event: Json
    line: bytes
    line_index: int = 0
    position: LogPosition = LOG_START  # from which the line can be found again


class RosterRow(msgspec.Struct):
    """One child. A teammate has up to three records, which are always retired and restored together."""

    id: str
    label: str = ""
    mode: str = "unknown"
    name: str | None = None  # unique among siblings. Before host 0.2.2 only a teammate has one
    is_teammate: bool = False
    phase: str | None = None  # from the `team/member` records, which only host 0.2.1 writes
    records: list[Record] = []


class Roster:
    def __init__(self, session_id: str, records: list[Record], *, skip_invalid: bool = False) -> None:
        """Build the roster. An invalid record raises `CorruptLogError`, unless `skip_invalid` is set."""
        self.session_id = session_id
        self.rows: dict[str, RosterRow] = {}
        self.inherited_rows: dict[str, RosterRow] = {}  # a fork's copies of its source's rows, which it must not change
        self.tombstones: dict[str, list[Record]] = {}  # by child id
        self.tasks: dict[str, Json] = {}  # the latest revision of each
        self.own_records: list[Record] = []
        self._team_mode: bool | None = None  # None until a record sets it
        self._ids_started_in_team_mode: set[str] = set()

        seed_ends = [index for index, record in enumerate(records) if events.ends_inherited_history(record.event)]
        first_own_index = seed_ends[-1] if seed_ends else 0
        for index, record in enumerate(records):
            try:
                self._add_record(record, is_own=index >= first_own_index)
            except (CorruptLogError, CustodianError):
                if not skip_invalid:
                    raise
            except (KeyError, TypeError, AttributeError):
                if not skip_invalid:
                    event = record.event
                    raise CorruptLogError("corruption.bad-record", seq=event.get("seq"), type=event["type"]) from None
        if self._team_mode:
            self._mark_teammates()

    def get_owned_tasks(self, agent_id: str) -> list[Json]:
        """Return the tasks that `agent_id` owns, in any status."""
        return self._tasks_by_owner.get(agent_id, [])

    def get_tasks_in_progress(self, agent_id: str) -> list[Json]:
        return [task for task in self.get_owned_tasks(agent_id) if task.get("status") == "in_progress"]

    def make_release(self, task: Json) -> Json:
        """Return the data of the `team/task` event that gives `task` back to the team."""
        # An `ownerName` without an `ownerId` would make the host reject the whole task board.
        released = {key: value for key, value in task.items() if key not in ("ownerId", "ownerName")}
        released |= {"revision": task["revision"] + 1, "status": "pending"}
        return {"version": 2, "teamId": self.session_id, "task": released}

    @cached_property
    def _tasks_by_owner(self) -> dict[str, list[Json]]:
        tasks: dict[str, list[Json]] = {}
        for task in self.tasks.values():
            tasks.setdefault(events.get_string(task, "ownerId"), []).append(task)
        return tasks

    def _mark_teammates(self) -> None:
        """Mark the teammates of a root in Team mode, for which hosts from 0.2.2 keep no membership record.

        Every named child counts, except one that was started without a name while Team mode was off.
        """
        for row in self.rows.values():
            if row.name and (row.id in self._ids_started_in_team_mode or not is_automatic_name(row.name)):
                row.is_teammate = True

    def _add_record(self, record: Record, *, is_own: bool) -> None:
        event_type, data = record.event["type"], record.event["data"]
        version = events.get_integer(data, "version")
        if version > _MAX_DATA_VERSIONS.get(event_type, version):
            raise CustodianError(
                "new-format", "hosts.new-format", session=self.session_id, type=event_type, version=version
            )
        if event_type in (MEMBER, TASK):
            is_own = data["teamId"] == self.session_id
        if event_type in (CATALOG, MEMBER):
            self._add_child_record(record, self.rows if is_own else self.inherited_rows)
        if not is_own:
            return
        _get_field(record.event, "time", int)
        self.own_records.append(record)
        if event_type == TASK:
            task = data["task"]
            _get_field(task, "subject", str)
            _get_field(task, "revision", int)
            self.tasks[_get_field(task, "id", str)] = task
            if self._team_mode is None:
                self._team_mode = True  # as in the host, for a task board that is older than the mode
        elif event_type == TEAM_MODE:
            self._team_mode = _get_field(data, "enabled", bool)
        elif event_type in (RETIRED, LEGACY_RETIRED):
            child_id = data.get("childId") or data.get("subagentId") or data.get("memberId") or ""
            self.tombstones.setdefault(str(child_id), []).append(record)

    def _add_child_record(self, record: Record, rows: dict[str, RosterRow]) -> None:
        child_id, data = get_child_id(record.event), record.event["data"]
        row = rows.get(child_id) or RosterRow(child_id)
        if record.event["type"] == MEMBER:
            member = data["member"]
            row.name = _get_field(member, "name", str)
            row.phase = _get_field(member, "phase", str)
            row.is_teammate = True
            row.label = row.label or events.get_string(member, "description")
        else:
            if rows is self.rows and any(earlier.event["type"] == CATALOG for earlier in row.records):
                raise CorruptLogError("corruption.listed-twice", child=child_id)
            row.mode = _get_field(data, "mode", str)
            row.label = events.get_string(data, "label") or row.label
            row.name = events.get_string(data, "name") or row.name
            if self._team_mode:
                self._ids_started_in_team_mode.add(child_id)
        row.records.append(record)
        rows[child_id] = row


def read_records(reader: LenientReader) -> list[Record]:
    """Return the roster records of a log of any format. They lack positions, so they cannot be edited."""
    lines = (line for _, line in reader.select_lines(ROSTER_TYPES))
    return [Record(event, line) for line in lines if (event := events.parse_leniently(line))]


def get_child_id(event: Json) -> str:
    """Return the id of the child that a catalog or member event describes."""
    data = event["data"]
    return _get_field(data, "childId", str) if event["type"] == CATALOG else _get_field(data["member"], "id", str)


def is_automatic_name(name: str) -> bool:
    """Return whether `name` has the form that the host gives to a child that was started without one."""
    return _AUTOMATIC_NAME.fullmatch(name) is not None


def find_free_automatic_name(taken_names: Collection[str | None]) -> str:
    """Return the name that the host would give to the next unnamed child."""
    return next(name for number in count(1) if (name := f"agent-{number}") not in taken_names)


def join_agent_path(parent_path: str | None, name: str | None) -> str | None:
    """Return a path such as `outer/inner`. The root's path is empty, and an agent below an unnamed one has none."""
    if parent_path is None or name is None:
        return None
    return f"{parent_path}/{name}" if parent_path else name


def make_tombstone(record: Record, *, files_kept: bool) -> bytes:
    """Return the line that replaces a removed agent's record. The host ignores it, and it keeps the `seq`."""
    event = record.event
    data = {"originalType": event["type"], "childId": get_child_id(event), "filesKept": files_kept}
    envelope = {"type": RETIRED, "seq": event["seq"], "time": event["time"], "ignorable": True}
    return events.encode_event(envelope | {"data": data})


def _get_field[Value](record: Json, field_name: str, expected_type: type[Value]) -> Value:
    value = record[field_name]
    if not isinstance(value, expected_type):
        raise TypeError(f"{field_name}: expected {expected_type.__name__}, got {type(value).__name__}")
    return value


def derive_catalog_data(fact: Json) -> Json:
    """Return the data of the catalog record that the host derives from a child's header and descriptor."""
    data = {"childId": fact["childId"], "childCreatedAt": fact["childCreatedAt"]}
    descriptor = fact["descriptor"]
    if not descriptor:
        return data | {"version": 1, "mode": "unknown"}
    label = {"label": descriptor["label"]} if "label" in descriptor else {}
    return data | {"version": 0, "mode": descriptor["mode"]} | label
