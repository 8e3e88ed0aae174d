"""Finding and replacing one text in strings, also where it is JSON-escaped or only a part of it remains."""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

MIN_FRAGMENT_LENGTH = 8
REPLACEMENT = "[REDACTED]"  # JSON needs no escape for it, so it is valid at any depth

_MAX_ESCAPE_DEPTH = 4  # a subagent's tool call inside a prompt inside tool arguments has three
_HEX = "[0-9a-fA-F]"
_HIGH_SURROGATE, _LOW_SURROGATE = f"u[dD][89abAB]{_HEX}{{2}}", f"u[dD][c-fC-F]{_HEX}{{2}}"
_ESCAPE = re.compile(rf'\\(?:{_HIGH_SURROGATE}\\{_LOW_SURROGATE}|u{_HEX}{{4}}|["\\/bfnrt])')
_STORED_UNICODE_ESCAPE = re.compile(rf"\\(?:{_HIGH_SURROGATE}\\+{_LOW_SURROGATE}|u{_HEX}{{4}})".encode())
_CONTROL_LETTERS = bytes.maketrans(b"\b\f\n\r\t", b"bfnrt")
_WORD_BYTES = 4
_MAX_ANCHOR_COUNT = 20  # that many searches take as long as one pass over all words


class Match(NamedTuple):
    start: int
    end: int
    is_complete: bool  # False for a fragment of the text


class TextPattern:
    """Matches `text` exactly. With `match_fragments` it also matches any `MIN_FRAGMENT_LENGTH` consecutive characters.

    The host truncates titles and long output, so a part of a secret can outlive its complete copies.
    """

    def __init__(self, text: str, *, match_fragments: bool = False) -> None:
        self._text = text
        length = min(len(text), MIN_FRAGMENT_LENGTH) if match_fragments else len(text)
        self._needles = list(dict.fromkeys(text[start : start + length] for start in range(len(text) - length + 1)))
        self._has_escaped_characters = bool(re.search(r'["\\/\x00-\x1f]', text))
        self._stored_needles = _NeedleSet([_flatten_text(needle) for needle in self._needles])

    def __repr__(self) -> str:
        return "TextPattern(...)"  # the text is a secret

    def may_occur_in(self, data: bytes) -> bool:
        """Return False only if no string in `data`, which is JSON or plain UTF-8, has a match. It parses nothing."""
        decoded, escape_count = _STORED_UNICODE_ESCAPE.subn(_decode_stored_escape, data)
        if escape_count and self._stored_needles.occurs_in(_flatten_bytes(decoded)):
            return True
        return self._stored_needles.occurs_in(_flatten_bytes(data) if self._has_escaped_characters else data)

    def find_matches(self, value: str) -> list[Match]:
        """Return the matches in `value` in order, without overlaps. `value` may be JSON text, as tool arguments are."""
        matches = list(self._find_literal(value))
        levels: list[_UnescapedText] = []
        while len(levels) < _MAX_ESCAPE_DEPTH and _ESCAPE.search(value):
            level = _UnescapedText(value)
            levels.append(level)
            value = level.value
            matches = [*map(level.from_source, matches), *self._find_literal(value)]
        matches = _merge_matches(match for match in matches if match.start < match.end)
        for level in reversed(levels):
            matches = list(map(level.to_source, matches))
        return matches

    def replace_matches(self, value: str, replacement: str = REPLACEMENT) -> str:
        return replace_in_pieces([value], self.find_matches(value), replacement)[0]

    def _find_literal(self, value: str) -> Iterator[Match]:
        for needle in {self._text, *self._needles}:
            start = value.find(needle)
            while start >= 0:
                yield Match(start, start + len(needle), needle == self._text)
                start = value.find(needle, start + 1)


class _NeedleSet:
    """Searches bytes for overlapping needles. It first selects the candidates by a word that they contain."""

    def __init__(self, needles: Sequence[bytes]) -> None:
        self._needles_by_anchor = _group_by_anchor(needles)
        has_many_anchors = len(self._needles_by_anchor) > _MAX_ANCHOR_COUNT
        self._needles_by_word = _index_by_word(needles) if has_many_anchors else None

    def occurs_in(self, data: bytes) -> bool:
        if self._needles_by_word:
            # Each needle covers one aligned word of `data`, so one pass selects among any number of needles.
            words = memoryview(data)[: len(data) - len(data) % _WORD_BYTES].cast("I")
            groups = [self._needles_by_word[word] for word in self._needles_by_word.keys() & words]
        else:
            groups = [group for anchor, group in self._needles_by_anchor.items() if anchor in data]
        return any(needle in data for group in groups for needle in group)


