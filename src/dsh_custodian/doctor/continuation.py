"""Why every turn of a valid log fails, and the edit that lets the conversation continue."""

import hashlib
import json
import os
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dsh_custodian.home import attachments
from dsh_custodian.home.layout import Home
from dsh_custodian.logs import events
from dsh_custodian.logs.events import CURRENT_FORMAT, Json
from dsh_custodian.logs.repair.edits import EditedLog
from dsh_custodian.logs.rows import LineSource, make_replace_operation, parse_row
from dsh_custodian.logs.rules import synthetic
from dsh_custodian.logs.rules.relationships import SurfaceNode
from dsh_custodian.logs.validator import REPAIRED_MARKER, ImageUse, LogFacts
from dsh_custodian.messages import Message

DEFAULT_PRESET = "standard"
# Those of any supported host. An upgrade renames `code` to `ptc`.
_BUILT_IN_PRESETS = frozenset({DEFAULT_PRESET, "minimal", "ptc", "code", "cordis", "chat", "cua-mcp"})
_SOURCE_SUFFIXES = (".yml", ".yaml", ".js", ".mjs", ".cjs", ".ts")

_ATTACHMENT_ID = re.compile(r"sha256:([0-9a-f]{64})")
_JPEG_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}

WRONG_IMAGE, MISSING_IMAGE = "wrong-image", "missing-image"
MISSING_PRESET, FAILING_TURNS = "missing-preset", "failing-turns"
KINDS = (WRONG_IMAGE, MISSING_PRESET, MISSING_IMAGE, FAILING_TURNS)  # in the order in which they are repaired

_FIRST_FORMAT_WITH_OFFLOAD = 3
_MIN_FAILURE_COUNT = 2
_MAX_KEPT_IMAGES = 4
_MAX_ERROR_LENGTH = 300
_MIN_OVERSIZED_LENGTH = 100_000  # characters; a shorter history is blamed only if the provider's error blames it
_CONTEXT_ERROR = re.compile(r"context|too (long|large)|tokens", re.IGNORECASE)
_IMAGE_ERROR = re.compile(r"image", re.IGNORECASE)
_OMISSION_TEXT = "The earlier part of this conversation was left out here, because it no longer fitted in the context."


class PresetRegistry:
    """The presets of one home. It errs towards existence, since a repair would switch a working conversation."""

    def __init__(self, home_root: Path) -> None:
        self._root = home_root
        self._results = dict.fromkeys(_BUILT_IN_PRESETS, True)

    def may_exist(self, preset: str) -> bool:
        """Return False only if every patch and plugin of the home was read, and none mentions `preset`."""
        if preset not in self._results:
            pattern = re.compile(rb"(?<![\w-])%s(?![\w-])" % re.escape(preset.encode(errors="replace")))
            try:
                self._results[preset] = any(pattern.search(path.read_bytes()) for path in self._iter_source_files())
            except (OSError, ValueError, AttributeError):
                self._results[preset] = True
        return self._results[preset]

    def _iter_source_files(self) -> Iterator[Path]:
        yield from self._root.glob("*.patch.y*ml")
        for manifest in self._root.glob("profiles/*/package.json"):
            yield from _walk_sources(manifest.parent)
            for name in json.loads(manifest.read_bytes()).get("dependencies", {}):
                yield from _walk_sources(manifest.parent / "node_modules" / name)


def _walk_sources(directory: Path) -> Iterator[Path]:
    """Yield the YAML and script files under `directory`, apart from those of nested packages."""
    for parent, directory_names, file_names in os.walk(directory):
        directory_names[:] = [name for name in directory_names if name not in ("node_modules", ".git")]
        yield from (Path(parent, name) for name in file_names if name.endswith(_SOURCE_SUFFIXES))


class ImageInfo(NamedTuple):
    media_type: str
    width: int
    height: int


