"""Replacing a text in strings and in streamed deltas, however it is split or escaped."""

import json
import string
import tempfile
from itertools import pairwise, product
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dsh_custodian.logs.frames import LogFile
from dsh_custodian.logs.redaction import find_log_matches
from dsh_custodian.logs.text_pattern import REPLACEMENT, TextPattern

# The surrounding text shares no character with the secrets, so the expected result is exact.
SECRETS = st.text('KQXZ79-_=/"\\\n<密钥😀', min_size=8, max_size=24).filter(lambda text: text[0] != "\\" != text[-1])
SURROUNDINGS = st.text(" ,gh文", min_size=1, max_size=12)
ENCODERS = st.sampled_from(
    [
        lambda text: json.dumps(text),
        lambda text: json.dumps(text, ensure_ascii=False),
        lambda text: json.dumps(text).replace("/", "\\/").replace("<", "\\u003C").replace("K", "\\u004b"),
    ]
)


def redact_rows(rows, text, *, ensure_ascii=False, separators=(",", ":")):
    """Return `rows` after the edits for `text`, and the counts."""
    lines = [json.dumps(row, ensure_ascii=ensure_ascii, separators=separators).encode() + b"\n" for row in rows]
    with tempfile.TemporaryFile() as file:
        file.writelines(lines)
        file.flush()
        matches = find_log_matches(LogFile(file), TextPattern(text, match_fragments=True), collect_edits=True)
    for edit in matches.edits:
        lines[edit.line_index] = edit.new_line
    return [json.loads(line) for line in lines], matches.counts


def make_record(deltas, index, *, is_call):
    if len(deltas) > 1:
        return {"type": "tool-call-chunks" if is_call else "text-chunks", "index": index} | {
            "args" if is_call else "texts": deltas
        }
    chunk = (
        {"type": "tool-call-delta", "argumentsDelta": deltas[0]}
        if is_call
        else {"type": "text-delta", "text": deltas[0]}
    )
    return {"type": "chunk", "chunk": chunk | {"index": index}}


def make_rows(records, *, is_format_0):
    if not is_format_0:
        return [{"type": "assistant/attempt", "data": {"stream": records}}]
    row_types = [
        record["type"].replace("chunk", "assistant/chunk") if "chunk" in record else record["type"]
        for record in records
    ]
    return [
        {"type": type, "data": record | {"turn": 1, "step": 1}} for type, record in zip(row_types, records, strict=True)
    ]


def list_deltas(rows, index):
    deltas = []
    for record in rows[0]["data"].get("stream") or [row["data"] for row in rows]:
        if (chunk := record.get("chunk", record))["index"] == index:
            deltas += chunk.get("texts") or chunk.get("args") or [chunk.get("text", chunk.get("argumentsDelta"))]
    return deltas


def split_randomly(sequence, random, max_count):
    cuts = sorted(random.sample(range(1, len(sequence)), random.randint(0, min(max_count, len(sequence) - 1))))
    return [sequence[start:end] for start, end in pairwise([0, *cuts, len(sequence)])]


@settings(max_examples=200)
@given(SECRETS, SURROUNDINGS, SURROUNDINGS, st.lists(ENCODERS, max_size=2), st.randoms(), st.booleans(), st.booleans())
def test_escaped_text_is_replaced_across_deltas(secret, before, after, encoders, random, is_format_0, is_reserialised):
    text = before + secret + after
    for encode in encoders:
        text = encode(text)
    deltas = split_randomly(text, random, 30)
    records = []
    for group in split_randomly(deltas, random, 5):  # interleaved with the deltas of another block
        records += [make_record(group, 0, is_call=bool(encoders)), make_record(["g", "h"], 1, is_call=bool(encoders))]
    rows = make_rows(records, is_format_0=is_format_0)
    options = {"ensure_ascii": True, "separators": (", ", ": ")} if is_reserialised else {}

    new_rows, counts = redact_rows(rows, secret, **options)

    new_text = "".join(list_deltas(new_rows, 0))
    for _ in encoders:
        new_text = json.loads(new_text)
    assert new_text == before + REPLACEMENT + after
    assert len(list_deltas(new_rows, 0)) == len(deltas)
    assert list_deltas(new_rows, 1) == list_deltas(rows, 1)
    assert (counts.content_count, counts.fragment_count) == (1, 0)


