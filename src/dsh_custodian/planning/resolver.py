"""Resolving what a user or a model typed to one session, agent or trash entry. An ambiguous query is refused."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path

from dsh_custodian.errors import CustodianError
from dsh_custodian.fs import files
from dsh_custodian.home import roots
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.layout import Home, encode_session_id
from dsh_custodian.state import backups, trash
from dsh_custodian.state.trash import AgentRef, TrashEntry
from dsh_custodian.text import normalize_text

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_UNAMBIGUOUS_PREFIX_LENGTH = 8  # a prefix of an id that is this long is not also a title by chance
_MIN_AGENT_PREFIX_LENGTH = 4  # anything shorter is more likely a mistyped name than an id
_MAX_LISTED_IDS = 20


def normalize_id(session_id: str) -> str:
    """Return an id, or a query for one, in the form in which the two are compared."""
    return normalize_text(session_id).removeprefix("session-")


def is_generated_id(query: str) -> bool:
    """Return whether `query` is a complete id as the host generates them."""
    return _UUID.fullmatch(normalize_id(query)) is not None


class SessionResolver:
    """Resolves an id (with or without `session-`), a prefix of an id, or a title.

    A complete id always wins, also that of a deleted session: otherwise deleting `session-1` twice would take
    `session-10`. A prefix and a title have the same rank. The public methods differ only in their candidates.
    """

    def __init__(self, index: SessionIndex) -> None:
        self._index = index

    def resolve_present(self, query: str) -> str:
        """Return a session that has its directory. If the query names one in the trash, the error says so."""
        session_id = self.resolve(query)
        if session_id in self._index.directories:
            return session_id
        if entry := self.find_holding_entry(session_id):
            raise CustodianError(
                "unknown-session", "agents.unknown-session.in-trash", name=query.strip(), entry=entry.name
            )
        raise self._make_unknown_error(query)

    def resolve(self, query: str) -> str:
        """Return a present session, or else one that the trash refers to."""
        if query in self._index.directories:
            return query
        present_ids = self._index.directories
        matches = self._match(query, present_ids, self._get_titles_for_display)
        # No generated id is a prefix of another, so the trash, which may be large, need not be read for one.
        if not matches or not all(map(is_generated_id, matches)):
            is_complete_id = bool(_match_complete_id(query, present_ids))
            matches = matches if is_complete_id else _match_complete_id(query, self._trashed_ids) or matches
        matches = matches or self._match(query, self._trashed_ids, self._get_titles_for_display)
        return self._require_one(query, matches)

    def resolve_for_purge(self, query: str) -> str:
        """Return the only session that the query can mean, among all of which anything remains.

        Titles are read from the logs too, since a conversation with the same title may have no cache record.
        """
        if query in self._index.directories:
            return query
        return self._require_one(query, self._match(query, self._purgeable_ids, self._get_all_titles))

    def find_deleted_conversation(self, query: str) -> TrashEntry | None:
        """Return the newest trash entry of the conversation that the query names. It refuses what `resolve` refuses."""
        entries = self.deleted_conversations
        matches = self._match(query, entries, lambda session_id, _is_cheap: [entries[session_id].title])
        if matches:
            self.resolve(query)
        return entries[self._require_one(query, matches)] if matches else None

    def find_holding_entry(self, session_id: str) -> TrashEntry | None:
        """Return the newest trash entry that holds the directory of a session."""
        home = self._index.home
        entries = trash.find_entries(home, [session_id])
        return next((entry for entry in entries if session_id in entry.list_session_directories(home)), None)

    def require_deleted_conversation(self, session_id: str) -> None:
        """Refuse an absent session that is an agent, or a conversation that exists in another profile's root."""
        for root in self._other_roots:
            if any((project / encode_session_id(session_id)).exists() for project in files.list_directories(root)):
                raise CustodianError(
                    "unknown-session", "conversations.unknown-session.other-root", session=session_id, root=root
                )
        for entry in trash.find_entries(self._index.home, [session_id]):
            if any(agent["id"] == session_id for agent in entry.list_agents()):
                raise CustodianError(
                    "not-a-conversation",
                    "conversations.not-a-conversation.in-trash",
                    session=session_id,
                    entry=entry.name,
                )

    @cached_property
    def deleted_conversations(self) -> dict[str, TrashEntry]:
        """The newest entry of each conversation that is in the trash."""
        entries = reversed(trash.list_entries(self._index.home))
        return {
            entry.conversation_id: entry for entry in entries if entry.kind == "conversation" and entry.conversation_id
        }

    @cached_property
    def _other_roots(self) -> list[Path]:
        return roots.list_other_roots(self._index.home)

    @cached_property
    def _trashed_ids(self) -> set[str]:
        return set(trash.get_index(self._index.home).list_keys()) - {trash.UNREADABLE_KEY, *self._index.directories}

    @cached_property
    def _purgeable_ids(self) -> set[str]:
        orphan_parent_ids = self._index.children.keys()
        return {
            *self._index.directories,
            *self._trashed_ids,
            *orphan_parent_ids,
            *backups.list_session_ids(self._index.home),
        }

    def _match(
        self, query: str, session_ids: Collection[str], get_titles: Callable[[str, bool], Iterable[str]]
    ) -> list[str]:
        """Return the candidates that `query` can mean. `get_titles` is told if the query also matches an id."""
        prefix, title = normalize_id(query), normalize_text(query)
        if not prefix:
            return []
        if query in session_ids:
            return [query]
        by_prefix = [session_id for session_id in session_ids if normalize_id(session_id).startswith(prefix)]
        if complete_ids := _match_complete_id(query, by_prefix):
            return complete_ids
        by_title = []
        if not by_prefix or len(prefix) < _UNAMBIGUOUS_PREFIX_LENGTH:
            conversation_ids = filter(self._is_conversation, session_ids)
            by_title = [id for id in conversation_ids if title in map(normalize_text, get_titles(id, bool(by_prefix)))]
        # A list of conversations shortens their ids without regard to the agents that it does not show.
        return sorted({*filter(self._is_conversation, by_prefix), *by_title}) or sorted(by_prefix)

    def _is_conversation(self, session_id: str) -> bool:
        if session_id in self._index.directories:
            return self._index.get_parent_id(session_id) is None
        return session_id in self.deleted_conversations

    def _get_titles_for_display(self, session_id: str, matches_id: bool) -> list[str]:
        """Return the displayed title. A prefix is the usual query, and must not cost a read of every log."""
        if session_id not in self._index.directories:
            return [entry.title] if (entry := self.deleted_conversations.get(session_id)) else []
        return [self._index.projections.read_title(session_id) if matches_id else self._index.get_title(session_id)]

    def _get_all_titles(self, session_id: str, _matches_id: bool) -> list[str]:
        return [*self._get_titles_for_display(session_id, True), self._index.get_summary(session_id).title]

    def _require_one(self, query: str, matches: list[str]) -> str:
        if len(matches) == 1:
            return matches[0]
        if not matches:
            self._index.require_all_readable()
            raise self._make_unknown_error(query)
        query = query.strip()
        by_prefix = [session_id for session_id in matches if normalize_id(session_id).startswith(normalize_id(query))]
        by_title = [session_id for session_id in matches if session_id not in by_prefix]
        if by_title and by_prefix:
            raise CustodianError(
                "ambiguous-session", "home.ambiguous-session.both", query=query, titled=by_title, others=by_prefix
            )
        message_key = "home.ambiguous-session.title" if by_title else "home.ambiguous-session"
        raise CustodianError("ambiguous-session", message_key, query=query, n=len(matches), matches=matches)

    def _make_unknown_error(self, query: str) -> CustodianError:
        prefix = normalize_id(query)
        ids_by_prefix = {normalize_id(session_id)[: len(prefix)]: session_id for session_id in self._index.directories}
        similar_ids = [ids_by_prefix[similar] for similar in get_close_matches(prefix, ids_by_prefix, 3, 0.8)]
        if prefix and similar_ids:
            return CustodianError("unknown-session", "home.unknown-session.near", query=query.strip(), near=similar_ids)
        return CustodianError("unknown-session", "home.unknown-session", query=query.strip())