def replace_in_pieces(pieces: Sequence[str], matches: Sequence[Match], replacement: str = REPLACEMENT) -> list[str]:
    """Return `pieces` with the `matches` in their concatenation replaced. The number of pieces stays the same.

    The piece in which a match starts gets the replacement, and the later ones lose their part of the match.
    """
    text, new_pieces = "".join(pieces), []
    copied_until = piece_end = match_index = 0
    for piece in pieces:
        piece_end += len(piece)
        parts = []
        while match_index < len(matches) and matches[match_index].start < piece_end:
            parts += [text[copied_until : matches[match_index].start], replacement]
            copied_until = matches[match_index].end
            match_index += 1
        new_pieces.append("".join([*parts, text[copied_until:piece_end]]))
        copied_until = max(copied_until, piece_end)
    return new_pieces


class _UnescapedText:
    """`source` with one level of JSON escapes decoded, and the mapping of offsets between the two."""

    def __init__(self, source: str) -> None:
        self._source_starts = [0]  # of each escape, after an empty one at the start
        self._source_ends = [0]
        self._ends = [0]  # of each decoded character in `value`
        self.value = _ESCAPE.sub(self._decode_escape, source)

    def to_source(self, match: Match) -> Match:
        return Match(self._to_source_offset(match.start), self._to_source_offset(match.end), match.is_complete)

    def from_source(self, match: Match) -> Match:
        """Return `match` in `value`, without an escape that it covers only in part: JSON text must stay valid."""
        start = self._from_source_offset(match.start, round_up=True)
        return Match(start, self._from_source_offset(match.end, round_up=False), match.is_complete)

    def _to_source_offset(self, offset: int) -> int:
        index = bisect_right(self._ends, offset) - 1
        return self._source_ends[index] + offset - self._ends[index]

    def _from_source_offset(self, offset: int, *, round_up: bool) -> int:
        index = max(bisect_left(self._source_starts, offset) - 1, 0)  # of the last escape that starts before it
        if offset < self._source_ends[index]:
            return self._ends[index] if round_up else self._ends[index] - 1
        return self._ends[index] + offset - self._source_ends[index]

    def _decode_escape(self, escape: re.Match[str]) -> str:
        self._ends.append(self._ends[-1] + escape.start() - self._source_ends[-1] + 1)
        self._source_starts.append(escape.start())
        self._source_ends.append(escape.end())
        character: str = json.loads(f'"{escape[0]}"')
        return character


def _merge_matches(matches: Iterable[Match]) -> list[Match]:
    merged: list[Match] = []
    for match in sorted(matches):
        if merged and match.start < merged[-1].end:
            last = merged[-1]
            merged[-1] = Match(last.start, max(last.end, match.end), last.is_complete or match.is_complete)
        else:
            merged.append(match)
    return merged


def _flatten_bytes(data: bytes) -> bytes:
    """Return `data` without backslashes, and with a newline as `n`, which is the same at every depth of escaping."""
    return data.translate(_CONTROL_LETTERS, b"\\")


def _flatten_text(text: str) -> bytes:
    return _flatten_bytes(text.encode(errors="surrogatepass"))


def _decode_stored_escape(escape: re.Match[bytes]) -> bytes:
    """Return the character of a `\\u` escape at any depth, in UTF-8."""
    units = bytes.fromhex(escape[0].translate(None, b"\\u").decode())
    return units.decode("utf-16-be", "surrogatepass").encode(errors="surrogatepass")


def _group_by_anchor(needles: Sequence[bytes]) -> dict[bytes, list[bytes]]:
    """Return the needles by a part that they contain. Consecutive fragments of a text share their last word."""
    if len(needles) == 1:
        return {needles[0]: [needles[0]]}
    needles_by_anchor: dict[bytes, list[bytes]] = {}
    anchor = b""
    for needle in needles:
        if not anchor or anchor not in needle:
            anchor = needle[-_WORD_BYTES:]
        needles_by_anchor.setdefault(anchor, []).append(needle)
    return needles_by_anchor


def _index_by_word(needles: Sequence[bytes]) -> dict[int, list[bytes]] | None:
    """Return the needles by each word in them. None if a needle is too short to cover an aligned word."""
    if min(map(len, needles)) < 2 * _WORD_BYTES - 1:
        return None
    needles_by_word: dict[int, list[bytes]] = {}
    for needle in needles:
        for start in range(_WORD_BYTES):
            (word,) = memoryview(needle[start : start + _WORD_BYTES]).cast("I")
            needles_by_word.setdefault(word, []).append(needle)
    return needles_by_word