@settings(max_examples=200)
@given(SECRETS, SURROUNDINGS, st.lists(ENCODERS, max_size=2), st.randoms(), st.booleans())
def test_escaped_fragment_is_replaced_in_any_field(secret, before, encoders, random, ensure_ascii):
    start = random.randint(0, len(secret) - 8)
    fragment = secret[start : random.randint(start + 8, len(secret))]
    text = before + fragment + "."
    for encode in encoders:
        text = encode(text)

    (row,), _ = redact_rows([{"type": "plugin:x", "data": {"a": [text]}}], secret, ensure_ascii=ensure_ascii)

    assert REPLACEMENT in row["data"]["a"][0]
    assert TextPattern(secret, match_fragments=True).find_matches(row["data"]["a"][0]) == []


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("nabcdefgh12", REPLACEMENT),
        ("nabcdef...", "nabcdef..."),
        ("nabcdefg... cdefgh12", f"{REPLACEMENT}... {REPLACEMENT}"),
        ("nabcdefgh12nabcdefgh12", REPLACEMENT * 2),
        ('"\\nabcdefgh12"', f'"\\n{REPLACEMENT}"'),  # an escape is never cut
    ],
)
def test_fragment_of_eight_characters_is_the_shortest_match(value, expected):
    assert TextPattern("nabcdefgh12", match_fragments=True).replace_matches(value) == expected


@pytest.mark.parametrize("length", [9, 40, 400])
def test_prefilter_passes_every_fragment_at_every_alignment(length):
    text = "".join(Random(length).choices(string.ascii_letters + "密钥", k=length))
    pattern = TextPattern(text, match_fragments=True)

    for start, indent in product(range(length - 7), range(4)):
        assert pattern.may_occur_in(f"{' ' * indent}{text[start : start + 8]}".encode())
    assert not pattern.may_occur_in(" ".join(text[start : start + 7] for start in range(length)).encode())


def test_fragment_in_an_identifier_stays_but_one_in_tool_data_is_replaced():
    data = {"role": "assistant", "text": "an assistant", "meta": {"id": "assistant-key-1", "assistant-key-1": 1}}

    (row,), counts = redact_rows([{"type": "assistant/x", "data": data}], "assistant-key-1")

    expected = {"role": "assistant", "text": f"an {REPLACEMENT}", "meta": {"id": REPLACEMENT, REPLACEMENT: 1}}
    assert row == {"type": "assistant/x", "data": expected}
    assert not counts.is_structure


@pytest.mark.parametrize("is_format_0", [False, True])
def test_signature_of_an_edited_answer_is_dropped_from_the_message_and_the_stream(is_format_0):
    def make_answer(text):
        finish = {"turn": 1, "step": len(text), "chunk": {"type": "finish", "replayState": {"signature": "s"}}}
        message = {"content": [{"type": "reasoning", "text": text}], "source": {"replayState": {"signature": "s"}}}
        data = {"turn": 1, "step": len(text), "message": message, "stream": [] if is_format_0 else [finish]}
        return [{"type": "assistant/chunk", "data": finish}] * is_format_0 + [
            {"type": "assistant/message", "data": data}
        ]

    untouched = make_answer("nothing")
    rows, _ = redact_rows(untouched + make_answer("KQXZ79KQXZ"), "KQXZ79KQXZ")

    assert rows[: len(untouched)] == untouched
    assert "replayState" not in json.dumps(rows[len(untouched) :])
