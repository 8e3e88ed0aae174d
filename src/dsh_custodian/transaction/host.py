"""The calls that an operation makes to the host, which of them a change needs, and their results without a host.

`plugin/host/methods.ts` is the other end of each call.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, NoReturn, NotRequired, Protocol, TypedDict

from dsh_custodian.errors import CustodianError
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.layout import Home
from dsh_custodian.home.projections import ProjectionCache
from dsh_custodian.home.sidebar import Relocation, RelocationHost, SidebarHost, SidebarState, SidebarStores
from dsh_custodian.logs.events import Json
from dsh_custodian.logs.host_validator import LogValidator, ValidationReply
from dsh_custodian.logs.rewrite import Scan
from dsh_custodian.messages import Message
from dsh_custodian.processes.results import LeftoverRow
from dsh_custodian.state.journal import Change

# A group of host calls that one feature needs. `plugin/host/compat/capabilities.ts` lists the calls of each.
Capability = Literal[
    "session-storage",
    "resident-sessions",
    "stop-agents",
    "stop-all",
    "swap-log",
    "projection-cache",
    "browser-updates",
    "sidebar",
    "workspace-records",
    "search-index",
    "log-validation",
    "tools",
    "routes",
    "process-marks",
    "settings",
]

# The names of the missing host calls, for each capability that lacks at least one.
MissingCapabilities = dict[Capability, list[str]]


Residents = Mapping[str, bool]  # the sessions that a host has loaded, and whether each is in a turn


class MessageSource(TypedDict):
    kind: str
    senderSessionId: NotRequired[str]


class InboxMessage(TypedDict):
    """A message in the inbox of a resident session."""

    session: str
    id: str
    source: MessageSource
    text: str  # the first 200 characters


class BackgroundJob(TypedDict):
    id: str
    kind: str  # such as bash or workflow
    label: str


class SessionActivity(TypedDict):
    """What a resident session, or a child that another program runs, is doing."""

    id: str
    parent: str | None
    subagent: bool  # False for a conversation and for a side conversation
    running: bool  # in a turn
    goal: str | None  # the objective of a goal that would start another round
    jobs: list[BackgroundJob]  # that have not ended


class StopCaller(TypedDict):
    """A session that keeps running, while its children and the jobs in `job_ids` are stopped."""

    id: str
    job_ids: list[str]


class StopScope(TypedDict):
    session_ids: list[str]  # their children are stopped too, including those that start later
    caller: StopCaller | None


class HeldAttachments(TypedDict):
    """The attachments that one host holds in memory, in unsent drafts and queued messages."""

    digestsBySession: dict[str, list[str]]
    complete: bool  # False if the host's drafts could not be inspected


class CloseOptions(TypedDict):
    """What the host can do with a conversation that it has open."""

    title: str  # from memory, so newer than the cached one; empty if there is none
    can_close: bool
    can_archive: bool  # False also where archiving could remove a Git worktree


class Installation(TypedDict):
    """The plugin's own installation in the connected host."""

    bundle: str  # the directory that the plugin was loaded from
    profile: str
    host_started: float  # seconds since the epoch
    settings: Json | None
    python_setting_failure: NotRequired[dict[str, str]]  # by language: why the `python` setting was not usable


class ConfirmationAnswer(TypedDict):
    outcome: Literal["yes", "no", "closed", "reply", "nobody"]
    reply: NotRequired[str]


class StagedLog(NamedTuple):
    """A rewritten copy of the part of a log that `scan` covers."""

    session_id: str
    staged_path: Path
    scan: Scan
    swaps: list[tuple[bytes, bytes]]


class StalePlanError(Exception):
    """The session has changed in a way that affects the plan. Nothing was committed, so the caller plans again."""


