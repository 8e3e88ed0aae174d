"""A conversation and its agents, each with the directory that holds it now: among the sessions or in the trash."""

from contextlib import suppress
from typing import NamedTuple

from dsh_custodian.errors import CustodianError
from dsh_custodian.home.index import SessionIndex, walk_descendants
from dsh_custodian.logs.header import Header, find_newest_log, try_read_directory_header
from dsh_custodian.logs.reader import LenientReader
from dsh_custodian.logs.roster import Roster, join_agent_path, read_records
from dsh_custodian.logs.summary import read_descriptor
from dsh_custodian.planning.agent_tree import get_agent_path
from dsh_custodian.planning.names import make_agent_ref
from dsh_custodian.planning.resolver import AgentMatcher, require_at_most_one
from dsh_custodian.state import trash
from dsh_custodian.state.trash import AgentRef, TrashEntry, make_unnamed_ref


class LocatedSession(NamedTuple):
    id: str
    parent_id: str | None
    directory: str | None  # an external agent has none, and any other may have lost it
    header: Header | None
    entry: TrashEntry | None  # that holds it, if it is in the trash

    def find_log(self) -> str | None:
        with suppress(OSError):
            return find_newest_log(self.directory) if self.directory else None
        return None


class SessionLocator:
    """Reads logs leniently, so it describes corrupt and old sessions too. No change is planned from it."""

    def __init__(self, index: SessionIndex, session_id: str, *, include_trash: bool) -> None:
        """Locate the conversation that `session_id` belongs to."""
        self.sessions: dict[str, LocatedSession] = {}
        self._index = index
        self._refs: dict[str, AgentRef] = {}
        self._rosters: dict[str, Roster] = {}
        conversation_id = index.get_conversation_id(session_id)
        if include_trash and session_id not in index.directories:
            for entry in trash.find_entries(index.home, [session_id]):
                if entry.conversation_id and session_id in entry.list_session_directories(index.home):
                    conversation_id = index.get_conversation_id(entry.conversation_id)
                    break
        for id in index.get_subtree_ids(conversation_id) if conversation_id in index.directories else ():
            self.sessions[id] = LocatedSession(
                id, index.get_parent_id(id), index.directories[id], index.get_header(id), None
            )
        for entry in trash.find_entries(index.home, [conversation_id, *self.sessions]) if include_trash else ():
            self._add_entry(entry)

    def list_descendants(self, session_id: str) -> list[LocatedSession]:
        child_ids: dict[str | None, list[str]] = {}
        for session in self.sessions.values():
            child_ids.setdefault(session.parent_id, []).append(session.id)
        return [
            self.sessions[id] for id in walk_descendants(session_id, lambda parent_id: child_ids.get(parent_id, ()))
        ]

    def get_ref(self, session: LocatedSession) -> AgentRef:
        """Return the name and label from the parent's log, else the label from the agent's own descriptor."""
        if session.id not in self._refs and session.parent_id:
            self.get_roster(session.parent_id)
        if session.id not in self._refs:
            log = session.find_log() if session.parent_id else None
            label = (read_descriptor(log) or {}).get("label", "") if log else ""
            self._refs[session.id] = make_unnamed_ref(session.id) | {"label": str(label)}
        return self._refs[session.id]

    def list_descendant_refs(self, session_id: str) -> list[AgentRef]:
        self.get_roster(session_id)
        for session in self.list_descendants(session_id):
            self.get_ref(session)  # which can find children that have no directory
        return [self.get_ref(session) for session in self.list_descendants(session_id)]

    def find_agent(self, session_id: str, query: str) -> LocatedSession | None:
        """Return the descendant that `query` names. Of several in the trash, it is the one removed last."""
        refs = self.list_descendant_refs(session_id)
        paths = {session_id: get_agent_path(self._index, session_id)}
        for ref in refs:
            paths[ref["id"]] = join_agent_path(paths.get(self.sessions[ref["id"]].parent_id or ""), ref["name"])
        matches = [self.sessions[id] for id in AgentMatcher(refs, paths).match(query)]
        removal_times = {match.id: match.entry.created if match.entry else float("inf") for match in matches}
        newest_ids = [id for id, time in removal_times.items() if time == max(removal_times.values())]
        return self.sessions.get(require_at_most_one(query, newest_ids) or "")

    def get_team_root(self, session: LocatedSession) -> LocatedSession:
        """Return the session that holds the task board: a side conversation, else the conversation."""
        for _ in self.sessions:  # bounded, since corrupt headers can form a cycle
            if session.parent_id not in self.sessions or (session.header and session.header.is_side):
                break
            session = self.sessions[session.parent_id]
        return session

    def get_roster(self, session_id: str) -> Roster:
        """Return the roster of a session, and add the children that it lists."""
        if session_id not in self._rosters:
            parent = self.sessions.get(session_id)
            self._rosters[session_id] = roster = self._read_roster(parent) if parent else Roster(session_id, [])
            for child_id, row in roster.rows.items():
                self._refs[child_id] = make_agent_ref(row)
                child = self.sessions.get(child_id) or LocatedSession(
                    child_id, None, None, None, parent and parent.entry
                )
                self.sessions[child_id] = child if child.header else child._replace(parent_id=session_id)
        return self._rosters[session_id]

    def _read_roster(self, session: LocatedSession) -> Roster:
        if session.entry is None and session.directory:
            with suppress(CustodianError, OSError):
                return self._index.get_roster(session.id)  # which a worker has cached
        log = session.find_log()
        return Roster(session.id, read_records(LenientReader(log)) if log else [], skip_invalid=True)

    def _add_entry(self, entry: TrashEntry) -> None:
        for session_id, directory in entry.list_session_directories(self._index.home).items():
            header = try_read_directory_header(str(directory))
            session = LocatedSession(session_id, header.parent_id if header else None, str(directory), header, entry)
            self.sessions.setdefault(session_id, session)
        for agent in entry.agents:
            self.sessions.setdefault(agent.id, LocatedSession(agent.id, agent.parent_id, None, None, entry))
            if agent.name or agent.label:
                self._refs[agent.id] = agent.ref
