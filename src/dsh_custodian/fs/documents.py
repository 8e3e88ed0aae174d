"""Versioned JSON documents with `msgspec` schemas.

Each kind of document has its own `version`. Readers ignore unknown keys, and refuse a version newer than theirs.
The JSON text is read and written by `json`, because `msgspec` rejects the lone surrogates that titles can contain.
"""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from dsh_custodian.errors import CustodianError
from dsh_custodian.fs import files
from dsh_custodian.platform import filesystem

MAX_DOCUMENT_BYTES = 256 << 20

type Json = dict[str, Any]
type Migration = Callable[[Json], Json]


class NewerDocumentError(CustodianError):
    """A later release wrote the document, so it must not be changed."""

    def __init__(self, path: Path, version: int) -> None:
        super().__init__("unusable-record", "home.unusable-record.newer", path=path, version=version)


def encode_document(version: int, document: msgspec.Struct, encode_path: Callable[[Path], str] = str) -> bytes:
    return json.dumps({"version": version, **msgspec.to_builtins(document, enc_hook=encode_path)}).encode() + b"\n"


def encode_host_document(document: object) -> bytes:
    """Return JSON text in the layout of the host's own files."""
    return json.dumps(document, indent=2).encode() + b"\n"


def write_document(path: Path, version: int, document: msgspec.Struct) -> None:
    files.write_atomically(path, encode_document(version, document))


def read_document[Document](
    path: Path,
    schema: type[Document],
    version: int,
    migrations: Mapping[int, Migration] = {},
    decode_path: Callable[[str], Path] = Path,
) -> Document:
    """Read the document at `path`, migrate it to `version`, and validate it against `schema`.

    `migrations[n]` converts version n to n + 1. A version without a migration differs only by optional keys.
    Raises `OSError`, `NewerDocumentError`, or a `CustodianError` for invalid content.
    """
    status = path.lstat()
    if filesystem.is_link(status):
        raise CustodianError("linked-path", "home.linked-path", path=path)
    try:
        if status.st_size > MAX_DOCUMENT_BYTES:
            raise ValueError(f"its size exceeds the limit of {MAX_DOCUMENT_BYTES >> 20} MB")
        document = json.loads(path.read_bytes())
        if document["version"] > version:
            raise NewerDocumentError(path, document["version"])
        for old_version in sorted(migrations):
            if old_version >= document["version"]:
                document = migrations[old_version](document) | {"version": old_version + 1}
        return msgspec.convert(document, schema, dec_hook=lambda _type, value: decode_path(value))
    except KeyError as key:
        cause = f"the key {key} is missing"
    except (msgspec.ValidationError, ValueError, TypeError, AttributeError, RecursionError) as error:
        cause = str(error)
    raise CustodianError("unusable-record", "home.unusable-record", path=path, cause=cause)


def read_optional_document[Document](
    path: Path, schema: type[Document], version: int, migrations: Mapping[int, Migration] = {}
) -> Document | None:
    """Like `read_document`, for state that can be rebuilt: return None if the file is missing or invalid."""
    try:
        return read_document(path, schema, version, migrations)
    except NewerDocumentError:
        raise
    except (FileNotFoundError, CustodianError):
        return None