class Host(SidebarHost, RelocationHost, LogValidator, Protocol):
    """The connected host. Sessions that are not resident in it are leased and rewritten directly."""

    is_running: bool

    def get_missing_capabilities(self) -> MissingCapabilities:
        """Return the capabilities that the host lacks at this moment, each with the names of the missing calls."""

    def get_installation(self) -> Installation:
        """Return where the plugin is installed and how it is configured."""

    def get_queued_messages(self, session_ids: Sequence[str]) -> list[InboxMessage]:
        """Return the inbox messages of those of `session_ids` that are resident, conversations included."""

    def get_held_attachments(self) -> list[HeldAttachments]:
        """Return the attachments held in memory, with one item for each running host that answered."""

    def get_team_member_limit(self) -> int | None:
        """Return the maximum number of teammates, or None if the host has no such limit."""

    def request_confirmation(self, call_id: str, cards: Mapping[str, object]) -> ConfirmationAnswer:
        """Ask the user on behalf of the tool call `call_id`. `cards` holds the question in each language."""

    def remove_from_search_index(self, session_ids: Sequence[str]) -> None:
        """Have every running host delete the rows of these sessions, which no longer exist, from its search index."""

    def get_close_options(self, conversation_id: str) -> CloseOptions:
        """Return whether the open conversation can be closed or archived, and its current title."""

    def close_conversation(self, conversation_id: str) -> None:
        """Unload an open conversation and release its lease. Nothing that is stored changes."""

    def archive_conversation(self, conversation_id: str) -> None:
        """Archive a conversation and stop its activity. The host drops its pin and its reminders."""

    def get_residents(self, conversation_id: str) -> Residents:
        """Return the sessions that the host has loaded, after flushing the logs of `conversation_id` and its agents."""

    def stop_agents(self, parent_ids: Mapping[str, str]) -> None:
        """Cancel and unload the agents that are the keys of `parent_ids`, without waking their parents."""

    def list_activities(self) -> list[SessionActivity]:
        """Return the turn, the goal and the background jobs of each resident session."""

    def stop_trees(self, scope: StopScope) -> None:
        """Cancel the turns, pause the goals, kill the jobs and clear the inboxes in `scope`, until all is idle."""

    def prepare_swap(self, session_id: str) -> None:
        """Make a resident session's log safe to swap."""

    def release_task(self, session_id: str, release: Json) -> None:
        """Release a task on the board of a resident session. May raise `StalePlanError`."""

    def swap_log(self, staged: StagedLog) -> None:
        """Swap the log of a resident session, on disk and in memory. May raise `StalePlanError`."""

    def drop_rosters(self, session_ids: Sequence[str]) -> None:
        """Invalidate the cached children of these sessions."""

    def drop_projections(self, session_id: str) -> None:
        """Invalidate every cached projection of a session but its title, since its log is replaced as a whole."""

    def replace_stored_strings(self, unit: str, table: str, key: str, replacements: Mapping[str, str]) -> None:
        """Have every running host that holds this record of its storage in memory replace whole strings in it."""

    def publish_change(self, index: SessionIndex, change: Change) -> None:
        """Update the caches and the browsers of every running host after `change`."""

    def list_leftover_processes(self, session_ids: Sequence[str]) -> list[LeftoverRow]:
        """Return the running processes that these sessions started."""


