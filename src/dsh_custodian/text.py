"""Escaping, normalising and formatting of users' text and of quantities."""

import re
import unicodedata

# Controls, line separators, bidirectional overrides and lone surrogates: each can forge or break a line of output.
_UNPRINTABLE = r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def escape_unprintable(text: str) -> str:
    """Return `text` as one line, with an escape sequence for each character that a terminal would interpret."""
    if text.isprintable():
        return text
    return re.sub(_UNPRINTABLE, lambda match: ascii(match[0])[1:-1], text)


def normalize_text(text: str) -> str:
    """Return `text` for comparison, without differences of case, whitespace, character width or byte-order mark."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("\ufeff", "").casefold().split())


def format_size(byte_count: float) -> str:
    """Return a size with at most three digits, such as `14.6 KB`."""
    for unit in ("B", "KB", "MB", "GB"):
        if byte_count < 1000 or unit == "GB":
            break
        byte_count /= 1024
    return f"{byte_count:.0f} {unit}" if unit == "B" or byte_count >= 100 else f"{byte_count:.1f} {unit}"


def truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[: max_length - 3]}..."
