"""What a command prints: JSON with `--json`, else lines and tables in the user's language.

The language is Chinese if the system locale is, and otherwise English. A table is aligned to the width of a terminal.
In a pipe it is untruncated, tab-separated and in English.
"""

import os
import shutil
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import NamedTuple

from dsh_custodian import text
from dsh_custodian.messages import Language, Message, render, render_json
from dsh_custodian.platform import terminal
from dsh_custodian.state.journal import NO_CONVERSATION
from dsh_custodian.transaction.context import Progress, ignore_progress
from dsh_custodian.transaction.runner import BatchResult

# In gettext's order of precedence.
_LOCALE_VARIABLES = ("LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG")


Cell = Message | str

_GAP = "  "
_ELLIPSIS = ".."  # the single character is double width in Chinese terminals
_MIN_COLUMN_WIDTH = 14  # of a column with `can_shrink`
_MIN_ID_LENGTH = 8
_EMPTY_CELL = "-"
_FORMULA_PREFIXES = ("=", "+", "-", "@")


def detect_language() -> Language:
    locale_name = next((value for name in _LOCALE_VARIABLES if (value := os.environ.get(name, "").strip())), "")
    locale_name = locale_name or terminal.get_display_language()
    return "zh" if locale_name.lower().startswith("zh") else "en"


def translate(key: str, /, **params: object) -> str:
    """Return the message `key` in the user's language."""
    return Message(key, **params).render(detect_language())


def write_stdout(lines: str) -> None:
    """Print and flush `lines`. Raise `BrokenPipeError` if the reader closed the pipe, on every platform."""
    try:
        print(lines, flush=True)
    except OSError as error:
        if terminal.is_closed_pipe(error):
            raise BrokenPipeError from error
        raise


def print_result[Result](args: Namespace, result: Result, print_text: Callable[[Result], None]) -> None:
    """Print `result` as JSON with `--json`, else pass it to `print_text`."""
    if args.json:
        write_stdout(render_json(result))
    else:
        print_text(result)


def render_line(line: Message | str) -> str:
    """Return `line` in the user's language, with control characters escaped."""
    return text.escape_unprintable(render(line, detect_language()))


def print_line(line: Message | str = "", indent: int = 0) -> None:
    write_stdout(" " * indent + render_line(line))


def print_lines(lines: Iterable[Message | str], indent: int = 0) -> None:
    for line in lines:
        print_line(line, indent)


def print_warning(line: Message | str) -> None:
    print(f"dsh-custodian: {render_line(line)}", file=sys.stderr)


def print_skipped(result: BatchResult, *, add_session_id: bool = True) -> None:
    """Print why each item was skipped. Unset `add_session_id` if the messages name their conversation."""
    for item in result["skipped"]:
        has_subject = add_session_id and item["session"] != NO_CONVERSATION
        print_warning(
            Message("cli.skipped", session=item["session"], cause=item["message"]) if has_subject else item["message"]
        )


def get_exit_status(result: BatchResult) -> int:
    return 1 if result["skipped"] or result["cancelled"] else 0


def describe_time_since(timestamp_ms: float) -> Message:
    return Message("common.ago", seconds=time.time() - timestamp_ms / 1000)


@contextmanager
def show_progress(title: Message) -> Iterator[Progress]:
    """Yield a progress callback. On a terminal it shows a bar once it reports a total of more than 1."""
    if not sys.stderr.isatty():
        yield ignore_progress
        return
    from rich import console, progress  # slow to import

    bar = progress.Progress(console=console.Console(stderr=True), transient=True)
    task = bar.add_task(render_line(title))
    with ExitStack() as stack:

        def report_progress(done: int, total: int) -> None:
            if total > 1 and not bar.live.is_started:
                stack.enter_context(bar)
            bar.update(task, completed=done, total=total)

        yield report_progress


class Column(NamedTuple):
    heading: Message
    can_shrink: bool = False  # its cells are truncated on a narrow terminal
    can_hide: bool = False  # it is omitted if truncation is not enough


def is_terminal() -> bool:
    return sys.stdout.isatty()


def print_table(columns: Sequence[Column], rows: Iterable[Sequence[Cell]]) -> None:
    lines: list[Sequence[Cell]] = [[column.heading for column in columns], *rows]
    if is_terminal():
        _print_aligned(columns, [[render_line(cell) for cell in line] for line in lines])
    else:
        write_stdout("\n".join("\t".join(map(_format_piped_cell, line)) for line in lines))


def abbreviate_ids(ids: Iterable[str]) -> dict[str, str]:
    """Map each of `ids` to a prefix that is unique among them, or to itself in a pipe."""
    if not is_terminal():
        return {full_id: full_id for full_id in ids}
    unprefixed = {full_id: full_id.removeprefix("session-") for full_id in ids}
    lengths = dict.fromkeys(unprefixed, _MIN_ID_LENGTH)
    for first, second in pairwise(sorted(unprefixed, key=lambda full_id: unprefixed[full_id].casefold())):
        common_length = len(os.path.commonprefix([unprefixed[first].casefold(), unprefixed[second].casefold()]))  # noqa: RUF071
        for full_id in (first, second):
            lengths[full_id] = max(lengths[full_id], common_length + 1)
    return {full_id: unprefixed[full_id][:length] for full_id, length in lengths.items()}


def _format_piped_cell(cell: Cell) -> str:
    """Return `cell` in English, with a leading apostrophe if a spreadsheet would evaluate it as a formula.

    On import a spreadsheet may drop leading spaces and double quotes, and convert full-width characters.
    """
    value = text.escape_unprintable(render(cell))
    if value[:1].isalnum() or value == _EMPTY_CELL:
        return value
    return f"'{value}" if text.normalize_text(value).lstrip('" ').startswith(_FORMULA_PREFIXES) else value


def _print_aligned(columns: Sequence[Column], lines: list[list[str]]) -> None:
    """Print `lines` in padded columns. `rich.table` takes over a second for thousands of rows."""
    from rich.cells import cell_len, set_cell_size

    def fit_cell(cell: str, width: int) -> str:
        if cell_len(cell) > width:
            cell = set_cell_size(cell, width - len(_ELLIPSIS)).rstrip() + _ELLIPSIS
        return set_cell_size(cell, width)

    natural_widths = [max(map(cell_len, cells)) for cells in zip(*lines, strict=True)]
    widths = _compute_widths(columns, natural_widths, shutil.get_terminal_size().columns - 1)
    aligned_lines = (_GAP.join(fit_cell(line[index], width) for index, width in widths.items()) for line in lines)
    write_stdout("\n".join(line.rstrip() for line in aligned_lines))


def _compute_widths(columns: Sequence[Column], natural_widths: list[int], available_width: int) -> dict[int, int]:
    """Return the width of each visible column by its index, hiding and shrinking columns to fit `available_width`."""
    widths = dict(enumerate(natural_widths))

    def get_overflow(widths: dict[int, int]) -> int:
        return sum(widths.values()) + len(_GAP) * (len(widths) - 1) - available_width

    for index in reversed(range(len(columns))):
        minimum_widths = {
            position: min(width, _MIN_COLUMN_WIDTH) if columns[position].can_shrink else width
            for position, width in widths.items()
        }
        if columns[index].can_hide and get_overflow(minimum_widths) > 0:
            del widths[index]
    shrinkable_indexes = [index for index in widths if columns[index].can_shrink]
    while shrinkable_indexes and get_overflow(widths) > 0:
        widest = max(shrinkable_indexes, key=widths.__getitem__)
        if widths[widest] <= _MIN_COLUMN_WIDTH:
            break
        widths[widest] -= 1
    return widths