class OfflineHost:
    """The `Host` of a command that works on the files alone."""

    is_running = False

    def __init__(self, home: Home) -> None:
        self._cache = ProjectionCache(home)

    def get_missing_capabilities(self) -> MissingCapabilities:
        return {}

    def get_installation(self) -> Installation:
        _raise_no_host()

    def get_queued_messages(self, session_ids: Sequence[str]) -> list[InboxMessage]:
        return []

    def get_held_attachments(self) -> list[HeldAttachments]:
        return []

    def get_team_member_limit(self) -> int | None:
        return None

    def request_confirmation(self, call_id: str, cards: Mapping[str, object]) -> ConfirmationAnswer:
        return {"outcome": "nobody"}

    def remove_from_search_index(self, session_ids: Sequence[str]) -> None:
        """No host can be asked."""

    def get_close_options(self, conversation_id: str) -> CloseOptions:
        _raise_no_host()

    def close_conversation(self, conversation_id: str) -> None:
        _raise_no_host()

    def archive_conversation(self, conversation_id: str) -> None:
        _raise_no_host()

    def remove_from_sidebar(self, conversation_id: str, reminder_ids: Sequence[str]) -> SidebarStores:
        return SidebarStores(workspaces=False, reminders=False)

    def add_to_sidebar(self, conversation_id: str, cwd: str | None, state: SidebarState) -> SidebarStores:
        return SidebarStores(workspaces=False, reminders=False)

    def show_conversation(self, conversation_id: str) -> None:
        """There is no browser to update."""

    def set_workspaces(self, workspace_ids: Mapping[str, str | None]) -> bool:
        return False

    def forget_sidebar_state(self, session_ids: Sequence[str]) -> bool:
        return False

    def get_validator_id(self) -> str:
        _raise_no_host()

    def create_workspace(self, directory: str) -> bool:
        return False

    def apply_relocation(self, relocation: Relocation) -> SidebarStores:
        return SidebarStores(workspaces=False, reminders=False)

    def get_event_types(self) -> list[str]:
        return []

    def begin_validation(self, children: Sequence[Json], *, keep_upgraded: bool) -> ValidationReply:
        _raise_no_host()

    def feed_validation(self, chunk: bytes) -> ValidationReply:
        _raise_no_host()

    def finish_validation(self) -> ValidationReply:
        _raise_no_host()

    def read_upgraded_log(self) -> bytes:
        _raise_no_host()

    def abort_validation(self) -> None:
        """No validation can be in progress."""

    def get_residents(self, conversation_id: str) -> Residents:
        return {}

    def stop_agents(self, parent_ids: Mapping[str, str]) -> None:
        """Nothing runs."""

    def list_activities(self) -> list[SessionActivity]:
        return []

    def stop_trees(self, scope: StopScope) -> None:
        """Nothing runs."""

    def prepare_swap(self, session_id: str) -> None:
        """Nothing is resident."""

    def release_task(self, session_id: str, release: Json) -> None:
        """Nothing is resident."""

    def swap_log(self, staged: StagedLog) -> None:
        """Nothing is resident."""

    def drop_rosters(self, session_ids: Sequence[str]) -> None:
        for session_id in session_ids:
            self._cache.drop_roster(session_id)

    def drop_projections(self, session_id: str) -> None:
        self._cache.drop_projections(session_id)

    def replace_stored_strings(self, unit: str, table: str, key: str, replacements: Mapping[str, str]) -> None:
        """No host has the record in memory."""

    def publish_change(self, index: SessionIndex, change: Change) -> None:
        # Again, for a change that is being recovered: a host may have cached the old rows since.
        self.drop_rosters([*change.logs, *change.stale_ids])

    def list_leftover_processes(self, session_ids: Sequence[str]) -> list[LeftoverRow]:
        return []


def _raise_no_host() -> NoReturn:
    raise CustodianError("no-host", "transaction.no-host")


def get_required_capabilities(change: Change, agents_to_stop: Iterable[str], residents: Residents) -> set[Capability]:
    """Return the capabilities that committing and finishing `change` use in a running host."""
    is_purge = bool(change.sweep and change.sweep.session_ids)
    required: set[Capability] = {"session-storage"}
    if any(agent_id in residents for agent_id in agents_to_stop):
        required.add("stop-agents")
    if any(rewrite.session_id in residents for rewrite in change.rewrites):
        required.add("swap-log")
    if change.logs or change.stale_ids or change.removed_ids or change.restored_ids or change.relocation:
        required.add("projection-cache")
    if change.sidebar or is_purge:
        required.add("sidebar")
    if change.relocation or "workspaces" in (change.sidebar or {}):
        required.add("workspace-records")
    if is_purge:
        required.add("search-index")
    return required


def require_capabilities(host: Host, required: Collection[Capability]) -> None:
    """Raise `unsupported-host`, naming the missing calls, unless `host` has all of `required`."""
    missing = host.get_missing_capabilities()
    calls = [call for capability in missing if capability in required for call in missing[capability]]
    if calls:
        raise CustodianError("unsupported-host", "hosts.unsupported-host", calls=list(dict.fromkeys(calls)))


def describe_missing_capabilities(missing: MissingCapabilities) -> list[Message]:
    """Return one sentence for each unavailable feature, for `status` and the page."""
    return [
        Message("hosts.unavailable", feature=Message(f"hosts.capability-{capability}"), calls=calls)
        for capability, calls in missing.items()
    ]
