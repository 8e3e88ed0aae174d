"""Moving conversations to another project directory: some by name, or all of a project that was renamed."""

from typing import TypedDict

import msgspec

from dsh_custodian.errors import CustodianError, SkippedItem, describe_skipped
from dsh_custodian.home import sidebar
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.layout import is_local_directory, parse_directory_argument, resolve_links
from dsh_custodian.messages import Message
from dsh_custodian.operations import CLI, GUI, declare_operation
from dsh_custodian.planning.moving import (
    Mover,
    MoveResult,
    MoveTarget,
    ProjectRename,
    SingleDirectory,
    make_empty_result,
)
from dsh_custodian.planning.names import quote_conversation
from dsh_custodian.planning.resolver import SessionResolver
from dsh_custodian.state import hosts
from dsh_custodian.state.journal import NO_CONVERSATION
from dsh_custodian.state.paths import make_unique_name
from dsh_custodian.transaction.consent import ConsentRequest, Request
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.runner import run_planned_batch


class MoveRequest(ConsentRequest, frozen=True, kw_only=True):
    destination: str  # an existing directory
    sessions: list[str] = []
    source: str | None = None  # move what is at or below this directory, and its workspaces; of `sessions`, if given
    batch: str | None = None


class WorkspaceRow(TypedDict):
    title: str
    directory: str


class WorkspacesResult(TypedDict):
    workspaces: list[WorkspaceRow]


@declare_operation(
    "move", callers={CLI, GUI}, writes=True, runs_in_host=True, needs_consent=lambda request: request.source is not None
)
def move_conversations(context: Context, request: MoveRequest) -> MoveResult:
    """Move the workspaces of a renamed project, and then each conversation, every one in its own transaction."""
    index, target = context.index, _parse_target(request)
    batch = request.batch or f"move-{make_unique_name(context.home)}"
    mover = Mover(context, target, batch, request.get_agreed_keys())
    if isinstance(target, ProjectRename) and not request.sessions:
        item_ids = [NO_CONVERSATION, *_list_conversations_of_project(index, target)]
    else:
        item_ids = _resolve_conversations(index, request.sessions)

    def move_item(item_id: str, dry_run: bool) -> MoveResult:
        if item_id == NO_CONVERSATION and isinstance(target, ProjectRename):
            return mover.move_workspaces(target, dry_run=dry_run)
        if context.is_open_elsewhere(item_id):
            forwarded = msgspec.structs.replace(request, sessions=[item_id], batch=batch, dry_run=dry_run)
            return move_conversations.forward(context, forwarded, item_id)
        return mover.move_conversation(item_id, dry_run=dry_run)

    total = make_empty_result(dry_run=request.dry_run)
    run_planned_batch(context, request, item_ids, move_item, total, raise_errors=len(item_ids) == 1)
    if item_ids == [NO_CONVERSATION] and not total["effects"]:
        raise CustodianError("unknown-session", "move.unknown-session.project", path=request.source)
    total["skipped"] = [_add_title(index, item) for item in total["skipped"]]
    total["batch"] = batch if total["effects"] and not request.dry_run else None
    if total["batch"] and not context.host.is_running and hosts.is_any_host_running(context.home):
        total["kept"].append(Message("move.restart"))
    return total


@declare_operation("workspaces", callers={GUI}, writes=False, runs_in_host=False)
def list_workspaces(context: Context, request: Request) -> WorkspacesResult:
    """Return the workspaces that a conversation can move to, which are those whose directory exists."""
    workspaces = sidebar.read_sidebar(context.home).workspaces.values()
    titles = {one.directory: one.title for one in reversed(workspaces) if is_local_directory(one.directory)}
    return {"workspaces": [{"title": title, "directory": directory} for directory, title in sorted(titles.items())]}


def _parse_target(request: MoveRequest) -> MoveTarget:
    destination = parse_directory_argument(request.destination, allow_relative=False)
    source = None if request.source is None else parse_directory_argument(request.source, allow_relative=False)
    if source == "" or not (source or request.sessions):
        raise CustodianError("bad-request", "move.bad-request.nothing-named")
    if not is_local_directory(destination):
        raise CustodianError("bad-request", "move.bad-request.no-directory", path=destination or "-")
    destination = resolve_links(destination)
    return ProjectRename(source, destination) if source else SingleDirectory(destination)


def _list_conversations_of_project(index: SessionIndex, rename: ProjectRename) -> list[str]:
    index.require_all_readable()
    headers = {session_id: index.get_header(session_id) for session_id in index.list_conversation_ids()}
    projects = {header.cwd for header in headers.values() if header}
    moved_projects = {project for project in projects if rename.get_destination(project)}
    return [session_id for session_id, header in headers.items() if header and header.cwd in moved_projects]


def _resolve_conversations(index: SessionIndex, queries: list[str]) -> list[str]:
    resolver = SessionResolver(index)
    session_ids = list(dict.fromkeys(map(resolver.resolve_present, queries)))
    for session_id in session_ids:
        if (conversation_id := index.get_conversation_id(session_id)) != session_id:
            title = quote_conversation(conversation_id, index.get_title(conversation_id))
            raise CustodianError("not-a-conversation", "move.not-a-conversation", session=session_id, title=title)
    return session_ids


def _add_title(index: SessionIndex, item: SkippedItem) -> SkippedItem:
    if item["session"] == NO_CONVERSATION:
        return item
    title = quote_conversation(item["session"], index.get_title(item["session"]))
    error = CustodianError(item["code"], "move.not-moved", title=title, cause=item["message"])
    return describe_skipped(item["session"], error)
