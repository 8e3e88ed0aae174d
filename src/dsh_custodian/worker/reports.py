"""The results of changes as lines of text, for the command line, the model and the GUI alike.

With `for_gui`, a report omits what only a terminal or a model can use: full ids, internal paths and commands.
"""

from collections import Counter
from collections.abc import Iterator

from dsh_custodian.messages import Message
from dsh_custodian.operations.processes import CloseResult
from dsh_custodian.operations.remove import PruneResult, RemoveResult
from dsh_custodian.operations.restore import RestoreResult
from dsh_custodian.operations.stop import StopAllResult, StoppedSession, StopResult
from dsh_custodian.planning.deletion import DeleteResult
from dsh_custodian.planning.moving import MovedItem, MoveResult
from dsh_custodian.planning.names import describe_agent, describe_conversation, format_display_name, quote_conversation
from dsh_custodian.planning.purge import EmptyTrashResult
from dsh_custodian.planning.removal import RemovalSummary


def report_stop(result: StopResult, *, for_gui: bool = False) -> Iterator[Message]:
    for agent in result["stopped"]:
        yield Message("results.stopped", agent=describe_agent(agent, full_id=not for_gui))
    for agent in result["inactive"]:
        yield Message("results.not-running", agent=describe_agent(agent, full_id=not for_gui))
    yield from _report_dropped_messages(result)
    yield from _report_leftovers(result, for_gui)


def report_stop_all(result: StopAllResult, *, for_gui: bool = False) -> Iterator[Message]:
    if not result["sessions"] and not result["skipped"]:
        yield Message("stopping.nothing-running")
    for stopped in result["sessions"]:
        yield Message("stopping.stopped", scope=stopped["description"], parts=list(_list_stopped_parts(stopped)))
    yield from _report_dropped_messages(result)
    yield from _report_leftovers(result, for_gui)


def _list_stopped_parts(stopped: StoppedSession) -> Iterator[Message]:
    if stopped["turn"]:
        yield Message("stopping.part-turn")
    if stopped["goals"]:
        yield Message("stopping.part-goals", n=len(stopped["goals"]))
    if agents := stopped["agents"]:
        yield Message("stopping.part-agents", n=len(agents), names=list(map(format_display_name, agents)))
    if stopped["jobs"]:
        yield Message("stopping.part-jobs", n=len(stopped["jobs"]))


def report_removal(result: RemoveResult, *, for_gui: bool = False) -> Iterator[Message]:
    is_dry_run = result["dry_run"]
    yield from report_removed_agents(result, for_gui=for_gui)
    for agent in result["stopped"]:
        yield Message(
            "results.would-stop" if is_dry_run else "results.was-stopped",
            agent=describe_agent(agent, full_id=not for_gui),
        )
    yield from _report_dropped_messages(result)
    for path in [] if for_gui else result["deleted"]:
        yield Message("results.would-also-delete" if is_dry_run else "results.also-deleted", path=path)
    if result["mode"] == "purge":
        yield Message("results.would-free" if is_dry_run else "results.freed", size=result["freed"])
    yield from result["kept"]
    yield from _report_leftovers(result, for_gui)


def report_removed_agents(result: RemovalSummary, *, for_gui: bool = False) -> Iterator[Message]:
    tense = "would" if result["dry_run"] else "did"
    for agent in result["agents"]:
        name = describe_agent(agent, full_id=not for_gui)
        if agent["descendants"]:
            name = Message("results.with-descendants", agent=name, n=len(agent["descendants"]))
        yield Message(f"results.{tense}-{result['mode']}", agent=name, size=agent["size"])
        for task in agent["tasks"]:
            yield Message(f"results.{tense}-release", id=task["id"], subject=task["subject"])


def make_purge_question(plan: RemoveResult) -> Message:
    named_count = len(plan["agents"])
    return Message(
        "results.purge-question", n=named_count, descendants=plan["agent_count"] - named_count, size=plan["freed"]
    )


