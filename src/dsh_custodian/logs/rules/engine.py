"""The rule engine, which validates and repairs the events of one log in any format in a single pass.

Each row passes four stages: its schema (event_schemas.py), its position in a turn (turns.py), its references to
earlier events (relationships.py), and renumbering, which changes something only after a row was inserted or moved.

In formats 0 and 1, four lines in five are stream chunks. A chunk that matches the valid type of its schema never
becomes a `dict`, and consecutive ones pass through the stages as one row.
"""

import itertools
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import msgspec

from dsh_custodian.logs.errors import CorruptLogError
from dsh_custodian.logs.events import CURRENT_FORMAT, INBOX, Json
from dsh_custodian.logs.rows import CHUNK, PACKED, StoredRow, get_seq_span, parse_stored_row, renumber
from dsh_custodian.logs.rules import legacy, synthetic
from dsh_custodian.logs.rules.defects import DefectKind, DefectLog
from dsh_custodian.logs.rules.event_schemas import (
    IGNORABLE_ROW,
    PACKED_ROWS,
    SETTING_RULES,
    SURFACE_TYPES,
    get_header_rule,
    get_row_rules,
    get_valid_row_type,
)
from dsh_custodian.logs.rules.message_schemas import replace_lone_surrogates
from dsh_custodian.logs.rules.provenance import Provenance
from dsh_custodian.logs.rules.relationships import RelationshipRepairer
from dsh_custodian.logs.rules.schema import SchemaError, build_valid_type, is_valid, matches_type, tagged_by
from dsh_custodian.logs.rules.turns import TurnRepairer

_MAX_RUN_BYTES = 1 << 20
_CHUNK_PREFIXES = tuple(b'{"type":"%s"' % event_type.encode() for event_type in (CHUNK, *PACKED))

_SETTING_TYPES = frozenset({*SETTING_RULES, "turn/start"})  # a new turn clears the todo list
_SURROGATE_TYPES = SURFACE_TYPES | {INBOX, CHUNK, "tool/call"}


@cache
def _get_chunk_decoder(version: int) -> msgspec.json.Decoder[Any]:
    rule = tagged_by("type", PACKED_ROWS | {CHUNK: get_row_rules(version)[CHUNK]})
    return msgspec.json.Decoder(build_valid_type(rule))


def iter_rows_with_runs(lines: Iterable[bytes], version: int) -> Iterator[Json]:
    """Yield the rows of `lines`, with the valid chunks that follow each other in one step merged into runs."""
    decode_chunk = _get_chunk_decoder(version).decode
    run_lines: list[bytes] = []
    first_seq = end_seq = turn = step = size = 0

    def take_run(*, is_finished: bool = False) -> Json:
        data = {"turn": turn, "step": step, "chunk": {"type": "finish" if is_finished else "run"}}
        run = {"type": CHUNK, "seq0": first_seq, "count": end_seq - first_seq, "data": data}
        run |= {"lines": tuple(run_lines), "stored": (first_seq, turn, step)}
        run_lines.clear()
        return run

    for line_number, line in enumerate(lines, 1):
        try:
            row = decode_chunk(line) if line.startswith(_CHUNK_PREFIXES) else None
        except (ValueError, RecursionError):
            row = None
        count = 0  # of the `seq` numbers that a valid chunk row occupies
        if row is not None:
            data = row.data
            if hasattr(data, "chunk"):
                seq, count, is_finish = row.seq, 1, data.chunk.__struct_config__.tag == "finish"
            elif len(deltas := data.texts if hasattr(data, "texts") else data.args) == len(data.dt) + 1:
                seq, count, is_finish = row.seq0, len(deltas), False
        if not count:
            if run_lines:
                yield take_run()
            yield parse_stored_row(line, line_number)
            continue
        if run_lines and (seq != end_seq or data.step != step or data.turn != turn or size > _MAX_RUN_BYTES):
            yield take_run()
        if not run_lines:
            first_seq, turn, step, size = seq, data.turn, data.step, 0
        run_lines.append(line)
        end_seq, size = seq + count, size + len(line)
        if is_finish:
            yield take_run(is_finished=True)
    if run_lines:
        yield take_run()


