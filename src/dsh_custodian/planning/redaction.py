"""Redacting a home: one transaction for each conversation, and then the files that all conversations share.

A log or a JSON document is rewritten. A file that is named by its content, or that the host can do without, is
deleted. Any other file is named and left.
"""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

from dsh_custodian.errors import CustodianError, SkippedItem, describe_skipped
from dsh_custodian.fs import files, trees
from dsh_custodian.fs.documents import encode_host_document
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.layout import Home
from dsh_custodian.logs.errors import CorruptLogError
from dsh_custodian.logs.events import get_string, get_value
from dsh_custodian.logs.frames import open_log
from dsh_custodian.logs.header import read_header
from dsh_custodian.logs.reader import LineReader
from dsh_custodian.logs.redaction import ValueRedactor
from dsh_custodian.logs.rewrite import rewrite_log
from dsh_custodian.logs.text_pattern import TextPattern
from dsh_custodian.logs.validator import Inspection, LogStatus, ValidationOptions, inspect_log
from dsh_custodian.messages import Message
from dsh_custodian.planning.text_search import FoundFile, TextLocation, TextLocator, TextSearch, is_log_path
from dsh_custodian.planning.unloading import add_unloading, run_unloading_transaction
from dsh_custodian.platform import filesystem
from dsh_custodian.state import trash
from dsh_custodian.state.journal import NO_CONVERSATION, Change, Replacement
from dsh_custodian.state.paths import PathCodec, make_unique_name
from dsh_custodian.transaction.commit import Content, Plan, compute_digest, compute_file_digest
from dsh_custodian.transaction.consent import Effect, add_version, require_consent
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.host import Host, Residents
from dsh_custodian.transaction.leases import hold_writer_lock
from dsh_custodian.transaction.runner import PlannedBatchResult

_CACHE_UNIT, _CACHE_TABLE = "session_projcache", "sessions"

_TEMPORARY_SUFFIXES = (".tmp", files.STAGED_SUFFIX)
_LIVE_AREAS = ("log", "old-log", "cache")


class RedactedLog(NamedTuple):
    """A log whose redacted content has passed validation."""

    found: FoundFile
    old_digest: str
    new_digest: str
    new_size: int

    def iter_content(self) -> Iterator[bytes]:
        return _iter_redacted_bytes(self.found)

    def compute_prefix_digest(self, old_size: int) -> tuple[str, int]:
        """Return the digest and the size of what the first `old_size` bytes of the log become."""
        with open_log(str(self.found.io_path)) as log:
            log.size = old_size
            reader = LineReader(log)
            for _ in reader:
                pass
            edits = [edit for edit in self.found.matches.edits if edit.line_index < reader.end.line_index]
            return compute_digest(rewrite_log(log, reader.end, edits, (), recover_torn_tail=False))


def prepare_redacted_log(found: FoundFile, *, is_backup: bool) -> RedactedLog:
    """Validate the redacted content of a log. Raise `CustodianError` if the log must not be replaced.

    A log that needs a repair may be replaced by one that needs the same repair. So may a corrupt backup, since the
    backup of a salvage is the only copy of what that has dropped.
    """
    try:
        if found.matches.error:
            raise found.matches.error
        header = read_header(str(found.io_path))
        options = ValidationOptions(header.id, header.version)
        with TemporaryDirectory() as directory:
            new_path = Path(directory, found.path.name)
            with files.create_file(new_path) as file:
                file.writelines(_iter_redacted_bytes(found))
            new, new_size = inspect_log(str(new_path), options), new_path.stat().st_size
            new_digest = compute_file_digest(new_path)
    except CorruptLogError as error:
        raise CustodianError("damaged-log", "redact.left-damaged", cause=error.text) from None
    if new.status != LogStatus.VALID:
        _require_no_worse(inspect_log(str(found.io_path), options), new, is_backup=is_backup)
    return RedactedLog(found, compute_file_digest(found.io_path), new_digest, new_size)


def redact_stored_document(home: Home, host: Host, path: Path, pattern: TextPattern) -> None:
    """Redact a JSON file. A running host edits the records that it has in memory, or it would write them back."""
    for unit, table, key, record in _list_host_records(home, path):
        redactor = ValueRedactor(pattern)
        redactor.redact_value(record)
        if redactor.replacements:
            host.replace_stored_strings(unit, table, key, redactor.replacements)
    document = json.loads(path.read_bytes())
    if (new_document := ValueRedactor(pattern).redact_value(document)) != document:
        files.write_atomically(path, encode_host_document(new_document))


