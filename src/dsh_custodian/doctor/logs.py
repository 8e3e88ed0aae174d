"""The findings about one log, and the plans that repair them. This is where log-level results meet the home."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from msgspec.structs import replace

from dsh_custodian.doctor.continuation import ContinuationChecker
from dsh_custodian.doctor.findings import Finding, RepairContext, join_sentences, make_finding, make_repair_effect
from dsh_custodian.doctor.log_checker import CheckedLog, LogChecker, Salvage
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.logs.errors import CorruptLogError, attribute_corruption
from dsh_custodian.logs.events import CURRENT_FORMAT
from dsh_custodian.logs.header import list_generations
from dsh_custodian.logs.roster import Roster
from dsh_custodian.logs.rows import LineSource
from dsh_custodian.logs.rules.defects import RUNTIME_KINDS, DefectKind
from dsh_custodian.logs.validator import Inspection, LogStatus, inspect_source
from dsh_custodian.messages import Message
from dsh_custodian.planning.names import shorten_id
from dsh_custodian.planning.removal import plan_move_to_trash
from dsh_custodian.state import backups, trash
from dsh_custodian.state.journal import Replacement
from dsh_custodian.state.paths import PathCodec
from dsh_custodian.transaction import commit
from dsh_custodian.transaction.commit import Plan
from dsh_custodian.transaction.consent import require_consent

REPAIRABLE, DAMAGED, MISSING, LARGE, NEWER = "unloadable-log", "damaged-log", "missing-log", "large-log", "newer-log"

LARGE_TEXT = 256 << 20
_HOST_MEMORY_PER_BYTE = 2.8  # of text: a log of 160 MB, which held 500 MB, took 1.4 GB

Content = Callable[[], Iterable[bytes]]


def report_log(index: SessionIndex, checked: CheckedLog) -> Finding | None:
    """Return the finding for a log that is not valid. There is none for one that is certainly a later host's."""
    session_id, inspection = checked.options.session_id, checked.inspection
    if inspection.status == LogStatus.REPAIRABLE:
        return make_finding(index, REPAIRABLE, session_id, *_describe_repair(inspection))
    if inspection.status == LogStatus.CORRUPT:
        return _report_corruption(index, checked)
    if inspection.status == LogStatus.OVER_LIMIT or not inspection.is_certain:
        # It may be valid, so nothing is offered.
        kind = NEWER if inspection.status == LogStatus.TOO_NEW else DAMAGED
        return make_finding(index, kind, session_id, Message("doctor.not-validated", cause=inspection.cause))
    return None


def list_warnings(index: SessionIndex, checked: CheckedLog) -> Iterator[Finding]:
    session_id, inspection = checked.options.session_id, checked.inspection
    if inspection.status == LogStatus.TOO_NEW and inspection.is_certain:
        yield make_finding(index, NEWER, session_id, Message("doctor.newer", cause=inspection.cause))
    if (size := inspection.facts.text_size) > LARGE_TEXT:
        memory = int(size * _HOST_MEMORY_PER_BYTE)
        yield make_finding(index, LARGE, session_id, Message("doctor.large", size=size, memory=memory))


def report_obstacles(
    index: SessionIndex, checker: LogChecker, continuation: ContinuationChecker, checked: CheckedLog
) -> Iterator[tuple[Finding, LineSource | None]]:
    """Yield each reason for which the turns of a valid log fail, with the repaired log if that validates."""
    options, inspection = checked.options, checked.inspection
    if inspection.status != LogStatus.VALID or not inspection.source:
        return
    for obstacle in continuation.find_obstacles(inspection.source, inspection.facts, options.version):
        result = inspect_source(obstacle.edited, options) if obstacle.edited else None
        repaired = result.source if result and checker.is_usable(result, options) else None
        repair = obstacle.repair if repaired else None
        fix, salvage = (None, repair) if obstacle.is_choice else (repair, None)
        lost_turns = 0 if salvage else None
        finding = make_finding(
            index, obstacle.kind, options.session_id, obstacle.cause, fix, salvage=salvage, lost_turns=lost_turns
        )
        yield finding, repaired