class RuleEngine:
    """Runs once over one log. `header` and `defects` are final when `process_lines` is exhausted.

    With `is_repairing` the log is known to be invalid, so the engine also changes what is harmless in a valid log.
    """

    def __init__(
        self, header: Json, children: Sequence[Json], provenance: Provenance, *, is_repairing: bool = False
    ) -> None:
        self.version: int = header["version"]
        self.defects = DefectLog()
        # While this is False, the last three stages have accepted every row in the form in which it is yielded.
        self.has_structural_defect = False
        if self.version == CURRENT_FORMAT:
            provenance.check_header(header)
        self.header: Json = get_header_rule(self.version)(header, self.defects)
        # Each stage passes its rows to the next, and the last one collects them.
        self._renumberer = _Renumberer(self.version)
        self.relationships = RelationshipRepairer(self.header, children, self.defects, self._renumberer.add_row)
        self.turns = TurnRepairer(
            self.version, self.defects, self.relationships.process_row, add_system_head=is_repairing
        )
        self._provenance = provenance
        self._is_repairing = is_repairing
        self._invalid_setting_types: set[str] = set()  # of those in effect
        self._rules = get_row_rules(self.version)

    @property
    def event_count(self) -> int:
        """The number of events that have passed all stages."""
        return self._renumberer.next_seq

    def process_lines(self, lines: Iterable[bytes]) -> Iterator[Json]:
        """Yield the repaired rows for the lines after the header. Raise `CorruptLogError` at a bad line or `seq`."""
        if self.version < 2:
            rows = iter_rows_with_runs(lines, self.version)
        else:
            rows = map(parse_stored_row, lines, itertools.count(1))
        seed_length = self.header.get("seedLength")
        expected_seq = 0
        for row in rows:
            seq, count = get_seq_span(row)
            if seq != expected_seq:
                raise CorruptLogError("doctor.gap", last=expected_seq - 1, next=seq)
            expected_seq += count
            self.defects.start_row(seq, row["type"])
            if seed_length is not None and seq >= seed_length:
                yield from self._end_inherited_rows()
                seed_length = None
            yield from self._process_row(row)
        self.defects.start_row(expected_seq, "session")
        if seed_length is not None:
            yield from self._end_inherited_rows()
        self.turns.flush_deferred()
        self.relationships.finish()
        yield from self._renumberer.take_rows()
        self._check_seed_marker()
        self.has_structural_defect |= bool(self.defects.pending or self._invalid_setting_types)
        self.defects.commit()

    def _process_row(self, row: Json) -> list[Json]:
        normalized = coerced = row
        if isinstance(row, StoredRow):  # and not a chunk run, which its decoder has validated
            normalized = legacy.normalize_row(row, self.header["id"]) if self.version == 0 else row
            coerced = self._coerce_row(normalized, row)
            if self.version >= 3 and coerced["type"] in _SETTING_TYPES:
                coerced = self._check_setting(coerced)
        schema_defect_count = len(self.defects.pending)
        self.turns.process_row(coerced)
        if len(self.defects.pending) > schema_defect_count:
            self.has_structural_defect = True
        repaired_rows = self._renumberer.take_rows()
        for index, repaired in enumerate(repaired_rows):
            if repaired is not coerced:
                self.has_structural_defect = True
            elif repaired is normalized:
                repaired_rows[index] = row
        return repaired_rows

    def _coerce_row(self, row: Json, stored_row: StoredRow) -> Json:
        """Return `row` coerced to its schema, or a substitute that carries `stored_row` if it cannot be."""
        event_type = row["type"]
        if event_type not in self._rules:
            return self._coerce_unknown_row(stored_row)
        if self.version == CURRENT_FORMAT:
            self._provenance.check_supported_row(row)
        if not stored_row.may_have_lone_surrogate and matches_type(row, get_valid_row_type(self.version, event_type)):
            return row
        pending_count = len(self.defects.pending)
        try:
            coerced: Json = self._rules[event_type](row, self.defects)
        except SchemaError:
            del self.defects.pending[pending_count:]
            coerced = self._substitute_invalid_row(stored_row, event_type)
        if event_type in _SURROGATE_TYPES and stored_row.may_have_lone_surrogate:
            if (replaced := replace_lone_surrogates(coerced)) is not coerced:
                self.defects.add(DefectKind.LONE_SURROGATE)
            coerced = replaced
        if coerced is not row and not is_valid(coerced, self._rules.get(coerced["type"], IGNORABLE_ROW)):
            self.has_structural_defect = True
        return coerced

    def _check_setting(self, row: Json) -> Json:
        """Return `row`, or disable it in a repair if it is an invalid setting. One that is superseded does no harm."""
        event_type = row["type"]
        if event_type == "turn/start":
            self._invalid_setting_types.discard("todo/write")
        elif is_valid(row["data"], SETTING_RULES[event_type]):
            self._invalid_setting_types.discard(event_type)
        elif self._is_repairing:
            self.defects.add(DefectKind.PROJECTED_VALUE)
            return synthetic.disable_event(row, self.version)
        else:
            self._invalid_setting_types.add(event_type)
        return row

    def _coerce_unknown_row(self, row: Json) -> Json:
        is_retired = row["type"] in get_row_rules(1)
        if self.version < 3 or (is_retired and (self.version == 3 or row.get("ignorable") is not True)):
            self.defects.add(DefectKind.UNKNOWN_EVENT)
            return synthetic.disable_event(row, self.version)
        if (
            self.version == CURRENT_FORMAT
            and row.get("ignorable") is not True
            and self._provenance.is_host_event(row["type"])
        ):
            return row if "data" in row else row | {"data": {}}
        flagged: Json = IGNORABLE_ROW(row, self.defects)
        return flagged

    def _substitute_invalid_row(self, row: Json, event_type: str) -> Json:
        if event_type in PACKED:
            raise CorruptLogError("doctor.invalid-chunks", seq=get_seq_span(row)[0])
        if event_type in SURFACE_TYPES and event_type != "system/message":
            self.defects.add(DefectKind.UNKNOWN_CONTENT)
            return synthetic.convert_to_note(row, self.version)
        self.defects.add(DefectKind.INVALID_EVENT)
        return synthetic.disable_event(row, self.version)

    def _end_inherited_rows(self) -> Iterator[Json]:
        """Yield the deferred rows of a fork in format 0 or 1, and set the header's count of inherited events."""
        self.turns.flush_deferred()
        yield from self._renumberer.take_rows()
        if self._renumberer.next_seq != self.header["seedLength"]:
            self.header = self.header | {"seedLength": self._renumberer.next_seq}
            self.has_structural_defect = True
            if not self.defects.totals:
                self.defects.add(DefectKind.BAD_VALUE, "seedLength")

    def _check_seed_marker(self) -> None:
        """Make `isSeeded` agree with the marker that ends a fork's inherited events, from format 2 on."""
        if self.version < 2 or self.header["isSeeded"] == self.relationships.has_seed_marker:
            return
        if self.header["isSeeded"]:
            raise CorruptLogError("doctor.no-seed-marker")
        self.header = self.header | {"isSeeded": True}
        self.defects.add(DefectKind.BAD_VALUE, "isSeeded")


