"""Reading everything that is left of a corrupt log as one sequence, and counting the turns that are lost.

Each gap becomes one disabled event, to which references into the gap then point. The rule engine closes the turns that
a gap cut short.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from dsh_custodian.logs import events
from dsh_custodian.logs.errors import CorruptLogError, LogLimitError
from dsh_custodian.logs.events import END_SEED, INBOX, Json
from dsh_custodian.logs.reader import read_lines
from dsh_custodian.logs.repair.recovery import MAX_BLANK_LINES, MAX_OVERLAPPING_ROWS, MAX_PATCH_BYTES, RecoveredLog
from dsh_custodian.logs.rows import encode_row, get_end_seq, get_seq_span, parse_stored_row, renumber
from dsh_custodian.logs.rules import synthetic
from dsh_custodian.logs.rules.turns import STEP_TYPES, TurnState, advance_state

_MAX_BACKUP_LOOKUPS = 20  # each reads the backups again
_MAX_SKIPPED_LINES = MAX_BLANK_LINES + MAX_OVERLAPPING_ROWS
_POSITIONED_TYPES = STEP_TYPES | {"turn/start", "turn/end", "step/start", "step/end", "assistant/message", "tool/call"}


class SalvagedLog:
    """The readable rows of a corrupt log, renumbered without gaps.

    The counts describe the stored log, whose header is `header`.
    """

    def __init__(self, recovered: RecoveredLog, header: Json, backup_paths: Sequence[str]) -> None:
        self._recovered = recovered
        self._header = header
        self._backup_paths = backup_paths
        self._lacks_seed_marker = False
        self._patches: dict[tuple[int, int], list[Json]] = {}  # the rows of a backup for each gap
        first_pass = _SalvagePass(header, lacks_seed_marker=False)
        for _ in first_pass.process_rows(self._iter_patched_rows()):
            pass
        self._lacks_seed_marker = header.get("isSeeded") is True and not first_pass.has_seed_marker
        self.patched_row_count = sum(map(len, self._patches.values()))
        self.turn_start_times = first_pass.turn_start_times
        self.lost_turn_count = len(first_pass.lost_turns)
        self.kept_turn_count = first_pass.whole_turn_count
        # Turn numbers show how many turns a gap held only if one follows it, and only one writer counted them.
        is_end_unreadable = (
            first_pass.is_after_gap or self._ends_in_unreadable_line or recovered.container.ends_in_open_hole()
        )
        has_several_writers = not recovered.sequence.only_repeats or first_pass.has_stepped_back
        self.is_loss_bounded = not (is_end_unreadable or has_several_writers)
        if is_end_unreadable and first_pass.is_in_whole_turn:
            self.lost_turn_count += 1

    def iter_lines(self) -> Iterator[bytes]:
        yield events.encode_event(self._header)
        salvage = _SalvagePass(self._header, lacks_seed_marker=self._lacks_seed_marker)
        yield from map(encode_row, salvage.process_rows(self._iter_patched_rows()))

    def _iter_patched_rows(self) -> Iterator[Json]:
        """Yield the readable rows, and in each gap the rows of a backup that has both of its neighbours."""
        previous: Json | None = None
        for row in self._iter_readable_rows():
            gap = (get_end_seq(previous) if previous else 0, get_seq_span(row)[0])
            if gap[0] < gap[1]:
                if gap not in self._patches and len(self._patches) < _MAX_BACKUP_LOOKUPS:
                    patches = (_read_rows_between(path, previous, row) for path in self._backup_paths)
                    self._patches[gap] = next(filter(None, patches), [])
                yield from self._patches.get(gap, ())
            yield row
            previous = row

    def _iter_readable_rows(self) -> Iterator[Json]:
        recovered = self._recovered
        rows = self._iter_parsable_rows()
        if recovered.branches:  # the rows before the first corrupt one, with their writers joined
            rows = chain(recovered.iter_rows(), islice(rows, len(recovered.sequence.seqs), None))
        line_hashes: set[int] = set()
        for row in rows:
            line_hash = hash(encode_row(row))
            if line_hash not in line_hashes:
                line_hashes.add(line_hash)
                yield row

    def _iter_parsable_rows(self) -> Iterator[Json]:
        self._ends_in_unreadable_line = False
        skipped_count = max_end_seq = 0
        for line in islice(self._recovered.container.iter_readable_lines(), 1, None):
            row = None
            with suppress(CorruptLogError):
                row = parse_stored_row(line, 0)
            if not line.isspace():
                self._ends_in_unreadable_line = row is None
            skipped_count += row is None or get_end_seq(row) <= max_end_seq
            if skipped_count > _MAX_SKIPPED_LINES:
                raise LogLimitError("doctor.too-many-repeats", limit=_MAX_SKIPPED_LINES)
            if row is not None:
                max_end_seq = max(max_end_seq, get_end_seq(row))
                yield row


def _read_rows_between(backup_path: str, previous: Json | None, following: Json) -> list[Json]:
    """Return the rows of a backup that lie between two rows, or none unless it has both."""
    rows: list[Json] = []
    has_previous, size = previous is None, 0
    try:
        lines = islice(read_lines(backup_path), 1, None)
        for line in lines:
            row = parse_stored_row(line, 0)
            if not has_previous:
                has_previous = row == previous
            elif row == following:
                for _ in lines:
                    pass  # a frame's checksum is verified only at its end
                return rows
            elif (size := size + len(line)) > MAX_PATCH_BYTES:
                break
            else:
                rows.append(row)
    except (CorruptLogError, OSError):
        pass
    return []


class _SalvagePass:
    """Renumbers rows whose `seq` has gaps, and records which of the stored turns each gap affects."""

    def __init__(self, header: Json, *, lacks_seed_marker: bool) -> None:
        self.has_seed_marker = False
        self.has_stepped_back = False
        self.is_after_gap = False  # and no row since has named its turn
        self.whole_turn_count = 0
        self.lost_turns: set[int] = set()
        self.turn_start_times: dict[int, object] = {}
        self._header = header
        self._lacks_seed_marker = lacks_seed_marker
        self._state = TurnState()  # in the stored turn and step numbers
        self._time = 0
        self._next_seq = 0
        # From each of `_segment_starts` on, a stored seq maps by a shift, or to the one event that stands for a gap.
        self._segment_starts = [0]
        self._segments = [(0, False)]

    @property
    def is_in_whole_turn(self) -> bool:
        return self._state.in_turn and self._state.turn not in self.lost_turns

    def process_rows(self, rows: Iterator[Json]) -> Iterator[Json]:
        expected_seq = 0
        for row in rows:
            seq, count = get_seq_span(row)
            time = row.get("time", row.get("time0"))
            self._time = time if type(time) is int else self._time
            if seq != expected_seq:
                yield from self._mark_gap(expected_seq, seq)
            if self._lacks_seed_marker and self._time >= self._header["createdAt"]:
                yield self._insert_seed_marker()
            if self.is_after_gap and row["type"] in _POSITIONED_TYPES:
                yield from self._resume_at(row)
            if self._segments[-1] != (self._next_seq - seq, False):
                self._start_segment(seq, self._next_seq - seq, is_gap=False)
            self._observe(row)
            yield renumber(row, self._map_seq, self._header["version"])
            self._next_seq += count
            expected_seq = seq + count
        if self._lacks_seed_marker:
            yield self._insert_seed_marker()

    def _observe(self, row: Json) -> None:
        was_in_whole_turn = self.is_in_whole_turn
        self._state, _ = advance_state(self._state, row)
        if row["type"] == "turn/start":
            self.turn_start_times[self._state.turn] = self._time
        elif row["type"] == "turn/end":
            self.whole_turn_count += was_in_whole_turn
        elif row["type"] == END_SEED and isinstance(row.get("data"), dict):
            self.has_seed_marker |= row["data"].get("inherited") is True

    def _insert(self, event_type: str, data: Json) -> Json:
        event = {"type": event_type, "seq": self._next_seq, "time": self._time, "data": data}
        self._next_seq += 1
        self._state, _ = advance_state(self._state, event)
        return event

    def _insert_seed_marker(self) -> Json:
        """Return the lost marker of a fork. What it inherited is older than its header."""
        self._lacks_seed_marker = False
        return self._insert(END_SEED, {"inherited": True})

    def _mark_gap(self, expected_seq: int, found_seq: int) -> Iterator[Json]:
        self.is_after_gap = True
        self.has_stepped_back |= found_seq < expected_seq
        if self._state.in_turn:
            self.lost_turns.add(self._state.turn)
        self._start_segment(expected_seq, self._next_seq, is_gap=True)
        gap = self._insert(f"{synthetic.PRODUCER}/gap", {"expectedSeq": expected_seq, "foundSeq": found_seq})
        yield synthetic.disable_event(gap, self._header["version"])
        # The gap may hold the removal of a queued prompt, which would otherwise run a second time.
        for target in ("next-turn", "next-step"):
            if queued_ids := self._state.get_inbox(target):
                yield self._insert(
                    INBOX, {"target": target, "start": 0, "removedCount": len(queued_ids), "inserted": []}
                )

    def _resume_at(self, row: Json) -> Iterator[Json]:
        """Count the turns that the gap held, and yield the starts of the turn and the step that `row` is in."""
        data = row.get("data")
        if not isinstance(data, dict) or type(turn := data.get("turn")) is not int:
            return
        self.is_after_gap = False
        state = self._state
        # Each lost turn took at least one seq, which bounds a corrupt turn number.
        self.lost_turns.update(islice(range(state.turn + 1, turn), _MAX_SKIPPED_LINES))
        if row["type"] == "turn/start":
            return
        self.lost_turns.add(turn)
        if turn != state.turn or not state.in_turn:
            yield self._insert("turn/start", {"turn": turn})
        step = data.get("step")
        if row["type"] != "step/start" and type(step) is int and not self._state.is_in_step_of(data):
            yield self._insert("step/start", {"turn": turn, "step": step})

    def _start_segment(self, stored_seq: int, value: int, *, is_gap: bool) -> None:
        index = bisect_left(self._segment_starts, stored_seq)  # after a step back, the later rows win
        self._segment_starts[index:] = [stored_seq]
        self._segments[index:] = [(value, is_gap)]

    def _map_seq(self, stored_seq: int) -> int:
        value, is_gap = self._segments[max(bisect_right(self._segment_starts, stored_seq) - 1, 0)]
        return value if is_gap else stored_seq + value