def _iter_redacted_bytes(found: FoundFile) -> Iterator[bytes]:
    with open_log(str(found.io_path)) as log:
        log.size = found.matches.size  # a dry run holds no lease, so a host may have appended since
        yield from rewrite_log(log, found.matches.end, found.matches.edits, (), recover_torn_tail=True)


def _require_no_worse(old: Inspection, new: Inspection, *, is_backup: bool) -> None:
    if old.status == LogStatus.TOO_NEW:
        raise CustodianError("new-format", "redact.left-newer", cause=old.cause)
    if old.status == LogStatus.OVER_LIMIT or (old.status == LogStatus.CORRUPT and not is_backup):
        raise CustodianError("damaged-log", "redact.left-damaged", cause=old.cause)
    has_new_defect = not {defect.kind for defect in new.defects} <= {defect.kind for defect in old.defects}
    if new.result != old.result or has_new_defect or len(new.problems) > len(old.problems):
        raise CustodianError("damaged-log", "redact.left-invalid")


def _list_host_records(home: Home, path: Path) -> Iterator[tuple[str, str, str, object]]:
    """Yield the unit, the table, the key and the value of each record in a file of the host's storage."""
    document = json.loads(path.read_bytes())
    if path.parent == home.projection_cache:
        yield _CACHE_UNIT, _CACHE_TABLE, path.stem, get_value(document, "record")
    elif path.parent == home.storages and isinstance(tables := get_value(document, "tables"), dict):
        for table, records in tables.items():
            for key, record in records.items() if isinstance(records, dict) else ():
                yield get_string(document, "unit", "name") or path.stem, table, key, record


class RedactResult(PlannedBatchResult):
    files: int  # that were rewritten
    replacements: int
    fragments: int  # those of the replacements that were only a part of the text
    deleted: list[str]  # the files that cannot be edited
    summary: Message


class _Step(NamedTuple):
    """What a redaction does with one file."""

    action: Literal["rewrite", "delete", "clear", "leave"]
    found: FoundFile
    location: TextLocation
    log: RedactedLog | None = None  # for a log that is rewritten
    error: CustodianError | None = None  # for a file that is left

    @property
    def path(self) -> Path:
        return self.found.path


def make_empty_result(*, dry_run: bool) -> RedactResult:
    return {
        "dry_run": dry_run,
        "effects": [],
        "files": 0,
        "replacements": 0,
        "fragments": 0,
        "deleted": [],
        "summary": Message("redact.nothing"),
        "skipped": [],
        "cancelled": False,
        "kept": [],
    }


