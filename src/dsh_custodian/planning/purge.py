"""Deleting permanently. Every purge takes this path, for one target or many, from the sessions or from the trash.

A target's own files are deleted in its transaction. What sessions share is deleted by one sweep in `Purger.finish`.
"""

import os
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec

from dsh_custodian.fs.trees import compute_freed_bytes, compute_size
from dsh_custodian.home import roots
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.messages import Message
from dsh_custodian.planning.effects import get_delete_key, get_entry_key
from dsh_custodian.planning.inventory import Inventory
from dsh_custodian.planning.names import describe_entry_with_origin
from dsh_custodian.planning.redundancy import RedundancyChecker
from dsh_custodian.platform import filesystem
from dsh_custodian.state import backups, journal, pending, trash
from dsh_custodian.state.journal import NO_CONVERSATION, Change
from dsh_custodian.state.paths import PathCodec, make_unique_name
from dsh_custodian.state.pending import SweepRequest
from dsh_custodian.state.trash import TrashEntry
from dsh_custodian.transaction.commit import Plan, make_preconditions
from dsh_custodian.transaction.consent import ConsentRequest, Effect, add_version
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.host import Residents
from dsh_custodian.transaction.leases import hold_writer_lock
from dsh_custodian.transaction.runner import PlannedBatchResult, run_planned_batch, run_transaction
from dsh_custodian.transaction.sweep import SweepResult, find_sweep_targets, run_pending_sweeps


class Purge(NamedTuple):
    """The deletions of one transaction."""

    names: Mapping[str, Message | None]  # of the sessions, as in `SessionContent`
    deletes: list[Path]
    guarded_paths: list[Path]  # that a host could still write to before an interrupted purge is recovered
    copy_paths: list[Path]  # those of `deletes` that are in the trash and the backups
    revised_entries: list[TrashEntry]
    sweep: SweepRequest
    kept_copies: Mapping[str, Message]  # forks and the like, by directory
    notes: list[Message]
    freed: int

    def add_to_plan(self, index: SessionIndex, plan: Plan) -> Plan:
        """Return `plan` followed by these deletions."""
        file_contents, manifest_moves = trash.plan_manifest_updates(index.home, self.revised_entries)
        change = msgspec.structs.replace(
            plan.change,
            preconditions=make_preconditions(self.guarded_paths),
            creates=list(file_contents),
            moves_after_commit=manifest_moves,
            deletes=self.deletes,
            sweep=self.sweep,
        )
        return plan._replace(change=change, file_contents=file_contents, frees_space=True)


