"""The host's own files and directories, without which it does not start, finds no session or shows no sidebar.

Of those, only `workspace.json` is repaired. The configuration files may hold keys, so no finding quotes them, or a
parser's message.
"""

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from dsh_custodian.doctor.findings import UNREADABLE, Finding, RepairContext, join_sentences, make_finding
from dsh_custodian.doctor.logs import plan_replacement
from dsh_custodian.errors import convert_error
from dsh_custodian.fs.documents import encode_host_document
from dsh_custodian.home import patches, sidebar
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.layout import DEFAULT_SESSIONS_ROOT
from dsh_custodian.logs.events import Json
from dsh_custodian.messages import Message
from dsh_custodian.planning.names import quote_conversation
from dsh_custodian.platform import filesystem
from dsh_custodian.state.trash import MANIFEST_NAME
from dsh_custodian.transaction.commit import Plan

INVALID_FILE, MISSING_ROOT = "startup-file", "missing-root"
_CREDENTIALS_FILE = ".credentials.yaml"
_CREDENTIALS_VERSION = 1


INVALID_WORKSPACES, UNGROUPED = "workspace-file", "ungrouped"
_STRUCTURE_ERRORS = (ValueError, LookupError, TypeError, AttributeError, RecursionError, msgspec.ValidationError)


def check_startup_files(index: SessionIndex) -> Iterator[Finding]:
    """Yield a finding for each patch file, profile manifest and credentials file that the host would reject."""
    root = index.home.root
    validators: dict[Path, Callable[[Path], Message | None]] = {
        root / _CREDENTIALS_FILE: _validate_credentials,
        root / patches.PATCH_FILE: _validate_patch,
    }
    for manifest_path in sorted(root.glob("profiles/*/package.json")):
        validators[manifest_path] = _validate_manifest
        validators[manifest_path.with_name(patches.PATCH_FILE)] = _validate_patch
    for path, validate in validators.items():
        try:
            defect = validate(path)
        except FileNotFoundError:
            continue
        except OSError as error:
            yield make_finding(index, UNREADABLE, None, convert_error(error).text, subjects=[str(path)])
            continue
        except patches.YamlSyntaxError as error:
            defect = Message("startup.invalid-yaml", line=error.line_number)
        if defect:
            cause = Message("startup.invalid-file", path=str(path), cause=defect)
            yield make_finding(index, INVALID_FILE, None, cause, subjects=[str(path)])


def check_sessions_root(index: SessionIndex) -> Iterator[Finding]:
    """Yield a finding if a configured sessions root does not exist. A new home lacks the default one."""
    home = index.home
    if home.sessions != home.root / DEFAULT_SESSIONS_ROOT and not home.sessions.is_dir():
        path = str(home.sessions)
        yield make_finding(index, MISSING_ROOT, None, Message("startup.missing-root", path=path), subjects=[path])


def _validate_patch(path: Path) -> Message | None:
    document = patches.parse_yaml(path.read_bytes())
    is_valid = isinstance(document, list) and all(isinstance(patch, dict) for patch in document)
    return None if is_valid else Message("startup.not-a-list")


def _validate_manifest(path: Path) -> Message | None:
    text = path.read_bytes().decode(errors="replace")
    if text.startswith("\N{BYTE ORDER MARK}"):
        return Message("startup.byte-order-mark")
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        return Message("startup.invalid-json", line=error.lineno)
    return None if isinstance(document, dict) else Message("startup.not-a-mapping")


def _validate_credentials(path: Path) -> Message | None:
    if filesystem.has_group_or_other_permissions(path):
        return Message("startup.credentials-mode")
    document = patches.parse_yaml(path.read_bytes())
    if not isinstance(document, dict):
        return None if document is None else Message("startup.not-a-mapping")
    version = document.get("version")
    if "version" not in document or (type(version) is int and version > _CREDENTIALS_VERSION):
        return None  # an earlier layout, which the host migrates, or a later one
    if type(version) not in (int, float) or version != _CREDENTIALS_VERSION:
        return Message("startup.credentials-version")
    references = document.get("refs") or {}
    if not isinstance(references, dict) or not all(isinstance(value, str) and value for value in references.values()):
        return Message("startup.credentials-value")
    return None


class _WorkspaceInspection(NamedTuple):
    document: Json  # with every defect repaired
    defects: list[tuple[Message, Message]]  # each cause with its repair


def check_workspace_file(index: SessionIndex) -> Iterator[Finding]:
    """Yield a finding if the host would reject the file."""
    path = str(_get_workspace_file_path(index))
    try:
        inspection = _inspect_workspace_file(index)
    except OSError as error:
        yield make_finding(index, UNREADABLE, None, convert_error(error).text, subjects=[path])
    except _STRUCTURE_ERRORS:
        yield make_finding(
            index, INVALID_WORKSPACES, None, Message("doctor.workspaces-broken", path=path), subjects=[path]
        )
    else:
        if inspection and inspection.defects:
            causes, repairs = zip(*inspection.defects, strict=True)
            cause, repair = join_sentences(causes), join_sentences(repairs)
            yield make_finding(index, INVALID_WORKSPACES, None, cause, repair, [path], needs_restart=True)


def plan_workspace_file_repair(context: RepairContext) -> Plan | None:
    try:
        inspection = _inspect_workspace_file(context.index)
    except _STRUCTURE_ERRORS:
        return None
    if not (inspection and inspection.defects):
        return None
    content = encode_host_document(inspection.document)
    return plan_replacement(context, _get_workspace_file_path(context.index), lambda: [content])


