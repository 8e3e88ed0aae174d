"""Translatable messages. A message is a key and parameters; the CLI, a tool or a route renders it in a language.

The text of the key `agents.name-reused` is the entry `name-reused` in `en/agents.json` and in `zh/agents.json`.
A text names its parameters in braces, with an optional format specifier:

    {n:,}               1,200
    {n:agent|agents}    1 agent, 2 agents
    {bytes:size}        14.6 KB
    {seconds:duration}  3 min
    {names:list}        the first few, and how many more there are
    {names:all}         every one
"""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal

from dsh_custodian import text

Language = Literal["en", "zh"]
LANGUAGES: tuple[Language, ...] = ("en", "zh")

_MAX_LISTED_ITEMS = 5
_TIME_UNITS = (("common.days", 86400), ("common.hours", 3600), ("common.minutes", 60))


_MESSAGE_TAG = "$message"


class Message:
    __slots__ = ("key", "params")

    def __init__(self, key: str, /, **params: object) -> None:
        self.key = key
        self.params = params

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Message) and (self.key, self.params) == (other.key, other.params)

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return f"Message({self.key!r}, **{self.params!r})"

    def render(self, language: Language = "en") -> str:
        topic, _, name = self.key.partition(".")
        parameters = {key: _Parameter(value, language) for key, value in self.params.items()}
        return load_catalog(language, topic)[name].format_map(parameters)


def render(value: object, language: Language = "en") -> str:
    """Return the text of `value` in `language` if it is a `Message`, else `str(value)`."""
    return value.render(language) if isinstance(value, Message) else str(value)


def describe_duration(seconds: float) -> Message:
    for key, unit_seconds in _TIME_UNITS:
        if seconds >= unit_seconds:
            return Message(key, n=int(seconds // unit_seconds))
    return Message("common.seconds", n=round(max(seconds, 0)))


@cache
def load_catalog(language: Language, topic: str) -> dict[str, str]:
    texts: dict[str, str] = json.loads((Path(__file__).parent / language / f"{topic}.json").read_bytes())
    return texts


class _Parameter:
    """A parameter of a message, which understands our format specifiers."""

    def __init__(self, value: Any, language: Language) -> None:
        self._value = value
        self._language = language

    def __format__(self, format_spec: str) -> str:
        value = self._value
        if format_spec == "size":
            return text.format_size(value)
        if format_spec == "duration":
            return describe_duration(value).render(self._language)
        if format_spec == "all":
            return self._join_items(value)
        if format_spec == "list":
            return self._join_first_items(value)
        if "|" in format_spec:
            singular, plural = format_spec.split("|")
            return f"{value:,} {singular if value == 1 else plural}"
        return format(value, format_spec) if format_spec else render(value, self._language)

    def _join_items(self, items: Sequence[object]) -> str:
        comma = Message("common.comma").render(self._language)
        return comma.join(render(item, self._language) for item in items)

    def _join_first_items(self, items: Sequence[object]) -> str:
        listed = self._join_items(items[:_MAX_LISTED_ITEMS])
        if len(items) <= _MAX_LISTED_ITEMS:
            return listed
        return Message("common.and-more", names=listed, n=len(items) - _MAX_LISTED_ITEMS).render(self._language)


def render_json(result: object, language: Language = "en") -> str:
    """Return `result` as JSON with its messages rendered. The output is ASCII, so it is safe in any code page."""
    return json.dumps(result, default=lambda value: render(value, language))


def serialize(result: object) -> bytes:
    """Return `result` as JSON from which `deserialize` rebuilds the `Message` objects."""
    return json.dumps(result, default=encode_value).encode()


def deserialize(data: bytes) -> Any:
    return json.loads(data, object_hook=_decode_object)


def encode_value(value: object) -> object:
    """Return what `serialize` writes for a value that JSON has no type for."""
    if isinstance(value, Message):
        return {_MESSAGE_TAG: value.key, "params": value.params}
    return str(value)  # a path among a message's parameters


def _decode_object(value: dict[str, Any]) -> object:
    return Message(value[_MESSAGE_TAG], **value["params"]) if _MESSAGE_TAG in value else value