class ImageStore:
    """The image objects of one home. Each is read once."""

    def __init__(self, home: Home) -> None:
        self._directory = attachments.get_image_directory(home)
        self._fields: dict[str, Json | None] = {}

    def get_corrections(self, reference: Any) -> Json | None:
        """Return the fields of `reference` that differ from its image, or None if that is missing or corrupt."""
        match = _ATTACHMENT_ID.fullmatch(str(reference.get("attachmentId"))) if isinstance(reference, dict) else None
        if not match:
            return None
        if match[1] not in self._fields:
            self._fields[match[1]] = self._read_fields(match[1])
        fields = self._fields[match[1]]
        if fields is None:
            return None
        corrections = {name: value for name, value in fields.items() if reference.get(name) != value}
        # The host applies an EXIF rotation, which we do not read. A PNG or a GIF of the host's has none.
        is_transposed = (reference.get("height"), reference.get("width")) == (fields.get("width"), fields.get("height"))
        if is_transposed and fields.get("mediaType") in ("image/jpeg", "image/webp"):
            return {name: value for name, value in corrections.items() if name not in ("width", "height")}
        return corrections

    def _read_fields(self, digest: str) -> Json | None:
        try:
            content = (self._directory / digest[:2] / digest).read_bytes()
        except FileNotFoundError:
            return None
        if hashlib.sha256(content).hexdigest() != digest:
            return None
        if info := parse_image_header(content):
            return {"mediaType": info.media_type, "bytes": len(content), "width": info.width, "height": info.height}
        return {"bytes": len(content)}


def parse_image_header(content: bytes) -> ImageInfo | None:
    """Return the type and the size of a PNG, GIF, JPEG or WebP image, or None for anything else."""
    try:
        if content.startswith(b"\x89PNG\r\n\x1a\n"):
            return ImageInfo("image/png", *struct.unpack_from(">II", content, 16))
        if content.startswith(b"GIF8"):
            return ImageInfo("image/gif", *struct.unpack_from("<HH", content, 6))
        if content.startswith(b"\xff\xd8"):
            return _parse_jpeg(content)
        if content.startswith(b"RIFF") and content[8:12] == b"WEBP":
            return _parse_webp(content)
    except struct.error:
        pass
    return None


def _parse_jpeg(content: bytes) -> ImageInfo | None:
    offset = 2
    while True:
        prefix, marker, length = struct.unpack_from(">BBH", content, offset)
        if prefix != 0xFF:
            return None
        if marker in _JPEG_FRAME_MARKERS:
            height, width = struct.unpack_from(">HH", content, offset + 5)
            return ImageInfo("image/jpeg", width, height)
        offset += 1 if marker == 0xFF else 2 + length  # a marker may be padded with 0xFF


