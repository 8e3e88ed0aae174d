"""The model's tools. Each starts from the calling session, so it can reach only the caller's descendants.

Every model request pays for the descriptions, so they are short.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any, NamedTuple, get_type_hints

from msgspec import Meta

from dsh_custodian.errors import CustodianError
from dsh_custodian.messages import LANGUAGES, Language, Message
from dsh_custodian.operations import TOOL
from dsh_custodian.operations.listing import Agent, ListRequest, list_agents
from dsh_custodian.operations.remove import RemoveRequest, RemoveResult, remove_agents
from dsh_custodian.operations.restore import (
    ListRemovedRequest,
    RemovedAgentRow,
    RestoreRequest,
    list_removed_agents,
    restore_from_trash,
)
from dsh_custodian.operations.stop import StopAllRequest, StopRequest, stop_agents, stop_everything
from dsh_custodian.planning.names import describe_agent, format_display_name
from dsh_custodian.planning.removal import RemovalMode
from dsh_custodian.text import escape_unprintable, truncate_text
from dsh_custodian.transaction.consent import Request, run_with_consent
from dsh_custodian.transaction.context import Context
from dsh_custodian.worker import reports
from dsh_custodian.worker.registry import parse_request

_MAX_LINE_COUNT = 60
_MAX_LINE_LENGTH = 400
_MAX_LABEL_LENGTH = 80
# A repeated question appears where the first one was, so it must come later than the second click of a double click.
_REPEATED_QUESTION_DELAY_SECONDS = 1.5


class ToolCall(NamedTuple):
    context: Context
    session_id: str  # of the caller
    call_id: str  # by which the plugin knows whom to ask


_Targets = Annotated[list[str], Meta(description="Name, path (outer/inner), label or session id; or a list")]


class RestoreArguments(Request, frozen=True, kw_only=True):
    target: _Targets = []


class StopArguments(Request, frozen=True, kw_only=True):
    target: _Targets = []
    all: Annotated[bool, Meta(description="Instead of target: all your descendants and their jobs")] = False


class RemoveArguments(Request, frozen=True, kw_only=True):
    target: _Targets
    purge: Annotated[bool, Meta(description="Delete permanently; asks the user")] = False
    keep_files: Annotated[bool, Meta(description="Only unlist it")] = False
    dry_run: Annotated[bool, Meta(description="Only show the plan")] = False


def run_list_tool(call: ToolCall, arguments: Request) -> Iterator[Message]:
    result = list_agents.run(call.context, ListRequest(session=call.session_id), TOOL)
    teammates, subagents = result["teammates"], result["subagents"]
    agents = [*teammates, *subagents]
    if len(agents) >= _MAX_LINE_COUNT - 1:  # not all fit, so the most relevant come first
        agents.sort(key=lambda agent: (not agent["teammate"], not agent["resident"], -(agent["last_activity"] or 0)))
    yield from map(_describe_agent, agents)
    if teammates and (limit := call.context.host.get_team_member_limit()):
        yield Message("tools.seats", used=sum(agent["depth"] == 1 for agent in teammates), limit=limit)
    counts = Message("results.census", teammates=len(teammates), subagents=len(subagents))
    yield Message("tools.total", census=counts, running=sum(agent["running"] for agent in agents))


def run_stop_tool(call: ToolCall, arguments: StopArguments) -> Iterator[Message]:
    if arguments.all:
        if arguments.target:
            raise CustodianError("bad-request", "requests.bad-request.conflict", first="target", second="all")
        request = StopAllRequest(session=call.session_id, descendants_only=True)
        yield from reports.report_stop_all(stop_everything.run(call.context, request, TOOL))
        return
    result = stop_agents.run(call.context, StopRequest(session=call.session_id, targets=arguments.target), TOOL)
    yield from reports.report_stop(result)
    if any(agent["teammate"] for agent in (*result["stopped"], *result["inactive"])):
        yield Message("tools.keeps-seat" if call.context.host.get_team_member_limit() else "tools.keeps-name")


def run_remove_tool(call: ToolCall, arguments: RemoveArguments) -> Iterator[Message]:
    if arguments.purge and arguments.keep_files:
        raise CustodianError("bad-request", "requests.bad-request.conflict", first="purge", second="keep_files")
    mode: RemovalMode = "purge" if arguments.purge else "keep-files" if arguments.keep_files else "trash"
    request = RemoveRequest(session=call.session_id, targets=arguments.target, mode=mode, dry_run=arguments.dry_run)

    def run(request: RemoveRequest) -> RemoveResult:
        call.context.refresh_index()  # the user may have taken minutes to answer
        return remove_agents.run(call.context, request, TOOL)

    if remove_agents.needs_consent(request) and not request.dry_run:
        result = run_with_consent(run, request, lambda plan, is_repeated: _ask_user(call, plan, is_repeated))
    else:
        result = remove_agents.run(call.context, request, TOOL)
    yield from reports.report_removal(result)
    if result["entry"]:
        yield Message("tools.undo")


def run_restore_tool(call: ToolCall, arguments: RestoreArguments) -> Iterator[Message]:
    if not arguments.target:
        agents = list_removed_agents.run(call.context, ListRemovedRequest(session=call.session_id), TOOL)["agents"]
        yield from map(_describe_removed_agent, agents)
        yield Message("restoring.tool-total", n=len(agents))
        return
    result = restore_from_trash.run(
        call.context, RestoreRequest(session=call.session_id, targets=arguments.target), TOOL
    )
    yield from reports.report_restoration(result)
    for item in result["skipped"]:
        yield Message("results.not-restored", cause=item["message"])


class Tool(NamedTuple):
    function: Callable[[ToolCall, Any], Iterable[Message]]
    description: str

    @property
    def arguments_type(self) -> Any:
        return get_type_hints(self.function)["arguments"]


TOOLS = {
    "agent_list": Tool(
        run_list_tool, "List your teammates and subagents: ids, state, idle time, tasks and seats used."
    ),
    "agent_stop": Tool(
        run_stop_tool, "Cancel an agent's turn, drop its unread messages and unload it. A teammate keeps its team seat."
    ),
    "agent_remove": Tool(
        run_remove_tool, "Stop an agent and move it and its descendants to the trash, freeing its name and team seat."
    ),
    "agent_restore": Tool(run_restore_tool, "Bring a removed agent back from the trash. Without target, list them."),
}


def run_tool(call: ToolCall, name: str, arguments: object) -> str:
    """Run a tool, and return its output with a bounded number of lines."""
    tool = TOOLS[name]
    lines = list(tool.function(call, parse_request(tool.arguments_type, arguments)))
    if len(lines) > _MAX_LINE_COUNT + 1:  # the last two lines hold the totals
        lines[_MAX_LINE_COUNT - 2 : -2] = [Message("tools.more", n=len(lines) - _MAX_LINE_COUNT)]
    return "\n".join(truncate_text(escape_unprintable(line.render()), _MAX_LINE_LENGTH) for line in lines)


def _describe_agent(agent: Agent) -> Message:
    kind = Message("tools.subagent")
    if agent["teammate"]:
        kind = Message("tools.teammate", name=agent["name"], phase=agent["phase"] or "active")
    elif agent["path"]:
        kind = Message("tools.named-subagent", path=agent["path"])
    label = truncate_text(agent["label"], _MAX_LABEL_LENGTH)
    if agent["last_activity"] and not agent["running"]:
        label += Message("tools.idle", seconds=time.time() - agent["last_activity"] / 1000).render()
    if agent["tasks"]:
        label += Message("tools.tasks", tasks=[f"{task['id']} {task['subject']}" for task in agent["tasks"]]).render()
    parent = Message("tools.under", parent=agent["parent"]) if agent["depth"] > 1 else ""
    state = Message(f"results.state-{agent['state']}")
    return Message("tools.line", id=agent["id"], kind=kind, state=state, facts=parent, label=label)


def _describe_removed_agent(agent: RemovedAgentRow) -> Message:
    description = describe_agent(agent, full_id=True)
    if agent["holder"]:
        return Message("restoring.tool-line.nested", agent=description, holder=format_display_name(agent["holder"]))
    return Message("restoring.tool-line", agent=description, seconds=time.time() - agent["removed"] / 1000)


def _ask_user(call: ToolCall, plan: RemoveResult, is_repeated: bool) -> None:
    if is_repeated:
        time.sleep(_REPEATED_QUESTION_DELAY_SECONDS)
    cards: dict[str, object] = {language: _make_card(plan, is_repeated, language) for language in LANGUAGES}
    answer = call.context.host.request_confirmation(call.call_id, cards)
    if answer["outcome"] != "yes":
        reason = Message(f"tools.answer-{answer['outcome']}", reply=answer.get("reply"))
        raise CustodianError("purge-not-confirmed", "tools.purge-not-confirmed", why=reason)


def _make_card(plan: RemoveResult, is_repeated: bool, language: Language) -> dict[str, object]:
    question = [*([Message("results.plan-changed")] if is_repeated else []), reports.make_purge_question(plan)]
    lines = [*(effect["text"] for effect in plan["effects"]), *plan["kept"]]
    return {
        "question": " ".join(part.render(language) for part in question),
        "lines": [escape_unprintable(line.render(language)) for line in lines],
        "yes": Message("tools.yes").render(language),
        "no": Message("tools.no").render(language),
    }
