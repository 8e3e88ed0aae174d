"""Read-only commands over conversations and agents: `sessions`, `list`, `show`."""

from argparse import ArgumentParser, Namespace

from dsh_custodian import text
from dsh_custodian.cli import arguments, output
from dsh_custodian.cli.commands import Command
from dsh_custodian.cli.output import Cell, Column, detect_language, translate
from dsh_custodian.errors import CustodianError
from dsh_custodian.home.index import SessionIndex
from dsh_custodian.messages import Message, render
from dsh_custodian.operations.listing import (
    Agent,
    ListRequest,
    ListResult,
    SessionsRequest,
    SessionsResult,
    list_agents,
    list_sessions,
)
from dsh_custodian.operations.show import (
    MAX_TEXT_LENGTH,
    ShowRequest,
    ShowResult,
    TranscriptResult,
    get_transcript,
    show_session,
)
from dsh_custodian.planning.conversations import ConversationRow

_SESSION_COLUMNS = (
    Column(Message("cli.column-id")),
    Column(Message("cli.column-active")),
    Column(Message("conversations.column-agents")),
    Column(Message("cli.column-size")),
    Column(Message("conversations.column-project"), can_shrink=True),
    Column(Message("conversations.column-title"), can_shrink=True),
)

_AGENT_DETAIL_COLUMNS = (
    Column(Message("cli.column-kind"), can_hide=True),
    Column(Message("cli.column-state")),
    Column(Message("cli.column-size")),
    Column(Message("cli.column-active"), can_hide=True),
    Column(Message("cli.column-id")),
)

_TASK_STATUSES = {
    "pending": Message("conversations.task-pending"),
    "in_progress": Message("conversations.task-in-progress"),
    "completed": Message("conversations.task-completed"),
}


def _add_sessions_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--search", metavar="TEXT", default="", help=translate("conversations.help-search"))
    parser.add_argument("--project", metavar="TEXT", default="", help=translate("conversations.help-project-part"))
    parser.add_argument("--since", metavar="AGE", type=arguments.parse_age, help=translate("conversations.help-since"))
    parser.add_argument(
        "--older-than", metavar="AGE", type=arguments.parse_age, help=translate("conversations.help-older-than")
    )
    parser.add_argument("--archived", action="store_true", help=translate("conversations.help-archived"))
    parser.add_argument("--running", action="store_true", help=translate("stopping.help-running"))
    parser.add_argument("--with-agents", action="store_true", help=translate("conversations.help-with-agents"))
    parser.add_argument(
        "--sort",
        type=text.normalize_text,
        choices=("activity", "size"),
        default="activity",
        help=translate("conversations.help-sort"),
    )
    parser.add_argument("--limit", metavar="N", type=arguments.parse_count, help=translate("conversations.help-limit"))


def _run_sessions(args: Namespace) -> None:
    request = SessionsRequest(
        search=args.search,
        project=args.project,
        since=args.since,
        older_than=args.older_than,
        with_agents=args.with_agents,
        archived=args.archived,
        running=args.running,
        sort=args.sort,
        limit=args.limit,
    )
    result = args.router.run(list_sessions, request)
    for problem in result["problems"]:
        output.print_warning(problem["message"])
    output.print_result(args, result, lambda result: _print_sessions(result, args))


def _print_sessions(result: SessionsResult, args: Namespace) -> None:
    rows, total = result["sessions"], result["total"]
    if not total["conversations"]:
        is_empty = not SessionIndex(args.home).directories
        empty_home_message = Message("conversations.none-in", path=args.home.sessions)
        output.print_line(empty_home_message if is_empty else Message("conversations.none-match"))
        if args.search and not is_empty:
            output.print_warning(Message("search.content-hint"))
    elif output.is_terminal():
        # A prefix must be unique among all sessions, including those that the filters exclude.
        short_ids = output.abbreviate_ids(SessionIndex(args.home).directories.keys() | {row["id"] for row in rows})
        output.print_table(_SESSION_COLUMNS, [_make_terminal_row(row, short_ids[row["id"]]) for row in rows])
        key = "conversations.total-limited" if len(rows) < total["conversations"] else "conversations.total"
        output.print_line(
            Message(key, shown=len(rows), n=total["conversations"], agents=total["children"], size=total["size"])
        )
    else:
        output.print_table(
            _SESSION_COLUMNS,
            [[row["id"], *_make_statistics_cells(row), row["project"], _describe_title(row)] for row in rows],
        )