def report_missing(index: SessionIndex, checker: LogChecker, session_id: str) -> Finding | None:
    """Return a finding for a missing log if it has a backup. Otherwise its rows and children are the findings."""
    copies = backups.find_copies(index.home, session_id)
    if not copies:
        return None
    backup = checker.find_valid_backup(index, session_id)
    if not backup:
        cause = join_sentences([Message("doctor.missing"), Message("doctor.missing-unusable", path=str(copies[0]))])
        return make_finding(index, MISSING, session_id, cause)
    salvage = Message("doctor.missing-salvage", kept=backup.kept_turn_count)
    return make_finding(index, MISSING, session_id, Message("doctor.missing"), salvage=salvage)


def list_unlisted_children(index: SessionIndex, roster: Roster) -> list[str]:
    """Return the subagents whose header names the session of `roster`, which has no record of them at all."""
    unknown_ids = (
        child_id
        for child_id in index.children.get(roster.session_id, ())
        if child_id not in roster.rows and child_id not in roster.tombstones
    )
    return sorted(child_id for child_id in unknown_ids if (header := index.get_header(child_id)) and not header.is_side)


def format_agent_names(index: SessionIndex, agent_ids: Iterable[str]) -> list[str]:
    """Return the label that each agent has in its own log, or else its short id."""
    return [str((index.read_descriptor(agent_id) or {}).get("label") or shorten_id(agent_id)) for agent_id in agent_ids]


def _describe_repair(inspection: Inspection) -> tuple[Message, Message]:
    """Return what is wrong with a repairable log, and what its repair changes."""
    problems, defects = inspection.problems, inspection.defects
    causes = [*(problem.description for problem in problems), *(defect.describe() for defect in defects)]
    repairs = [*(problem.repair for problem in problems), *(defect.describe_repair() for defect in defects)]
    # The other kinds say themselves what fails, and in which host.
    if problems or any(defect.kind not in (*RUNTIME_KINDS, DefectKind.OLD_DESCRIPTOR) for defect in defects):
        causes.insert(0, Message("doctor.cannot-open"))
    if not defects and all(problem.is_lossless for problem in problems):
        repairs.append(Message("doctor.nothing-lost"))
    return join_sentences(causes), join_sentences(repairs)


def _report_corruption(index: SessionIndex, checked: CheckedLog) -> Finding:
    session_id, salvages = checked.options.session_id, checked.salvages
    causes = [Message("doctor.damaged", cause=checked.inspection.cause, readable=salvages.readable_event_count)]
    if salvages.backup:
        causes.append(Message("doctor.backup", path=salvages.backup.path, turns=salvages.backup.kept_turn_count))
    best = salvages.best
    if not best:
        return make_finding(index, DAMAGED, session_id, join_sentences(causes))
    steps = [_describe_loss(best), Message(f"doctor.salvage-{best.origin}", kept=best.kept_turn_count)]
    if best.patched_row_count:
        steps.append(Message("doctor.salvage-patched", n=best.patched_row_count))
    if best.origin in ("remains", "beginning"):
        # Unfinished turns and references into a gap are what any gap leaves. Anything else changes more, and is said.
        expected_kinds = (DefectKind.LEFT_OPEN, DefectKind.NUMBERING, DefectKind.BAD_REFERENCE, DefectKind.INBOX)
        defects = [defect for defect in best.inspection.defects if defect.kind not in expected_kinds]
        steps += [text for defect in defects for text in (defect.describe(), defect.describe_repair())]
    if unlisted_ids := _list_agents_unlisted_by(index, session_id, best):
        steps.append(
            Message("doctor.salvage-unlists", n=len(unlisted_ids), names=format_agent_names(index, unlisted_ids))
        )
    steps.append(Message("doctor.original-kept"))
    lost_turns = best.lost_turn_count if best.is_loss_bounded else None
    return make_finding(
        index,
        DAMAGED,
        session_id,
        join_sentences(causes),
        None,
        unlisted_ids,
        salvage=join_sentences(steps),
        lost_turns=lost_turns,
    )


def _describe_loss(salvage: Salvage) -> Message:
    if not salvage.is_loss_bounded:
        return Message("doctor.salvage-unknown-loss", lost=salvage.lost_turn_count)
    if salvage.lost_turn_count:
        return Message("doctor.salvage-loss", lost=salvage.lost_turn_count)
    return Message("doctor.salvage-small-loss")


def _list_agents_unlisted_by(index: SessionIndex, session_id: str, salvage: Salvage) -> list[str]:
    if salvage.version < CURRENT_FORMAT:
        return []  # the host derives the catalog of an old log from the logs of its children
    try:
        return list_unlisted_children(index, Roster(session_id, salvage.inspection.facts.records))
    except CorruptLogError:
        return []  # reported as malformed records after the salvage