def _match_complete_id(query: str, session_ids: Iterable[str]) -> list[str]:
    normalized_query = normalize_id(query)
    return sorted(session_id for session_id in session_ids if normalize_id(session_id) == normalized_query)


class AgentMatcher:
    """Matches an agent by its name, its path, its label, its id, or a prefix of its id."""

    def __init__(self, agents: Iterable[AgentRef], paths: Mapping[str, str | None] | None = None) -> None:
        """`paths` holds the path by which the host addresses each agent, such as `outer/inner`."""
        self._agents = {agent["id"]: agent for agent in agents}
        self._paths = paths or {}

    def match(self, query: str) -> list[str]:
        """Return the id of every agent that `query` can mean."""
        if (query := query.strip()) in self._agents:
            return [query]
        normalized_query = normalize_text(query)
        if agent_ids := self._ids_by_text.get(normalized_query):
            if any(self._paths.get(id) == normalized_query for id in agent_ids):
                # Names are unique only among siblings. As in the host, `agent-1` is then not `outer/agent-1`.
                agent_ids = [
                    id
                    for id in agent_ids
                    if self._paths.get(id) == normalized_query or self._agents[id]["name"] != normalized_query
                ]
            exact_ids = [id for id in agent_ids if query in (self._agents[id]["name"], self._agents[id]["label"])]
            return exact_ids or agent_ids
        if len(normalized_query) < _MIN_AGENT_PREFIX_LENGTH:
            return []
        return [agent_id for agent_id in self._agents if agent_id.casefold().startswith(normalized_query)]

    def match_one(self, query: str) -> str | None:
        """Return the id of the only agent that `query` can mean, or None if there is none."""
        return require_at_most_one(query, self.match(query))

    def suggest(self, query: str) -> list[str]:
        """Return up to three names or labels that resemble `query`."""
        texts = (text for agent in self._agents.values() for text in (agent["label"], agent["name"]) if text)
        originals = {normalize_text(text): text for text in texts}
        normalized_query = normalize_text(query)[:200]
        containing = [text for text in originals if normalized_query and normalized_query in text]
        return [originals[text] for text in get_close_matches(normalized_query, originals, 3) or containing[:3]]

    @cached_property
    def _ids_by_text(self) -> dict[str, list[str]]:
        agent_ids: dict[str, list[str]] = {}
        for agent_id, agent in self._agents.items():
            texts = (agent["name"], self._paths.get(agent_id), agent["label"], agent_id)
            for text in {normalize_text(text) for text in texts if text} - {""}:
                agent_ids.setdefault(text, []).append(agent_id)
        return agent_ids


