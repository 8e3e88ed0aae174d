"""A log of any format as Markdown, as far as it can be read."""

import json
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from dsh_custodian.logs import events
from dsh_custodian.logs.errors import CorruptLogError, LogLimitError
from dsh_custodian.logs.events import Json, get_integer, get_list, get_string
from dsh_custodian.logs.frames import open_log
from dsh_custodian.logs.reader import TYPE_PREFIX, LineCounter, LineReader, read_recoverable_lines
from dsh_custodian.logs.rows import CHUNK, PACKED
from dsh_custodian.messages import Message
from dsh_custodian.text import escape_unprintable

type Block = Message | str  # blank lines separate the blocks of a transcript

_CHUNK_PREFIXES = tuple(TYPE_PREFIX + event_type.encode() for event_type in (CHUNK, *PACKED))
_SENDER_HEADINGS = {"user": "transcript.user", "": "transcript.user", "agent-message": "transcript.agent"}
_MAX_TIME_MS = 253_402_300_799_999  # the end of the year 9999


class Transcript(NamedTuple):
    blocks: list[Block]
    is_complete: bool  # False if a frame or a line was unreadable


def read_transcript(path: str, session_id: str, title: str) -> Transcript:
    """Return the prompts, answers, reasoning, tool calls and tool results of the log at `path`. Raises `OSError`."""
    with open_log(path) as log:
        try:
            blocks, is_complete = _format_lines(lines for _, lines in LineReader(log))
        except CorruptLogError:
            blocks, is_complete = _format_lines(read_recoverable_lines(log)).blocks, False
    heading: list[Block] = [
        f"# {_format_inline_text(title or session_id)}",
        Message("transcript.origin", id=_format_inline_text(session_id)),
        *([] if is_complete else [Message("transcript.incomplete")]),
    ]
    return Transcript(heading + blocks, is_complete)


def _format_lines(batches: Iterable[list[bytes]]) -> Transcript:
    blocks: list[Block] = []
    line_counter, seen_hashes, is_complete = LineCounter(), set[int](), True
    try:
        for lines in batches:
            line_counter.add_lines(lines)
            for line in lines:
                # The message after the chunks repeats them, and a corrupt log can have a line twice.
                if line.strip() and not line.startswith(_CHUNK_PREFIXES) and hash(line) not in seen_hashes:
                    seen_hashes.add(hash(line))
                    event = events.parse_leniently(line)
                    is_complete &= bool(event)
                    blocks += _format_event(event)
    except LogLimitError:
        is_complete = False
    return Transcript(blocks, is_complete)


def _format_event(event: Json) -> Iterator[Block]:
    event_type, data = event.get("type"), event.get("data")
    if event_type == events.USER_MESSAGE:
        heading_key = _SENDER_HEADINGS.get(get_string(data, "source", "kind"), "transcript.host")
        yield Message(heading_key, time=_format_time(event))
        yield from _format_content(get_list(data, "content"))
    elif event_type == events.ASSISTANT_MESSAGE:
        yield Message("transcript.assistant", time=_format_time(event))
        yield from _format_content(get_list(data, "message", "content") or get_list(data, "content"))
    elif event_type == events.TOOL_RESULT:
        yield Message("transcript.tool-result")
        yield from _format_content(get_list(data, "message", "content") or get_list(data, "content"), is_output=True)
    elif event_type == events.TURN_END and (cause := get_string(data, "reason", "error", "message")):
        yield Message("transcript.turn-failed")
        yield _format_code(cause)
    elif events.ends_inherited_history(event):
        yield Message("transcript.fork-start")


def _format_content(content: list[object], *, is_output: bool = False) -> Iterator[Block]:
    for block in content:
        block_type, text = get_string(block, "type"), get_string(block, "text")
        if block_type == "text":
            yield _format_code(text) if is_output else _format_quote(text)
        elif block_type == "reasoning":
            yield Message("transcript.reasoning")
            yield _format_code(text)
        elif block_type == "tool-call":
            yield Message("transcript.tool-call", name=_format_inline_text(get_string(block, "name")))
            yield _format_code(_format_arguments(get_string(block, "arguments")))
        elif block_type == "tool-result":  # up to format 3
            yield from _format_content(get_list(block, "content"), is_output=True)
        else:
            name = get_string(block, "attachment", "name") or block_type
            yield Message("transcript.attachment", name=_format_inline_text(name))


def _format_arguments(arguments: str) -> str:
    try:
        return json.dumps(json.loads(arguments), indent=2, ensure_ascii=False)
    except (ValueError, RecursionError):
        return arguments


def _format_inline_text(text: str) -> str:
    """Return `text` as one line in which Markdown and HTML have no effect."""
    return re.sub(r"[\\`*\[\]<>]", r"\\\g<0>", escape_unprintable(text))


def _format_quote(text: str) -> str:
    """Return `text` as a quotation. Its own Markdown applies, but an unclosed code fence ends with it."""
    return "\n".join(f"> {line}".rstrip() for line in _split_lines(text))


def _format_code(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return "\n".join([fence, *_split_lines(text), fence])


def _split_lines(text: str) -> list[str]:
    """Return the lines of `text`, with every character that a terminal would interpret escaped, apart from tabs."""
    lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
    return ["\t".join(map(escape_unprintable, line.split("\t"))) for line in lines]


def _format_time(event: Json) -> str:
    time_ms = min(max(get_integer(event, "time"), 0), _MAX_TIME_MS)
    return f"{datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=time_ms):%Y-%m-%d %H:%M} UTC"