class _Renumberer:
    """Numbers rows in the order in which they are added. It stores only the points at which the shift changes."""

    def __init__(self, version: int) -> None:
        self.next_seq = 0
        self._version = version
        self._max_stored_seq = -1
        self._shift_starts = [0]
        self._shifts = [0]
        self._moved: dict[int, int] = {}  # the new seq of each synthetic or deferred row
        self._rows: list[Json] = []

    def take_rows(self) -> list[Json]:
        """Return the renumbered rows that were added since the last call."""
        rows, self._rows = self._rows, []
        return rows

    def add_row(self, row: Json) -> None:
        stored_seq, count = get_seq_span(row)
        new_seq = self.next_seq
        self.next_seq += count
        if stored_seq < 0 or stored_seq < self._max_stored_seq:
            self._moved[stored_seq] = new_seq
        else:
            self._max_stored_seq = stored_seq
            if new_seq - stored_seq != self._shifts[-1]:
                self._shift_starts.append(stored_seq)
                self._shifts.append(new_seq - stored_seq)
        if len(self._shifts) > 1 or self._moved:
            row = renumber(row, self._map_seq, self._version)
        self._rows.append(row)

    def _map_seq(self, stored_seq: int) -> int:
        if stored_seq in self._moved:
            return self._moved[stored_seq]
        return stored_seq + self._shifts[bisect_right(self._shift_starts, stored_seq) - 1]