class Redactor:
    """Redacts one text. `search_home` comes first, and divides the work."""

    def __init__(self, context: Context, pattern: TextPattern, agreed_keys: Collection[str] | None) -> None:
        self.search = TextSearch(context, pattern, collect_edits=True)
        self.session_ids: set[str] = set()  # whose files hold the text
        self._context = context
        self._home = context.home
        self._pattern = pattern
        self._agreed_keys = agreed_keys
        self._locator = TextLocator(context.index)
        self._paths_by_conversation: dict[str, list[Path]] = {}
        self._shared_paths: list[Path] = []
        self._left_paths: set[Path] = set()  # that a result has named
        self._steps: dict[Path, _Step] = {}

    @property
    def has_shared_files(self) -> bool:
        return bool(self._shared_paths)

    def search_home(self) -> list[str]:
        """Return the conversations that hold the text. Raise if a log has it in its structure."""
        for found in self.search.search_home():
            location = self._locator.locate_file(found.path)
            if found.counts.is_structure and is_log_path(found.path):
                raise CustodianError(
                    "bad-request", "redact.bad-request.structure", owner=self._describe_owner(found, location)
                )
            if location.area in ("trash", "backup") or self._is_in_live_session(location):
                owner = self._locator.find_owner(location)
                conversation_id = owner.conversation_id if owner else NO_CONVERSATION
                self._paths_by_conversation.setdefault(conversation_id, []).append(found.path)
                self.session_ids.update(filter(None, [location.session_id]))
            else:
                self._shared_paths.append(found.path)
        return sorted(self._paths_by_conversation)

    def redact_conversation(self, conversation_id: str, *, dry_run: bool) -> RedactResult:
        """Redact the logs, trash entries, backups and cache records of a conversation and its agents."""
        steps: list[_Step] = []

        def plan_redaction(index: SessionIndex, residents: Residents) -> tuple[Plan | None, list[Effect]]:
            # Stopping a turn appends to the logs and writes the cache records, so each plan searches them again.
            session_ids = index.get_subtree_ids(conversation_id)
            paths = [*self._paths_by_conversation.get(conversation_id, ()), *_list_own_paths(index, session_ids)]
            steps[:] = self._keep_needed_backups(index, self._plan_steps(paths))
            if not (plan := self._plan_change(index, conversation_id, steps)):
                return None, []
            return plan, list(add_unloading(self._context.host, index, residents, plan, stop_turns=True).effects)

        effects = run_unloading_transaction(
            self._context,
            conversation_id,
            plan_redaction,
            dry_run=dry_run,
            agreed_keys=self._agreed_keys,
            stop_turns=True,
        )
        records = [step for step in steps if step.location.area == "cache"]
        if records and not dry_run:
            self._apply_directly(records)
            self._context.host.show_conversation(conversation_id)  # with its new title
        return self._describe_steps(steps, dry_run=dry_run) | {"effects": effects}

    def redact_shared_files(self, *, dry_run: bool) -> RedactResult:
        """Redact the reminders and the other stored documents, and delete uploads and temporary output."""
        if dry_run:
            return self._describe_steps(self._plan_steps(self._shared_paths), dry_run=dry_run)
        with hold_writer_lock(self._home):
            steps = self._plan_steps(self._shared_paths)
            result = self._describe_steps(steps, dry_run=False)
            require_consent(result["effects"], self._agreed_keys)
            self._apply_directly(steps)
        return result

    def list_remaining_files(self) -> list[SkippedItem]:
        """Search the home again, and name each file that still holds the text and that no result has named."""
        remaining = (found for found in self.search.search_home() if found.path not in self._left_paths)
        error = CustodianError("log-changed", "redact.left-changed")
        steps = (_Step("leave", found, self._locator.locate_file(found.path), error=error) for found in remaining)
        return list(map(self._describe_left_file, steps))

    def _is_in_live_session(self, location: TextLocation) -> bool:
        return location.area != "temporary-output" and location.session_id in self._context.index.directories

    def _plan_steps(self, paths: Iterable[Path]) -> list[_Step]:
        """Return a step for each matching file. Validating a log is slow, so an unchanged file keeps its step."""
        found_files = self.search.search_paths(paths)
        for found in found_files:
            if found.path not in self._steps or self._steps[found.path].found is not found:
                self._steps[found.path] = self._plan_step(found, self._locator.locate_file(found.path))
        return [self._steps[found.path] for found in found_files]

    def _plan_step(self, found: FoundFile, location: TextLocation) -> _Step:
        home, path, area = self._home, found.path, location.area
        try:
            if area == "other-profile":
                raise CustodianError("other-profile", "redact.left-other-profile")
            if area == "search-index" and path.parent in (home.root, home.storages):  # that of an earlier host
                raise CustodianError("unusable-record", "agents.kept-search-index")
            if area == "search-index" or path.parent == home.summary_cache.parent:
                return _Step("clear", found, location)
            if area in ("upload", "temporary-output") or _is_leftover(path) or path.is_relative_to(home.root / "logs"):
                return _Step("delete", found, location)
            if area in ("log", "old-log", "trash", "backup") and is_log_path(found.path):
                return _Step("rewrite", found, location, prepare_redacted_log(found, is_backup=area == "backup"))
            if location.entry_name and path.name == trash.MANIFEST_NAME:
                trash.read_entry(home, location.entry_name)  # which refuses an invalid or a newer one
            if found.is_document and not found.counts.is_structure and not path.is_relative_to(home.journals):
                return _Step("rewrite", found, location)
            raise CustodianError("unusable-record", "redact.left-unknown")
        except CustodianError as error:
            if area in ("backup", "cache") and error.code != "new-format":
                return _Step("delete", found, location)
            return _Step("leave", found, location, error=error)

    def _keep_needed_backups(self, index: SessionIndex, steps: list[_Step]) -> list[_Step]:
        """Leave the backups of a corrupt log. Its repair takes frames from them, which must still match its own."""
        corrupt_ids = {step.location.session_id for step in steps if step.location.area == "log" and step.error}
        unread_directories = {os.path.dirname(path) for path in self.search.unread}
        error = CustodianError("damaged-log", "redact.left-needed-backup")

        def is_needed(session_id: str | None) -> bool:
            directories = map(filesystem.strip_extended_prefix, index.get_directories(session_id or ""))
            return session_id in corrupt_ids or not unread_directories.isdisjoint(directories)

        return [
            step._replace(action="leave", log=None, error=error)
            if step.location.area == "backup" and is_needed(step.location.session_id)
            else step
            for step in steps
        ]

    def _plan_change(self, index: SessionIndex, conversation_id: str, steps: list[_Step]) -> Plan | None:
        steps = [step for step in steps if step.action != "leave"]
        if not steps:
            return None
        live_ids = {step.location.session_id or "" for step in steps if step.location.area not in ("trash", "backup")}
        journalled_steps = [step for step in steps if step.location.area != "cache"]  # those belong to the host
        deleted_paths = [_get_deleted_path(step) for step in journalled_steps if step.action == "delete"]
        replacements: list[tuple[Replacement, Content]] = []
        for step in journalled_steps:
            if log := step.log:
                session_id = step.location.session_id if step.location.area == "log" else None
                replacement = Replacement(
                    session_id or "", step.found.io_path, log.old_digest, log.new_digest, log.new_size
                )
                replacements.append((replacement, log.iter_content))
        documents = {
            step.path: ValueRedactor(self._pattern).redact_value(json.loads(step.found.io_path.read_bytes()))
            for step in journalled_steps
            if step.action == "rewrite" and not step.log
        }
        for path, repaired in self._revise_repairs(journalled_steps):
            documents.setdefault(path, json.loads(path.read_bytes()))["repaired"] |= repaired
        replacements += [_plan_document_replacement(path, document) for path, document in documents.items()]
        change = Change(
            make_unique_name(self._home),
            conversation_id,
            exclusive_sessions=[(id, Path(path)) for id in sorted(live_ids) for path in index.get_directories(id)],
            replacements=[replacement for replacement, _ in replacements],
            deletes=deleted_paths,
        )
        return Plan(
            change,
            replacement_contents=[content for _, content in replacements],
            effects=self._make_effects(steps),
            backs_up_replaced_files=False,
        )

    def _revise_repairs(self, steps: list[_Step]) -> Iterator[tuple[Path, dict[str, object]]]:
        """Yield the manifest of each repair whose result is redacted, with the new digest that its undo expects."""
        codec = PathCodec(self._home)
        for step in steps:
            session_id = step.location.session_id
            for entry in trash.find_entries(self._home, [session_id]) if step.log and session_id else ():
                repaired = entry.repaired
                if not (step.log and repaired and codec.decode(repaired.backup).name == step.path.name):
                    continue
                if compute_file_digest(step.found.io_path, repaired.size) == repaired.digest:
                    digest, size = step.log.compute_prefix_digest(repaired.size or step.found.matches.size)
                    yield entry.get_directory(self._home) / trash.MANIFEST_NAME, {"digest": digest, "size": size}

    def _apply_directly(self, steps: list[_Step]) -> None:
        """Apply steps that need no journal, since each is one atomic change and no other depends on it."""
        for step in steps:
            if step.action == "rewrite" and step.path.exists():
                redact_stored_document(self._home, self._context.host, step.path, self._pattern)
            elif step.action == "delete":
                files.remove_file(step.found.io_path)
                if step.location.area == "upload":  # the directory with its hard links
                    trees.remove_if_empty(step.found.io_path.parent)

    def _describe_steps(self, steps: list[_Step], *, dry_run: bool) -> RedactResult:
        result = make_empty_result(dry_run=dry_run)
        result["effects"] = self._make_effects(steps)
        for step in steps:
            counts = step.found.counts
            if step.action == "rewrite":
                result["files"] += 1
                result["replacements"] += counts.content_count
                result["fragments"] += counts.fragment_count
            elif step.action == "delete":
                result["deleted"].append(str(step.path))
            elif step.action == "clear":  # it loses nothing, so it needs no consent
                result["kept"].append(Message("redact.cleared", area=Message(f"search.area-{step.location.area}")))
            else:
                self._left_paths.add(step.path)
                if step.path.parent != self._home.root or step.location.area != "other":
                    result["skipped"].append(self._describe_left_file(step))
                elif counts.content_count > counts.fragment_count:
                    result["kept"].append(Message("redact.kept-own-file", path=str(step.path)))
        return result

    def _make_effects(self, steps: list[_Step]) -> list[Effect]:
        """Return one effect for the rewritten files of each session and location, and one for each deleted file."""
        effects: list[Effect] = []
        groups: dict[str, list[_Step]] = {}
        for step in steps:
            area, session_id, entry_name = step.location
            path_hash = hashlib.sha256(ascii(str(step.path)).encode()).hexdigest()[:16]  # a file name can hold the text
            if step.action == "rewrite":
                location_key = "live" if area in _LIVE_AREAS else entry_name or area
                groups.setdefault(f"redact:{session_id or path_hash}:{location_key}", []).append(step)
            elif step.action == "delete":
                text = Message(
                    "redact.effect-delete-backup" if area == "backup" else "redact.effect-delete",
                    area=Message(f"search.area-{area}"),
                    path=str(step.path),
                )
                effects.append({"key": f"delete-file:{path_hash}", "text": text})
        return [*(self._make_rewrite_effect(key, group) for key, group in groups.items()), *effects]

    def _make_rewrite_effect(self, key: str, steps: list[_Step]) -> Effect:
        count = sum(step.found.counts.content_count for step in steps)
        fragment_count = sum(step.found.counts.fragment_count for step in steps)
        text = Message(
            "redact.effect-replace",
            owner=self._describe_owner(steps[0].found, steps[0].location),
            areas=[Message(f"search.area-{area}") for area in dict.fromkeys(step.location.area for step in steps)],
            amount=_describe_amount(count - fragment_count, fragment_count),
        )
        # The host writes a cache record when it likes, which is no reason to ask again.
        version = sum(step.found.counts.content_count for step in steps if step.location.area != "cache")
        return {"key": add_version(key, str(version)), "text": text}

    def _describe_left_file(self, step: _Step) -> SkippedItem:
        assert step.error is not None, "a file that is left has a cause"
        error = CustodianError(
            step.error.code,
            "redact.left",
            owner=self._describe_owner(step.found, step.location),
            area=Message(f"search.area-{step.location.area}"),
            cause=step.error.text,
        )
        return describe_skipped(step.location.session_id or NO_CONVERSATION, error)

    def _describe_owner(self, found: FoundFile, location: TextLocation) -> Message | str:
        owner = self._locator.find_owner(location) if location.area != "other" else None
        return owner.description if owner else str(found.path)


