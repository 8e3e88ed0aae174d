"""The host's patch files: lists whose items insert configuration rows, or override fields of a row by its id."""

import codecs
import io
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dsh_custodian.errors import CustodianError
from dsh_custodian.fs import files
from dsh_custodian.messages import Message

if TYPE_CHECKING:
    from ruamel.yaml import YAML

PATCH_FILE = "cordis.patch.yml"

Row = dict[str, Any]


class Expression(str):
    """A tagged value such as `!!js`, which only the host can evaluate. Its text is never a valid setting."""


class YamlSyntaxError(ValueError):
    """Invalid YAML. Unlike the parser's error it quotes nothing, since the file may hold keys."""

    def __init__(self, line_number: int) -> None:
        super().__init__(f"invalid YAML at or before line {line_number}")
        self.line_number = line_number


def parse_yaml(content: bytes) -> object:
    """Return the document in `content`, decoded as the host decodes it. Raise `YamlSyntaxError` if it is invalid."""
    from ruamel.yaml.error import YAMLError

    try:
        return _create_yaml().load(content.decode("utf-8-sig", "replace"))
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise YamlSyntaxError(mark.line + 1 if mark else len(content.splitlines())) from None


def make_profile_error(path: Path, cause: Exception | Message) -> CustodianError:
    detail = cause if isinstance(cause, Message) else " ".join(str(cause).split())
    return CustodianError("bad-profile", "install.bad-profile", path=str(path), cause=detail)


def _create_yaml() -> "YAML":
    # Imported here because the worker, which lives as long as the host, seldom needs it.
    from ruamel.yaml import YAML
    from ruamel.yaml.constructor import SafeConstructor

    class Constructor(SafeConstructor):
        pass

    Constructor.add_constructor(None, _construct_expression)
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = Constructor
    return yaml


def _construct_expression(_constructor: object, node: Any) -> Expression:
    tag = node.tag.rpartition(":")[2]
    return Expression(f"!!{tag} {node.value}")


def _read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b"[]\n"


def _parse_patches(content: bytes, path: Path) -> list[Row]:
    from ruamel.yaml.error import YAMLError

    try:
        patches = _create_yaml().load(content.decode("utf-8-sig"))
    except (YAMLError, ValueError) as error:
        raise make_profile_error(path, error) from error
    if not isinstance(patches, list) or not all(isinstance(patch, dict) for patch in patches):
        raise make_profile_error(path, Message("install.patch-shape"))
    return patches


def read_patches(path: Path) -> list[Row]:
    return _parse_patches(_read_bytes(path), path)


def compose_rows(patches: Iterable[Row]) -> dict[str, Row]:
    """Return the inserted rows by id, with later overrides applied. As in the host, `config` is replaced as a whole."""
    rows: dict[str, Row] = {}
    for patch in patches:
        if "insert" in patch:
            for row in _flatten_rows(patch["insert"]):
                rows[row["id"]] = dict(row)
            continue
        target = rows.get(str(patch.get("id")))
        if target and patch.get("name") in (None, target.get("name")):
            target.update(patch)
    return rows


def _flatten_rows(rows: object) -> Iterator[Row]:
    for row in rows if isinstance(rows, list) else ():
        if isinstance(row, dict) and isinstance(row.get("id"), str):
            yield row
            if row.get("group"):
                yield from _flatten_rows(row.get("config"))


def append_patches(path: Path, patches: list[Row]) -> None:
    """Append `patches` to the file. They are spliced into its text, since no YAML writer preserves every byte."""
    old_content = _read_bytes(path)
    text = old_content.decode("utf-8-sig")
    byte_order_mark = codecs.BOM_UTF8 if old_content.startswith(codecs.BOM_UTF8) else b""
    new_content = byte_order_mark + _splice_patches(text, patches).encode()
    _parse_patches(new_content, path)  # the host does not start with an invalid patch file
    files.write_atomically(path.resolve(), new_content)


def _splice_patches(text: str, patches: list[Row]) -> str:
    root = _create_yaml().compose(text)
    if root.flow_style and root.value:  # a list in brackets
        end = root.value[-1].end_mark.index
        addition = "".join(f", {json.dumps(patch)}" for patch in patches)
        return text[:end] + addition + text[end:]

    newline = "\r\n" if "\r\n" in text else "\n"
    lines = [line for patch in patches for line in _format_block_item(patch)]
    if root.flow_style:  # an empty list, which is replaced
        head = text[: root.start_mark.index]
        addition = newline.join(lines)
    else:
        head = text[: root.end_mark.index]
        indent = " " * root.start_mark.column
        addition = "".join(indent + line + newline for line in lines)
    if head and not head.endswith("\n"):
        head += newline
    return head + addition + text[root.end_mark.index :]


def _format_block_item(patch: Row) -> list[str]:
    yaml = _create_yaml()
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    text = io.StringIO()
    yaml.dump([patch], text)
    return text.getvalue().splitlines()
