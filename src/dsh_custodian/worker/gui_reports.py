"""The report that a GUI route adds to the result of a change. The client displays its lines as they are."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypedDict

from dsh_custodian.messages import Message
from dsh_custodian.operations.disk_space import CleanResult
from dsh_custodian.operations.doctor import RepairResult
from dsh_custodian.operations.processes import CloseResult
from dsh_custodian.operations.remove import PruneResult
from dsh_custodian.operations.upgrade import UpgradeResult
from dsh_custodian.planning.deletion import DeleteResult
from dsh_custodian.planning.purge import EmptyTrashResult
from dsh_custodian.worker import reports

_MAX_LINE_COUNT = 100  # of the lines about what was done, and again of those about what was skipped
_CANCELLED = Message("errors.interrupted.between-steps")


class GuiReport(TypedDict):
    lines: list[Message]
    failed: bool  # at least in part
    undo: str | None  # the entry or batch that `restore` takes
    purged_ids: list[str]  # the sessions whose drafts the browser must clear


def add_report(operation_name: str, result: Any, purged_ids: Iterable[str]) -> Any:
    """Return `result` with a `GuiReport` under `report`, or unchanged if it is a dry run or not that of a change."""
    report_result = _REPORTERS.get(operation_name)
    if report_result is None or result.get("dry_run"):
        return result
    lines = _truncate_lines([line for line in report_result(result) if line != _CANCELLED])
    lines += [_CANCELLED] if result.get("cancelled") else []
    lines += _truncate_lines([item["message"] for item in result.get("skipped", [])])
    report: GuiReport = {
        "lines": lines or [Message("results.unchanged")],
        "failed": any(result.get(key) for key in ("skipped", "cancelled", "survivors")),
        "undo": result.get("batch") or result.get("entry"),
        "purged_ids": list(purged_ids),
    }
    return result | {"report": report}


def _truncate_lines(lines: list[Message]) -> list[Message]:
    """Omit the middle of too many `lines`. The last ones hold the totals and name what was kept."""
    omitted_count = len(lines) - _MAX_LINE_COUNT
    if omitted_count <= 0:
        return lines
    half = _MAX_LINE_COUNT // 2
    return [*lines[:half], Message("results.more-lines", n=omitted_count), *lines[-half:]]


def _report_deletion(result: DeleteResult) -> Iterator[Message]:
    if result["deleted"]:
        yield reports.summarize_deletion(result)
    yield from result["kept"]


def _report_pruning(result: PruneResult) -> Iterator[Message]:
    if result["removals"]:
        key = "cli.deleted" if reports.is_purging_prune(result) else "cli.moved"
        yield Message(key, amount=reports.describe_pruned_amount(result))
    yield from result["kept"]


def _report_emptying(result: EmptyTrashResult) -> list[Message]:
    return [Message("cli.deleted", amount=reports.describe_emptied_amount(result)), *result["kept"]]


def _report_cleaning(result: CleanResult) -> list[Message]:
    return [Message("results.freed", size=result["freed"]), *result["notes"]]


def _report_repairs(result: RepairResult) -> Iterator[Message]:
    if result["mended"]:
        yield Message("results.repaired", n=len(result["mended"]))
    if result["upgraded"]:
        yield Message("formats.upgraded", n=len(result["upgraded"]))
    if result["session"] and result["findings"]:  # a report of the whole home is displayed anyway
        yield Message("findings.remaining", n=len(result["findings"]))
    yield from result["notes"]


def _report_upgrade(result: UpgradeResult) -> list[Message]:
    return [Message("formats.upgraded", n=len(result["upgraded"]))] if result["upgraded"] else []


def _report_closing(result: CloseResult) -> list[Message]:
    return [*reports.report_closed_processes(result), *reports.report_surviving_processes(result)]


# By operation name. `add_report` appends the lines for `skipped` and `cancelled`.
_REPORTERS: dict[str, Callable[[Any], Iterable[Message]]] = {
    "stop": partial(reports.report_stop, for_gui=True),
    "stop-all": partial(reports.report_stop_all, for_gui=True),
    "remove": partial(reports.report_removal, for_gui=True),
    "restore": partial(reports.report_restoration, for_gui=True),
    "delete": _report_deletion,
    "move": reports.report_move,
    "prune": _report_pruning,
    "empty-trash": _report_emptying,
    "retention-run": lambda result: [*result["summary"], *result["kept"]],
    "clean": _report_cleaning,
    "redact": lambda result: [result["summary"], *result["kept"]],
    "mend": _report_repairs,
    "upgrade": _report_upgrade,
    "close": _report_closing,
}