def _describe_amount(copy_count: int, fragment_count: int) -> Message:
    if not fragment_count:
        return Message("redact.amount-copies", n=copy_count)
    if not copy_count:
        return Message("redact.amount-fragments", n=fragment_count)
    return Message("redact.amount-both", n=copy_count, fragments=fragment_count)


def _list_own_paths(index: SessionIndex, session_ids: Iterable[str]) -> Iterator[Path]:
    for session_id in session_ids:
        if directories := index.get_directories(session_id):
            yield from map(Path, filter(None, [*directories, index.projections.get_path(session_id)]))


def _plan_document_replacement(path: Path, document: object) -> tuple[Replacement, Content]:
    content, path = [encode_host_document(document)], Path(filesystem.to_extended_path_if_long(str(path)))
    return Replacement("", path, compute_file_digest(path), *compute_digest(content)), lambda: content


def _get_deleted_path(step: _Step) -> Path:
    """Return the file of `step`, or its directory if that is a copy in a backup and holds nothing else."""
    path = step.found.io_path
    is_whole_copy = step.location.area == "backup" and step.location.session_id and len(os.listdir(path.parent)) == 1
    return step.path.parent if is_whole_copy else path


def _is_leftover(path: Path) -> bool:
    """Return whether `path` is what an interrupted write or deletion has left."""
    is_half_deleted = files.TRANSIT_DIRECTORY in path.parts and any(name.endswith(".gone") for name in path.parts)
    return is_half_deleted or path.name.endswith(_TEMPORARY_SUFFIXES)