def check_ungrouped(index: SessionIndex, session_id: str | None) -> Iterator[Finding]:
    """Yield a finding for the conversations that are in no workspace, although their project is one.

    With a `session_id`, only that conversation is checked.
    """
    if session_ids := sorted(id for id in find_ungrouped(index) if session_id in (None, id)):
        titles = [quote_conversation(id, index.get_title(id)) for id in session_ids]
        cause = Message("startup.ungrouped", n=len(session_ids), titles=titles)
        yield make_finding(index, UNGROUPED, session_id, cause, Message("startup.ungrouped-repair"), session_ids)


def find_ungrouped(index: SessionIndex) -> dict[str, str]:
    """Return the id of the workspace for each ungrouped conversation. Empty if the file is invalid."""
    try:
        inspection = _inspect_workspace_file(index)
        return _match_workspaces(index, inspection.document) if inspection else {}
    except (OSError, *_STRUCTURE_ERRORS):
        return {}  # `check_workspace_file` reports it


def plan_grouping(context: RepairContext) -> Plan | None:
    """Plan to add each subject that is still ungrouped to the workspace of its project."""
    inspection = _inspect_workspace_file(context.index)
    if not inspection or inspection.defects:
        return None  # repairing those needs its own consent
    ungrouped = _match_workspaces(context.index, inspection.document)
    workspace_ids = {session_id: ungrouped[session_id] for session_id in context.subjects if session_id in ungrouped}
    if not workspace_ids:
        return None
    change = context.make_change()
    entry = replace(context.make_entry(change), grouped=workspace_ids)
    manifest_path = entry.get_directory(context.index.home) / MANIFEST_NAME
    change = replace(change, creates=[manifest_path], sidebar=sidebar.plan_grouping(workspace_ids))
    return Plan(change, {manifest_path: entry.encode()})


def _get_workspace_file_path(index: SessionIndex) -> Path:
    return index.home.storages / "workspace.json"


def _inspect_workspace_file(index: SessionIndex) -> _WorkspaceInspection | None:
    """Return the repaired document and its defects. None if the file is missing, a link, or of an unknown version."""
    path = _get_workspace_file_path(index)
    if not path.is_file() or path.is_symlink():
        return None
    content = path.read_bytes()
    document: Json = json.loads(content)
    if document["unit"]["version"] not in sidebar.WORKSPACE_FILE_VERSIONS:
        return None
    defects = []
    if json.detect_encoding(content) != "utf-8":
        defects.append((Message("startup.workspaces-encoding"), Message("startup.workspaces-encoding-repair")))
    if document.get("global") is not None:  # without it, the host starts from its defaults
        if _add_required_keys(document):
            defects.append((Message("doctor.workspaces-incomplete"), Message("startup.workspaces-keys-repair")))
        if count := _remove_repeated_members(index, document):
            cause = Message("startup.workspaces-repeated", n=count)
            defects.append((cause, Message("startup.workspaces-repeated-repair")))
    return _WorkspaceInspection(document, defects)


def _add_required_keys(document: Json) -> bool:
    """Add `initialized` and `workspaceIds` to `document`. Return whether either was missing."""
    state, workspaces = document["global"], document["tables"].get("workspaces", {})
    order = state.get("workspaceIds")
    if isinstance(state.get("initialized"), bool) and isinstance(order, list):
        return False
    ordered_ids = [id for id in order if id in workspaces] if isinstance(order, list) else []
    state |= {"initialized": True, "workspaceIds": list(dict.fromkeys([*ordered_ids, *workspaces.keys()]))}
    return True


def _remove_repeated_members(index: SessionIndex, document: Json) -> int:
    """Keep each session in one workspace: that of its project, else the first. Return how many were repeated."""
    workspaces = document["tables"].get("workspaces", {}).values()
    candidates: dict[str, list[Json]] = {}
    for workspace in workspaces:
        for session_id in msgspec.convert(workspace["sessionIds"], list[str]):
            candidates.setdefault(session_id, []).append(workspace)
    owners = {}
    for session_id, listing_workspaces in candidates.items():
        if len(listing_workspaces) > 1:
            header = index.get_header(session_id)
            project = os.path.realpath(header.cwd) if header and header.cwd else None
            matches = (one for one in listing_workspaces if sidebar.get_workspace_path(document, one) == project)
            owners[session_id] = next(matches, listing_workspaces[0])
    for workspace in workspaces:
        member_ids = dict.fromkeys(workspace["sessionIds"])
        workspace["sessionIds"] = [id for id in member_ids if owners.get(id, workspace) is workspace]
    return len(owners)


def _match_workspaces(index: SessionIndex, document: Json) -> dict[str, str]:
    """Return, for each ungrouped conversation that is not archived, the id of the only workspace at its project."""
    state = document.get("global")
    if not state or not state["initialized"]:
        return {}  # the host groups the sessions itself at its next start
    excluded_ids = set(state.get("archivedSessionIds", []))
    workspace_ids_by_path: dict[str, list[str]] = {}
    for workspace_id, workspace in document["tables"].get("workspaces", {}).items():
        excluded_ids.update(workspace["sessionIds"])
        workspace_ids_by_path.setdefault(sidebar.get_workspace_path(document, workspace), []).append(workspace_id)
    ungrouped = {}
    for session_id in index.directories.keys() - excluded_ids:
        header = index.get_header(session_id)
        if header and header.id == session_id and not header.parent_id:
            workspace_ids = workspace_ids_by_path.get(header.cwd, [])
            if len(workspace_ids) == 1 and os.path.isdir(header.cwd):
                ungrouped[session_id] = workspace_ids[0]
    return ungrouped