def _make_terminal_row(row: ConversationRow, short_id: str) -> list[Cell]:
    """Return the cells of `row`, with only the last component of the project path, which truncation would cut."""
    project = row["project"].replace("\\", "/").rstrip("/").rpartition("/")[2] or row["project"]
    state = _describe_state(row)
    title = (
        Message("conversations.title-with-state", state=state, title=_describe_title(row))
        if state
        else _describe_title(row)
    )
    return [short_id, *_make_statistics_cells(row), project, title]


def _make_statistics_cells(row: ConversationRow) -> list[Cell]:
    return [output.describe_time_since(row["last_activity"]), str(row["children"]), text.format_size(row["size"])]


def _describe_title(row: ConversationRow) -> Cell:
    return Message("conversations.unreadable-title", cause=row["problem"]) if row["problem"] else row["title"]


def _describe_state(row: ConversationRow) -> Message | None:
    if row["running"]:
        return Message("conversations.state-running")
    if row["pinned"]:
        return Message("conversations.state-pinned")
    if row["archived"]:
        return Message("conversations.state-archived")
    return Message("conversations.state-open") if row["open"] else None


def _add_list_arguments(parser: ArgumentParser) -> None:
    arguments.add_session_argument(parser)


def _run_list(args: Namespace) -> None:
    listing = args.router.run(list_agents, ListRequest(session=arguments.require_session(args)))
    if removed := listing["removed"]:
        raise CustodianError(
            "unknown-session", "agents.unknown-session.in-trash", name=removed["name"], entry=removed["entry"]
        )
    output.print_result(args, listing, print_agent_list)


def print_agent_list(listing: ListResult) -> None:
    census = Message("results.census", teammates=len(listing["teammates"]), subagents=len(listing["subagents"]))
    title = f" ({listing['title']})" if listing["title"] else ""
    session = output.abbreviate_ids([listing["session"]])[listing["session"]]
    output.print_line(Message("cli.list-heading", session=f"{session}{title}", census=census))
    agents = _flatten_agent_tree(listing)
    if not agents:
        return
    ids = output.abbreviate_ids(agent["id"] for _, agent in agents)
    if output.is_terminal():
        rows = [
            [branch + _format_agent_title(agent), *_make_agent_detail_cells(agent), ids[agent["id"]]]
            for branch, agent in agents
        ]
        output.print_table([Column(Message("cli.column-agent"), can_shrink=True), *_AGENT_DETAIL_COLUMNS], rows)
    else:
        name, label, parent, depth = (
            Column(Message(f"cli.column-{key}")) for key in ("name", "label", "parent", "depth")
        )
        rows = [
            [
                agent["name"] or "",
                agent["label"],
                *_make_agent_detail_cells(agent),
                agent["id"],
                agent["parent"],
                str(agent["depth"]),
            ]
            for _, agent in agents
        ]
        output.print_table([name, label, *_AGENT_DETAIL_COLUMNS, parent, depth], rows)
    for _, agent in agents:
        if agent["problem"]:
            output.print_warning(agent["problem"])


def _format_agent_title(agent: Agent) -> str:
    return ": ".join(filter(None, (agent["name"], agent["label"]))) or "-"


def _make_agent_detail_cells(agent: Agent) -> list[Cell]:
    kind = Message("cli.subagent")
    if agent["teammate"]:
        is_known = agent["phase"] in ("active", "provisioning", "failed")
        kind = Message(f"cli.teammate-{agent['phase'] if is_known else 'active'}")
    active = output.describe_time_since(agent["last_activity"]) if agent["last_activity"] else "-"
    return [kind, Message(f"results.state-{agent['state']}"), text.format_size(agent["size"]), active]