def prefetch_repairs(
    index: SessionIndex, checker: LogChecker, findings: Iterable[Finding]
) -> AbstractContextManager[None]:
    """Return a context in which other cores compute the repairs of those logs that the cache reported."""
    session_ids = [finding["session"] for finding in findings if finding["kind"] == REPAIRABLE and finding["session"]]
    return checker.prefetch(index, session_ids, use_cache=False)


def plan_log_repair(context: RepairContext) -> Plan | None:
    """Plan the repair or the salvage of a log, if it is still the one that the user agreed to."""
    checked = context.checker.check_log(context.index, context.session_id, use_cache=False)
    finding = report_log(context.index, checked)
    if not finding:
        return None
    _require_agreed(context, finding)
    salvage = checked.salvages.best
    if salvage and salvage.origin == "generation":
        return _plan_generation_removal(context, Path(checked.path))
    source = (salvage or checked).inspection.source
    return _plan_rewrite(context, Path(checked.path), source) if source else None


def plan_obstacle_repair(context: RepairContext) -> Plan | None:
    checked = context.checker.check_log(context.index, context.session_id, use_cache=False)
    for finding, source in report_obstacles(
        context.index, context.checker, ContinuationChecker(context.index.home), checked
    ):
        if finding["kind"] == context.finding["kind"]:
            _require_agreed(context, finding)
            return _plan_rewrite(context, Path(checked.path), source) if source else None
    return None


def plan_missing_log(context: RepairContext) -> Plan | None:
    """Plan to put the newest usable backup in the place of a missing log."""
    directory = context.index.require_directory(context.session_id)
    finding = (
        None if list_generations(directory) else report_missing(context.index, context.checker, context.session_id)
    )
    backup = context.checker.find_valid_backup(context.index, context.session_id) if finding else None
    if not (finding and backup and backup.inspection.source):
        return None
    _require_agreed(context, finding)
    path = Path(directory, os.path.basename(backup.path))
    content = context.encoder.encode_log(path, backup.inspection.source)
    replacement = Replacement(context.session_id, path, None, *commit.compute_digest(content()))
    change = replace(
        context.make_change(), exclusive_sessions=[(context.session_id, path.parent)], replacements=[replacement]
    )
    return Plan(change, replacement_contents=[content])


def _require_agreed(context: RepairContext, finding: Finding) -> None:
    """Raise `plan-changed` unless `finding` has the cause, the repair and the loss that the user was shown."""
    require_consent([make_repair_effect(finding)], [context.finding["key"]])


def _plan_generation_removal(context: RepairContext, path: Path) -> Plan:
    """Plan to move a corrupt log to the trash, so that the host reads the generation before it."""
    item = trash.TrashItem(context.session_id, path.name, PathCodec(context.index.home).encode(path))
    cache_items = [
        item
        for item in trash.list_items_of_sessions(context.index, [context.session_id])
        if item.origin.startswith("cache/")
    ]
    change = replace(context.make_change(), exclusive_sessions=[(context.session_id, path.parent)])
    return plan_move_to_trash(context.index, change, replace(context.make_entry(change), items=[item, *cache_items]))


def _plan_rewrite(context: RepairContext, path: Path, source: LineSource) -> Plan:
    return plan_replacement(context, path, context.encoder.encode_log(path, source))


def plan_replacement(context: RepairContext, path: Path, content: Content) -> Plan:
    """Plan to replace the file at `path`, with a trash entry by which `restore` brings its backup back."""
    home, change = context.index.home, context.make_change()

    def iter_new_content() -> Iterator[bytes]:
        with attribute_corruption(context.session_id):
            yield from content()

    replacement = Replacement(
        context.session_id, path, commit.compute_file_digest(path), *commit.compute_digest(iter_new_content())
    )
    codec = PathCodec(home)
    backup = codec.encode(backups.get_copy_path(home, change.name, path))
    stored_path = None if context.session_id else codec.encode(path)
    repaired = trash.RepairedFile(context.session_id, backup, replacement.new_digest, stored_path, replacement.new_size)
    entry = replace(context.make_entry(change), repaired=repaired)
    manifest = entry.get_directory(home) / trash.MANIFEST_NAME
    exclusive = [(context.session_id, path.parent)] if context.session_id else []
    change = replace(change, exclusive_sessions=exclusive, creates=[manifest], replacements=[replacement])
    return Plan(change, {manifest: entry.encode()}, replacement_contents=[iter_new_content])