def require_at_most_one(query: str, agent_ids: list[str]) -> str | None:
    if len(agent_ids) > 1:
        raise CustodianError(
            "ambiguous-target",
            "agents.ambiguous-target",
            query=query,
            n=len(agent_ids),
            ids=agent_ids[:_MAX_LISTED_IDS],
        )
    return agent_ids[0] if agent_ids else None


def resolve_entries(home: Home, queries: Sequence[str]) -> list[TrashEntry]:
    """Return the entries with these names, paths or name prefixes, and those of these batches. Newest first."""
    names = [Path(query.strip()).name for query in queries]
    if len(names) == 1 and names[0].strip(". ") and names[0] != files.TRANSIT_DIRECTORY:
        directory = home.trash / names[0]  # a batch that forwards single entries must not list the trash for each
        if directory.is_dir() and not files.is_link_path(directory) and (entries := trash.read_entries(home, names)):
            return entries
    entries = trash.list_entries(home)
    entries_by_name: dict[str, list[TrashEntry]] = {}
    for entry in entries:
        for name in filter(None, (entry.name, entry.batch)):
            entries_by_name.setdefault(normalize_text(name), []).append(entry)
    matches = (entries_by_name.get(normalize_text(name)) or [_resolve_entry_prefix(entries, name)] for name in names)
    selected_names = {entry.name for match in matches for entry in match}
    return [entry for entry in entries if entry.name in selected_names]


def _resolve_entry_prefix(entries: list[TrashEntry], prefix: str) -> TrashEntry:
    matches = [entry for entry in entries if prefix and normalize_text(entry.name).startswith(normalize_text(prefix))]
    if not matches:
        raise CustodianError("not-in-trash", "agents.not-in-trash", query=prefix)
    if len(matches) > 1:
        raise CustodianError(
            "ambiguous-entry", "agents.ambiguous-entry", query=prefix, names=[entry.name for entry in matches]
        )
    return matches[0]