def _flatten_agent_tree(listing: ListResult) -> list[tuple[str, Agent]]:
    """Return `(branch prefix, agent)` in depth-first order.

    The prefixes are ASCII because box-drawing characters are double width in Chinese terminals.
    """
    children: dict[str, list[Agent]] = {}
    for agent in (*listing["teammates"], *listing["subagents"]):
        children.setdefault(agent["parent"], []).append(agent)
    ordered = []
    stack = [("", "", agent) for agent in reversed(children.get(listing["session"], []))]
    while stack:
        branch, indent, agent = stack.pop()
        ordered.append((branch, agent))
        for index, child in enumerate(reversed(children.get(agent["id"], []))):
            stack.append((indent + ("|- " if index else "`- "), indent + ("|  " if index else "   "), child))
    return ordered


def _add_show_arguments(parser: ArgumentParser) -> None:
    arguments.add_session_argument(parser)
    parser.add_argument("--target", metavar="T", help=translate("conversations.help-show-target"))
    parser.add_argument("--transcript", action="store_true", help=translate("transcript.help"))


def _run_show(args: Namespace) -> None:
    request = ShowRequest(session=arguments.require_session(args), target=args.target)
    if args.transcript:
        output.print_result(args, args.router.run(get_transcript, request), _print_transcript)
    else:
        output.print_result(args, args.router.run(show_session, request), _print_session_summary)


def _print_transcript(result: TranscriptResult) -> None:
    output.write_stdout("\n\n".join(render(block, detect_language()) for block in result["blocks"]))
    if not result["complete"]:
        output.print_warning(Message("transcript.damaged"))


def _print_session_summary(result: ShowResult) -> None:
    output.print_lines(_describe_fields(result))
    if result["tasks"]:
        output.print_line()
        output.print_line(Message("conversations.field-tasks"))
    for task in result["tasks"]:
        status = _TASK_STATUSES.get(task["status"], task["status"])
        output.print_line(Message("conversations.field-task", subject=task["subject"], status=status), indent=2)
    _print_text_block(Message("conversations.field-prompt"), result["prompt"])
    _print_text_block(Message("conversations.field-answer"), result["answer"])
    if result["shortened"]:
        output.print_line(Message("conversations.shortened", n=MAX_TEXT_LENGTH))
    if result["problem"]:
        output.print_warning(result["problem"])


def _describe_fields(result: ShowResult) -> list[Message]:
    if result["parent"]:
        fields = [Message("conversations.field-agent", title=result["name"] or result["label"] or result["title"])]
    else:
        fields = [Message("conversations.field-conversation", title=result["title"])]
    fields.append(Message("conversations.field-id", id=result["id"]))
    if result["entry"]:
        fields.append(Message("conversations.field-entry", entry=result["entry"]))
    fields.append(Message("conversations.field-outcome", outcome=result["outcome_text"], n=result["turns"]))
    if result["last_activity"]:
        fields.append(Message("conversations.field-active", when=output.describe_time_since(result["last_activity"])))
    if result["cwd"]:
        fields.append(Message("conversations.field-cwd", path=result["cwd"]))
    fields.append(Message("conversations.field-size", size=result["size"], n=result["descendants"]))
    return fields


def _print_text_block(heading: Message, body: str) -> None:
    """Print `body` under `heading`, indented so that its lines cannot be mistaken for the command's own."""
    if body:
        output.print_line()
        output.print_line(heading)
        output.print_lines(body.expandtabs(4).splitlines(), indent=2)


COMMANDS = [
    Command(
        name="sessions",
        summary=Message("conversations.sessions-summary"),
        examples=[
            "dsh-custodian sessions",
            "dsh-custodian sessions --sort size --limit 10",
            "dsh-custodian sessions --project my-app --since 7d",
            "dsh-custodian sessions --archived --older-than 90d",
        ],
        add_arguments=_add_sessions_arguments,
        run=_run_sessions,
    ),
    Command(
        name="list",
        summary=Message("cli.list"),
        examples=["dsh-custodian list 3f2a", 'dsh-custodian list "catalyst screening" --json'],
        add_arguments=_add_list_arguments,
        run=_run_list,
    ),
    Command(
        name="show",
        summary=Message("conversations.show-summary"),
        examples=[
            "dsh-custodian show 3f2a",
            "dsh-custodian show 3f2a --target dft-runner",
            "dsh-custodian show 3f2a --transcript",
        ],
        add_arguments=_add_show_arguments,
        run=_run_show,
    ),
]
