"""The `Host` of a worker: it calls the plugin, and notifies the other hosts on the same home."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import batched
from typing import Any, cast

import msgspec

from dsh_custodian.errors import CustodianError
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.layout import Home
from dsh_custodian.home.projections import ProjectionCache
from dsh_custodian.home.sidebar import Relocation, SidebarState, SidebarStores
from dsh_custodian.logs import events
from dsh_custodian.logs.events import CATALOG, MEMBER, TASK, Json, get_string
from dsh_custodian.logs.host_validator import ValidationReply
from dsh_custodian.logs.roster import get_child_id
from dsh_custodian.processes.listing import list_session_leftovers
from dsh_custodian.processes.results import LeftoverRow
from dsh_custodian.state.journal import Change
from dsh_custodian.transaction.host import (
    CloseOptions,
    ConfirmationAnswer,
    HeldAttachments,
    InboxMessage,
    Installation,
    MissingCapabilities,
    Residents,
    SessionActivity,
    StagedLog,
    StalePlanError,
    StopScope,
)
from dsh_custodian.worker.client import call_worker, list_other_workers
from dsh_custodian.worker.rpc import Channel

_CACHE_RECORDS_PER_CALL = 50


class LiveHost:
    is_running = True

    def __init__(self, home: Home, channel: Channel, host_version: str | None) -> None:
        self._home = home
        self._validator_id = host_version or os.urandom(16).hex()
        self._call = channel.call
        self._cache = ProjectionCache(home)

    def get_missing_capabilities(self) -> MissingCapabilities:
        return cast(MissingCapabilities, self._call("getMissingCapabilities"))

    def get_installation(self) -> Installation:
        return cast(Installation, self._call("getInstallation"))

    def get_queued_messages(self, session_ids: Sequence[str]) -> list[InboxMessage]:
        return cast(list[InboxMessage], self._call("getQueuedMessages", sessionIds=session_ids))

    def get_held_attachments(self) -> list[HeldAttachments]:
        return self._call_every_host("getHeldAttachments")

    def get_team_member_limit(self) -> int | None:
        return cast(int | None, self._call("getTeamMemberLimit"))

    def request_confirmation(self, call_id: str, cards: Mapping[str, object]) -> ConfirmationAnswer:
        return cast(ConfirmationAnswer, self._call("requestConfirmation", callId=call_id, cards=cards))

    def remove_from_search_index(self, session_ids: Sequence[str]) -> None:
        self._call_every_host("removeFromSearchIndex", sessionIds=session_ids)

    def get_close_options(self, conversation_id: str) -> CloseOptions:
        return cast(CloseOptions, self._call("getCloseOptions", conversationId=conversation_id))

    def close_conversation(self, conversation_id: str) -> None:
        self._call("closeConversation", conversationId=conversation_id)

    def archive_conversation(self, conversation_id: str) -> None:
        self._call("archiveConversation", conversationId=conversation_id)

    def remove_from_sidebar(self, conversation_id: str, reminder_ids: Sequence[str]) -> SidebarStores:
        replies = self._call_every_host("removeFromSidebar", conversationId=conversation_id, reminderIds=reminder_ids)
        return _merge_sidebar_replies(replies)

    def add_to_sidebar(self, conversation_id: str, cwd: str | None, state: SidebarState) -> SidebarStores:
        replies = self._call_every_host("addToSidebar", conversationId=conversation_id, cwd=cwd, state=state)
        return _merge_sidebar_replies(replies)

    def show_conversation(self, conversation_id: str) -> None:
        self._call_every_host("announceSession", sessionId=conversation_id)

    def set_workspaces(self, workspace_ids: Mapping[str, str | None]) -> bool:
        return any(self._call_every_host("setWorkspaces", workspaceIds=workspace_ids))

    def forget_sidebar_state(self, session_ids: Sequence[str]) -> bool:
        return any(self._call_every_host("forgetSidebarState", sessionIds=session_ids))

    def get_validator_id(self) -> str:
        return self._validator_id

    def create_workspace(self, directory: str) -> bool:
        return any(self._call_every_host("createWorkspace", directory=directory))

    def apply_relocation(self, relocation: Relocation) -> SidebarStores:
        replies = self._call_every_host("applyRelocation", relocation=msgspec.to_builtins(relocation))
        return _merge_sidebar_replies(replies)

    def get_event_types(self) -> list[str]:
        return cast(list[str], self._call("getEventTypes"))

    def begin_validation(self, children: Sequence[Json], *, keep_upgraded: bool) -> ValidationReply:
        return cast(ValidationReply, self._call("beginValidation", children=children, keepUpgraded=keep_upgraded))

    def feed_validation(self, chunk: bytes) -> ValidationReply:
        # Latin-1 carries any bytes through JSON, even if the chunk ends within a UTF-8 sequence.
        return cast(ValidationReply, self._call("feedValidation", text=chunk.decode("latin-1")))

    def finish_validation(self) -> ValidationReply:
        return cast(ValidationReply, self._call("finishValidation"))

    def read_upgraded_log(self) -> bytes:
        return cast(str, self._call("readUpgradedLog")).encode("latin-1")

    def abort_validation(self) -> None:
        self._call("abortValidation")

    def get_residents(self, conversation_id: str) -> Residents:
        return cast(Residents, self._call("getResidents", conversationId=conversation_id))

    def stop_agents(self, parent_ids: Mapping[str, str]) -> None:
        self._call("stopAgents", parentIds=parent_ids)

    def list_activities(self) -> list[SessionActivity]:
        return cast(list[SessionActivity], self._call("listActivities"))

    def stop_trees(self, scope: StopScope) -> None:
        self._call("stopTrees", scope=scope)

    def prepare_swap(self, session_id: str) -> None:
        self._call("prepareSwap", sessionId=session_id)

    def release_task(self, session_id: str, release: Json) -> None:
        if not self._call("releaseTask", sessionId=session_id, release=release):
            raise StalePlanError

    def swap_log(self, staged: StagedLog) -> None:
        swaps = [[events.parse_event(old), events.parse_event(new)] for old, new in staged.swaps]
        # An event that was appended after the scan and names one of these agents could contradict the plan.
        identifiers = set()
        for event in (event for swap in swaps for event in swap if event["type"] in (CATALOG, MEMBER)):
            name = get_string(event, "data", "member", "name") or get_string(event, "data", "name")
            identifiers |= {get_child_id(event), name} - {""}
        is_swapped = self._call(
            "swapLog",
            sessionId=staged.session_id,
            logPath=staged.scan.path,
            stagedPath=str(staged.staged_path),
            stagedBytes=staged.scan.end.offset,
            stagedEvents=staged.scan.end.line_index - 1,
            swaps=swaps,
            conflictTypes=[CATALOG, MEMBER, TASK],
            conflictTexts=[json.dumps(identifier, ensure_ascii=False) for identifier in identifiers],
        )
        if not is_swapped:
            raise StalePlanError

    def drop_rosters(self, session_ids: Sequence[str]) -> None:
        if session_ids:
            self._update_every_cache(session_ids, [], [])

    def drop_projections(self, session_id: str) -> None:
        self._call_every_host("dropProjections", sessionId=session_id)
        self._cache.drop_projections(session_id)  # a host that has exited may have written rows that these never saw

    def replace_stored_strings(self, unit: str, table: str, key: str, replacements: Mapping[str, str]) -> None:
        self._call_every_host(
            "replaceStoredStrings", unit=unit, table=table, key=key, replacements=[*replacements.items()]
        )

    def publish_change(self, index: SessionIndex, change: Change) -> None:
        self._update_every_cache([*change.logs, *change.stale_ids], change.removed_ids, change.restored_ids)
        rewritten_ids = [rewrite.session_id for rewrite in change.rewrites if rewrite.session_id in index.directories]
        residents = self.get_residents(change.conversation_id) if rewritten_ids else {}
        for session_id in rewritten_ids:
            if session_id in residents:
                self._call("announceSession", sessionId=session_id)
                continue
            # The records are sent along, because the host would block its event loop while it read a long log.
            index.invalidate_roster(session_id)
            records = [record.event for record in index.get_roster(session_id).own_records]
            stored_roster = {"records": records, "seq": index.get_scan(session_id).next_seq - 1}
            self._call_every_host("announceSession", sessionId=session_id, storedRoster=stored_roster)

    def list_leftover_processes(self, session_ids: Sequence[str]) -> list[LeftoverRow]:
        try:
            return list_session_leftovers(self._home, session_ids)
        except Exception:
            return []  # the change has happened, and must be reported even if the process table cannot be read

    def update_cache(self, stale_ids: Sequence[str], removed_ids: Sequence[str], restored_ids: Sequence[str]) -> None:
        """Update the connected host's copy of the projection cache, which it reads from disk only at startup."""
        self._call("invalidateCache", staleIds=stale_ids, deletedIds=removed_ids)
        for session_id in stale_ids:  # another host may have written rows that this one never saw
            self._cache.drop_roster(session_id)
        for session_ids in batched(restored_ids, _CACHE_RECORDS_PER_CALL):
            documents = {session_id: self._cache.read_document(session_id) for session_id in session_ids}
            self._call("storeCacheRecords", records={id: one["record"] for id, one in documents.items() if one})

    def _update_every_cache(
        self, stale_ids: Sequence[str], removed_ids: Sequence[str], restored_ids: Sequence[str]
    ) -> None:
        self.update_cache(stale_ids, removed_ids, restored_ids)
        self._call_other_workers(
            "update-cache", stale_ids=stale_ids, removed_ids=removed_ids, restored_ids=restored_ids
        )

    def _call_every_host(self, method: str, /, **params: object) -> list[Any]:
        """Return the reply of the connected host, followed by those of the other hosts that answered."""
        return [self._call(method, **params), *self._call_other_workers("call", name=method, params=params)]

    def _call_other_workers(self, method: str, /, **params: object) -> list[Any]:
        replies = []
        for worker in list_other_workers(self._home):
            # An unreachable host shows outdated rows until it resumes the session, which must not stop the change.
            with suppress(CustodianError):
                replies.append(call_worker(self._home, worker, method, **params))
        return replies


def _merge_sidebar_replies(replies: Sequence[Json]) -> SidebarStores:
    return SidebarStores(
        workspaces=any(reply["workspaces"] for reply in replies),
        reminders=any(reply["reminders"] for reply in replies),
    )