def _parse_webp(content: bytes) -> ImageInfo | None:
    chunk_type = content[12:16]
    if chunk_type == b"VP8 ":
        width, height = struct.unpack_from("<HH", content, 26)
        return ImageInfo("image/webp", width & 0x3FFF, height & 0x3FFF)
    if chunk_type == b"VP8L":
        (bits,) = struct.unpack_from("<I", content, 21)
        return ImageInfo("image/webp", (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1)
    if chunk_type == b"VP8X":
        width, height = (int.from_bytes(content[start : start + 3], "little") + 1 for start in (24, 27))
        return ImageInfo("image/webp", width, height)
    return None


class Obstacle(NamedTuple):
    """One reason for which turns fail."""

    kind: str
    cause: Message
    repair: Message | None = None
    edited: LineSource | None = None  # the log after `repair`
    is_choice: bool = False  # the repair withholds something from the model, so it needs `--salvage`


class ContinuationChecker:
    """Finds the obstacles of the conversations in one home."""

    def __init__(self, home: Home) -> None:
        self._images = ImageStore(home)
        self._presets = PresetRegistry(home.root)

    def find_obstacles(self, source: LineSource, facts: LogFacts, version: int) -> list[Obstacle]:
        """Return the obstacles of the valid log `source`, which has `facts`."""
        editor = _Editor(source, facts, version)
        obstacles = list(self._check_images(editor))
        if not obstacles and facts.failure_count >= _MIN_FAILURE_COUNT and not facts.is_in_turn:
            obstacles += _check_failures(editor)
        if isinstance(facts.preset, str) and not self._presets.may_exist(facts.preset):
            cause = Message("continuation.preset", preset=facts.preset)
            edited = editor.append_events([("agent-preset/selected", {"agentPreset": DEFAULT_PRESET})])
            obstacles.append(Obstacle(MISSING_PRESET, cause, Message("continuation.preset-repair"), edited))
        return obstacles

    def _check_images(self, editor: "_Editor") -> Iterator[Obstacle]:
        checked = [(image, self._images.get_corrections(image.attachment)) for image in editor.facts.images]
        if wrong := [image for image, corrections in checked if corrections]:
            cause = Message("continuation.wrong-image", n=len(wrong), names=_list_image_names(wrong))
            edited = editor.replace_images(wrong, self._correct_image)
            yield Obstacle(WRONG_IMAGE, cause, Message("continuation.wrong-image-repair"), edited)
        if missing := [image for image, corrections in checked if corrections is None]:
            cause = Message("continuation.missing-image", n=len(missing), names=_list_image_names(missing))
            key = "continuation.missing-image-repair" if editor.can_offload else "continuation.missing-image-repair-old"
            yield Obstacle(MISSING_IMAGE, cause, Message(key), editor.omit_images(missing), is_choice=True)

    def _correct_image(self, block: Json) -> Json:
        return block | {"attachment": block["attachment"] | self._images.get_corrections(block["attachment"])}


def _check_failures(editor: "_Editor") -> Iterator[Obstacle]:
    """Yield the obstacle behind repeated failures if the request is at fault, and not the network or the account."""
    facts = editor.facts
    code, error = facts.failure.get("code"), str(facts.failure.get("message"))[:_MAX_ERROR_LENGTH]
    if code not in ("INVALID_REQUEST", "CONTEXT_WINDOW_EXCEEDED"):
        return
    text_length = sum(node.text_length for node in facts.surface)
    blames_images = code == "INVALID_REQUEST" and _IMAGE_ERROR.search(error)
    blames_context = code == "CONTEXT_WINDOW_EXCEEDED" or _CONTEXT_ERROR.search(error)
    cause = Message("continuation.failures", n=facts.failure_count, error=error)
    if facts.images and (blames_images or not blames_context):
        kept_count = min(len(facts.images) // 2, _MAX_KEPT_IMAGES)
        omitted = facts.images[: len(facts.images) - kept_count]
        key = "continuation.images-repair" if editor.can_offload else "continuation.images-repair-old"
        repair = Message(key, n=len(omitted), total=len(facts.images))
        yield Obstacle(FAILING_TURNS, cause, repair, editor.omit_images(omitted), is_choice=True)
    elif (blames_context or text_length >= _MIN_OVERSIZED_LENGTH) and (nodes := _select_early_nodes(facts)):
        prompt_count = sum(node.is_prompt for node in facts.surface)
        repair = Message("continuation.context-repair", n=sum(node.is_prompt for node in nodes), total=prompt_count)
        yield Obstacle(FAILING_TURNS, cause, repair, editor.shadow_nodes(nodes), is_choice=True)
    else:
        yield Obstacle(FAILING_TURNS, Message("continuation.failures-unknown", cause=cause))


def _select_early_nodes(facts: LogFacts) -> list[SurfaceNode]:
    """Return the oldest messages, so that the rest is at most half of the text, and fits the model's context.

    The range ends before a prompt, so that no call is separated from its result.
    """
    nodes = facts.surface[1:] if facts.surface and facts.surface[0].event_type == "system/message" else facts.surface
    remaining_length = sum(node.text_length for node in nodes)
    max_length = remaining_length // 2
    if type(facts.context_window) is int:
        max_length = min(max_length, facts.context_window)  # a token is at least about one character
    for index, node in enumerate(nodes):
        if node.is_prompt and remaining_length <= max_length:
            return nodes[:index]
        remaining_length -= node.text_length
    return nodes


def _list_image_names(images: Sequence[ImageUse]) -> list[str]:
    references = [image.attachment if isinstance(image.attachment, dict) else {} for image in images]
    return list(dict.fromkeys(str(item.get("name") or item.get("attachmentId"))[:80] for item in references))


class _Editor:
    """Builds edited copies of one valid log."""

    def __init__(self, source: LineSource, facts: LogFacts, version: int) -> None:
        self.facts = facts
        self.can_offload = version >= _FIRST_FORMAT_WITH_OFFLOAD
        self._version = version
        self._source = source

    def append_events(self, new_events: Sequence[tuple[str, Json] | tuple[str, Json, Json]]) -> EditedLog:
        """Return the log with events appended, each given as its type, its data and any other envelope fields."""
        lines = []
        for seq, (event_type, data, *envelope) in enumerate(new_events, self.facts.event_count):
            event = {"type": event_type, "seq": seq, "time": self.facts.last_time, "data": data}
            lines.append(events.encode_event(event | dict(*envelope)))
        return EditedLog(self._source, appended_lines=lines)

    def omit_images(self, images: Sequence[ImageUse]) -> EditedLog:
        """Return the log with `images` left out of every request: offloaded, or else replaced by their references."""
        if not self.can_offload:
            replaced_lines = self.replace_images(images, synthetic.make_json_block).replaced_lines
            markers = [("hook/result", REPAIRED_MARKER)] if self.facts.failure_count else []
            return EditedLog(self._source, replaced_lines, self.append_events(markers).appended_lines)
        targets = [{"seq": seq, "imageIndexes": indexes} for seq, indexes in _group_by_seq(images).items()]
        return self.append_events([("image/offload", {"targets": targets})])

    def replace_images(self, images: Sequence[ImageUse], replace_block: Callable[[Json], Json]) -> EditedLog:
        """Return the log with `replace_block` applied to the block of each of `images`."""
        indexes_by_seq = _group_by_seq(images)
        replaced_lines = {}
        for line_index, line in enumerate(self._source.iter_lines()):
            row = parse_row(line, line_index) if line_index and b'"image"' in line else {}
            if row.get("seq") in indexes_by_seq:
                message = row["data"].get("message", row["data"])
                is_wrapped = row["type"] == "tool/result" and "role" in message  # the earliest hosts had no wrapper
                content = (synthetic.get_result_body(message) if is_wrapped else message)["content"]
                positions = [position for position, block in enumerate(content) if block["type"] == "image"]
                for image_index in indexes_by_seq[row["seq"]]:
                    content[positions[image_index]] = replace_block(content[positions[image_index]])
                replaced_lines[line_index] = events.encode_event(row)
        return EditedLog(self._source, replaced_lines)

    def shadow_nodes(self, nodes: Sequence[SurfaceNode]) -> EditedLog:
        """Return the log with a compaction that replaces `nodes` by a note. The transcript keeps them."""
        first_seq, seqs = self.facts.event_count, [node.seq for node in nodes]
        compaction = {"compactionId": f"{synthetic.PRODUCER}-{first_seq}"}
        content = [synthetic.make_text_block(_OMISSION_TEXT)]
        summary = compaction | {
            "summary": content,
            "shadowedRange": {"start": seqs[0], "end": seqs[-1]},
            "shadowedSeqs": seqs,
            "shadowedTokenCount": sum(node.text_length for node in nodes) // 4,
            "provider": synthetic.PRODUCER,
            "model": "none",
        }
        checkpoint = synthetic.make_note_message(compaction["compactionId"], content, self._version)
        source = {"kind": "compact-checkpoint"}
        if self._version < CURRENT_FORMAT:
            source = synthetic.make_plugin_source("compact", self._version)
        checkpoint["source"] = source | compaction
        envelope = {
            "surfaceOp": make_replace_operation(seqs[0], seqs[-1], self._version),
            "sourceEventSeqs": [first_seq, first_seq + 1, *seqs],
        }
        return self.append_events(
            [
                ("compaction/start", compaction | {"turn": None}),
                ("compaction/summary", summary),
                ("user/message", checkpoint, envelope),
                ("compaction/end", compaction | {"turn": None}),
            ]
        )


def _group_by_seq(images: Sequence[ImageUse]) -> dict[int, list[int]]:
    indexes_by_seq: dict[int, list[int]] = {}
    for image in images:
        indexes_by_seq.setdefault(image.seq, []).append(image.image_index)
    return indexes_by_seq