def report_restoration(result: RestoreResult, *, for_gui: bool = False) -> Iterator[Message]:
    conversations = result["conversations"]
    if for_gui and len(conversations) > 1:
        titles = [quote_conversation(conversation["id"], conversation["title"]) for conversation in conversations]
        yield Message("results.restored-conversations", n=len(titles), titles=titles)
    else:
        for conversation in conversations:
            yield Message("results.restored", what=describe_conversation(conversation["id"], conversation["title"]))
    for agent in result["agents"]:
        yield Message("results.restored", what=describe_agent(agent, full_id=not for_gui))
    for agent in result["nested"]:
        yield Message("restoring.nested", agent=describe_agent(agent, full_id=not for_gui))
    for team in result["overfull_teams"]:
        key = "restoring.overfull.assumed" if team["assumed"] else "restoring.overfull"
        yield Message(key, n=team["teammates"], limit=team["limit"], excess=team["teammates"] - team["limit"] + 1)
    for renamed in result["renamed"]:
        yield Message("results.renamed", old_name=renamed["old_name"], name=renamed["name"])
    for task in result["released_tasks"]:
        yield Message("results.stays-released", id=task["id"], subject=task["subject"])
    for destination, titles in _group_by_destination(result["undone_moves"]).items():
        yield Message("move.moved-back", n=len(titles), destination=destination, titles=titles)
    for item in result["undone_moves"]:
        if not item["id"]:
            yield Message("move.moved-back.workspaces", destination=item["destination"])
    for repair in result["undone_repairs"]:
        subject = describe_conversation(repair["id"], repair["title"]) if repair["id"] else None
        yield Message("findings.undone", what=subject) if subject else Message("findings.undone.home")
    for path in [] if for_gui else result["files"]:
        yield Message("results.put-back", path=path)
    if result["cancelled"]:
        yield Message("errors.interrupted.between-steps")


def report_move(result: MoveResult) -> Iterator[Message]:
    for destination, titles in _group_by_destination(result["moved"]).items():
        yield Message("move.moved", n=len(titles), destination=destination, titles=titles)
    for workspace in result["workspaces"]:
        yield Message("move.moved-workspace", title=workspace["title"], destination=workspace["destination"])
    if result["tasks"]:
        yield Message("move.moved-tasks", n=result["tasks"])
    yield from result["kept"]


def _group_by_destination(items: list[MovedItem]) -> dict[str, list[Message]]:
    """Return the quoted titles of the conversations among `items`, by the directory that they have moved to."""
    titles: dict[str, list[Message]] = {}
    for item in items:
        if item["id"]:
            titles.setdefault(item["destination"] or "-", []).append(quote_conversation(item["id"], item["title"]))
    return titles


def summarize_deletion(deletion: DeleteResult) -> Message:
    count = len(deletion["deleted"])
    size = deletion["freed"] if deletion["purge"] else deletion["size"]
    if deletion["dry_run"]:
        key = "conversations.would-purge" if deletion["purge"] else "conversations.would-trash"
        return Message(key, n=count, size=size)
    titles = [quote_conversation(one["id"], one["title"]) for one in deletion["deleted"]]
    key = "conversations.purged" if deletion["purge"] else "conversations.trashed"
    return Message(key, n=count, size=size, titles=titles)


def describe_emptied_amount(emptying: EmptyTrashResult) -> Message:
    key = "cli.entries-and-backups" if emptying["backups"] else "cli.entries"
    return Message(key, entries=len(emptying["entries"]), backups=len(emptying["backups"]), size=emptying["size"])


def describe_pruned_amount(pruning: PruneResult) -> Message:
    agents = sum(removal["agent_count"] for removal in pruning["removals"])
    return Message("cli.agents", n=agents, size=pruning["freed"] if is_purging_prune(pruning) else pruning["size"])


def is_purging_prune(pruning: PruneResult) -> bool:
    return any(removal["mode"] == "purge" for removal in pruning["removals"])


def report_closed_processes(result: CloseResult) -> Iterator[Message]:
    for row in result["closed"]:
        key = "processes.close-forced" if row["forced"] else "processes.close-closed"
        yield Message(key, program=row["program"], pid=row["pid"], memory=row["memory"])


def report_surviving_processes(result: CloseResult) -> Iterator[Message]:
    for row in result["survivors"]:
        yield Message("processes.close-survivor", program=row["program"], pid=row["pid"])


def _report_dropped_messages(result: StopResult | StopAllResult | RemoveResult) -> Iterator[Message]:
    counts = Counter((format_display_name(message["agent"]), message["sender"]) for message in result["dropped"])
    for (agent, sender), count in counts.items():
        yield Message(
            "results.would-drop" if result["dry_run"] else "results.dropped", n=count, agent=agent, sender=sender
        )


def _report_leftovers(result: StopResult | StopAllResult | RemoveResult, for_gui: bool) -> Iterator[Message]:
    for process in result["processes"]:
        yield Message(
            "results.left-running-gui" if for_gui else "results.left-running",
            program=process["program"],
            pid=process["pid"],
        )