class Purger:
    """Plans the purges of one operation, and then finishes them together."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._inventory = Inventory(context)
        self._purges: dict[str, Purge] = {}  # the latest plan of each transaction

    def plan_purge(
        self,
        index: SessionIndex,
        transaction_key: str,
        named_sessions: Mapping[str, Message],
        entries: Sequence[TrashEntry] = (),
        extra_paths: Sequence[Path] = (),
    ) -> Purge:
        """Plan to delete `named_sessions`, `entries` with the sessions that only they hold, and `extra_paths`."""
        home = index.home
        content = self._inventory.locate_content(index, named_sessions, entries)
        copy_paths = list(dict.fromkeys([*content.trash_paths, *content.backup_paths, *extra_paths]))
        deletes = [*content.own_paths, *copy_paths]
        references = self._context.reference_scanner.scan_paths(deletes)
        digests = references.digests | self._get_unsent_digests(content.names)
        notes = [
            Message("agents.kept-namesake", entry=describe_entry_with_origin(home, entry), name=entry.name)
            for entry in content.namesake_entries
            if entry.kind == "conversation"
        ]
        if references.unreadable_paths and home.attachments.is_dir():
            notes.append(Message("disk-space.attachments-not-scanned", paths=references.unreadable_paths))
        purge = Purge(
            names=content.names,
            deletes=deletes,
            guarded_paths=[path for path in (*content.own_paths, *content.trash_paths) if path.is_dir()],
            copy_paths=copy_paths,
            revised_entries=content.revised_entries,
            sweep=SweepRequest(list(content.names), sorted(digests), sorted(references.temporary_paths)),
            kept_copies=self._inventory.find_copies(content),
            notes=notes,
            freed=compute_freed_bytes(backups.include_emptied_backups(home, deletes)),
        )
        self._purges[transaction_key] = purge
        return purge

    def list_planned_paths(self) -> list[Path]:
        return [path for purge in self._purges.values() for path in purge.deletes]

    def list_planned_sweep_paths(self) -> list[Path]:
        request = pending.merge_sweep_requests(purge.sweep for purge in self._purges.values())
        return find_sweep_targets(self._context, request, self.list_planned_paths()).list_all_paths(self._context.home)

    def finish(self, *, dry_run: bool) -> SweepResult:
        """Sweep after the purges that have happened, and name everything that stays. A dry run only estimates."""
        context = self._context
        purges = [purge for purge in self._purges.values() if dry_run or not any(map(os.path.lexists, purge.deletes))]
        if not purges:
            return SweepResult(0, [])
        deleted_paths = [path for purge in purges for path in purge.deletes]
        request = pending.merge_sweep_requests(purge.sweep for purge in purges)
        if dry_run:
            targets = find_sweep_targets(context, request, deleted_paths, is_estimate=True)
            freed, notes = compute_freed_bytes(targets.list_all_paths(context.home)), targets.notes
        else:
            with hold_writer_lock(context.home):
                freed, notes = run_pending_sweeps(context)
            context.purged_ids += request.session_ids

        notes = [*(note for purge in purges for note in purge.notes), *notes]
        deleted = {filesystem.strip_extended_prefix(str(path)) for path in deleted_paths}
        for purge in purges:
            for directory, note in purge.kept_copies.items():
                plain_directory = filesystem.strip_extended_prefix(directory)
                notes += [note] if deleted.isdisjoint((plain_directory, os.path.dirname(plain_directory))) else []
        if request.session_ids:
            notes += self._inventory.describe_mentions(request.session_ids, deleted_paths)
            notes += self._describe_unreadable_copies()
        return SweepResult(freed, list({note.render(): note for note in notes}.values()))

    def _describe_unreadable_copies(self) -> list[Message]:
        home = self._context.home
        notes = [
            Message("agents.kept-newer" if entry.kind == "newer" else "agents.kept-unreadable", entry=entry.name)
            for entry in trash.find_entries(home, [trash.UNREADABLE_KEY])
        ]
        if unreadable_backups := backups.get_index(home).find([backups.UNREADABLE_KEY]):
            notes.append(Message("agents.kept-unreadable-backups", paths=list(map(str, unreadable_backups))))
        return notes

    def _get_unsent_digests(self, session_ids: Iterable[str]) -> set[str]:
        return {digest for session_id in session_ids for digest in self._unsent_digests.get(session_id, ())}

    @cached_property
    def _unsent_digests(self) -> dict[str, list[str]]:
        """The attachments in each session's unsent draft. They are read once, since closing a session forgets them."""
        replies = self._context.host.get_held_attachments()
        return {id: digests for reply in replies for id, digests in reply["digestsBySession"].items()}


def make_purge_effects(index: SessionIndex, residents: Residents, names: Mapping[str, Message | None]) -> list[Effect]:
    """Return a line for each named session, and one for the traces of all."""
    effects: list[Effect] = []
    for session_id, name in names.items():
        if name:
            key = add_version(get_delete_key(session_id), compute_content_version(index, residents, [session_id]))
            effects.append({"key": key, "text": Message("agents.effect-delete", agent=name)})
    return [*effects, {"key": "traces", "text": Message("agents.effect-traces")}]


def compute_content_version(index: SessionIndex, residents: Residents, session_ids: Iterable[str]) -> str:
    """Return a value that changes when these sessions gain content that a question did not cover.

    The question covers the rest of a turn that is running, so for such a session only a new turn counts.
    """
    versions = []
    for session_id in sorted(session_ids):
        summary = index.get_summary(session_id)
        if residents.get(session_id):
            versions.append(f"turn {summary.turn_count}")
        else:
            directories = () if summary.is_complete else index.get_directories(session_id)
            versions.append(str(summary.message_count + sum(map(compute_size, directories))))
    return f"{zlib.crc32(' '.join(versions).encode()):x}"


class EmptyTrashResult(PlannedBatchResult):
    entries: list[str]
    backups: list[str]
    size: int  # freed


def empty_entries(
    context: Context,
    request: ConsentRequest,
    purger: Purger,
    entries: Sequence[TrashEntry],
    backup_paths: Sequence[Path] = (),
) -> EmptyTrashResult:
    """Purge `entries` and delete `backup_paths`. The caller then finishes `purger`."""
    total = _make_emptying_result(request.dry_run)
    entries, total["kept"] = select_deletable_entries(context.index, entries)
    names_by_conversation: dict[str, list[str]] = {}
    for entry in entries:
        conversation_id = context.index.get_conversation_id(entry.conversation_id or NO_CONVERSATION)
        names_by_conversation.setdefault(conversation_id, []).append(entry.name)
    if backup_paths:  # last, since the purges take some of them
        names_by_conversation[NO_CONVERSATION] = names_by_conversation.pop(NO_CONVERSATION, [])
    agreed_keys, checker = request.get_agreed_keys(), RedundancyChecker(context.home)

    def empty_conversation(conversation_id: str, dry_run: bool) -> EmptyTrashResult:
        def plan_emptying(index: SessionIndex, residents: Residents) -> tuple[Plan | None, EmptyTrashResult]:
            current_entries = trash.read_entries(index.home, names_by_conversation[conversation_id])
            paths = backup_paths if conversation_id == NO_CONVERSATION else ()
            return _plan_emptying(index, purger, checker, conversation_id, current_entries, paths)

        return run_transaction(context, conversation_id, plan_emptying, dry_run=dry_run, agreed_keys=agreed_keys)

    conversation_ids = list(names_by_conversation)
    run_planned_batch(
        context, request, conversation_ids, empty_conversation, total, raise_errors=len(conversation_ids) == 1
    )
    total["backups"] = list(dict.fromkeys(total["backups"]))
    return total


def select_deletable_entries(
    index: SessionIndex, entries: Sequence[TrashEntry]
) -> tuple[list[TrashEntry], list[Message]]:
    """Return those of `entries` that may be emptied, and why each of the others must stay."""
    pending_ids = set(journal.list_pending(index.home))
    needed_names = _find_entries_of_unlisted_agents(index, entries)
    deletable, notes = [], []
    for entry in entries:
        if entry.kind == "newer":
            notes.append(Message("agents.kept-newer", entry=entry.name))
        elif entry.conversation_id and index.get_conversation_id(entry.conversation_id) in pending_ids:
            notes.append(Message("agents.kept-unrecovered", entry=describe_entry_with_origin(index.home, entry)))
        elif entry.name in needed_names:
            notes.append(Message("agents.kept-unlisted", entry=describe_entry_with_origin(index.home, entry)))
        else:
            deletable.append(entry)
    return deletable, notes


def _plan_emptying(
    index: SessionIndex,
    purger: Purger,
    checker: RedundancyChecker,
    conversation_id: str,
    entries: Sequence[TrashEntry],
    backup_paths: Sequence[Path],
) -> tuple[Plan | None, EmptyTrashResult]:
    home, result = index.home, _make_emptying_result(dry_run=False)
    # The original of a repaired file is what its entry stands for, so it goes with the entry.
    originals = [PathCodec(home).decode(entry.repaired.backup).parent for entry in entries if entry.repaired]
    backup_paths, kept_count = checker.exclude_last_valid_copies(index, [*originals, *backup_paths])
    purge = purger.plan_purge(index, conversation_id, {}, entries, backup_paths)

    effects: list[Effect] = []
    for entry in entries:
        has_agent_lines = all(purge.names.get(agent.id) for agent in entry.agents)
        description = describe_entry_with_origin(home, entry, count_only=has_agent_lines)
        text = Message("agents.effect-entry", entry=description)
        effects.append({"key": get_entry_key(entry.name), "text": text})
    for path in backup_paths:
        name = path.relative_to(home.backups).as_posix()
        effects.append({"key": f"backup:{name}", "text": Message("agents.effect-backup", name=name)})
    # The line of a conversation's entry names that conversation already.
    named_ids = {entry.conversation_id for entry in entries if entry.kind == "conversation"} - index.directories.keys()
    names = {session_id: name for session_id, name in purge.names.items() if session_id not in named_ids}
    effects += make_purge_effects(index, {}, names) if purge.names else []

    result["effects"] = effects
    result["entries"] = [entry.name for entry in entries]
    result["backups"] = [path.relative_to(home.backups).parts[0] for path in backup_paths]
    result["size"] = purge.freed
    result["kept"] = [Message("disk-space.backups-kept", count=kept_count)] if kept_count else []
    plan = Plan(Change(make_unique_name(home), conversation_id), effects=effects)
    return purge.add_to_plan(index, plan) if purge.deletes else None, result


def _find_entries_of_unlisted_agents(index: SessionIndex, entries: Sequence[TrashEntry]) -> Collection[str]:
    """Return the `keep-files` entries whose agents stay, in any sessions root or in another entry.

    Such an entry takes no space, and nothing else can list its agents again.
    """
    home = index.home
    unlisting_entries = [entry for entry in entries if entry.kind == "keep-files"]
    if not unlisting_entries:
        return ()
    remaining_ids = {*index.directories, *(id for id, _ in roots.list_sessions(roots.list_other_roots(home)))}
    emptied_names = {entry.name for entry in entries}
    agent_ids = [agent.id for entry in unlisting_entries for agent in entry.agents]
    for entry in trash.find_entries(home, agent_ids):
        if entry.name not in emptied_names:
            remaining_ids.update(entry.list_session_directories(home))
    return {entry.name for entry in unlisting_entries if any(agent.id in remaining_ids for agent in entry.agents)}


def _make_emptying_result(dry_run: bool) -> EmptyTrashResult:
    return {
        "dry_run": dry_run,
        "effects": [],
        "entries": [],
        "backups": [],
        "size": 0,
        "kept": [],
        "skipped": [],
        "cancelled": False,
    }
