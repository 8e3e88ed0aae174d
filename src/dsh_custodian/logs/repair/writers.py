"""Separating the rows of several hosts that wrote to one log, and joining them into one valid history.

Each writer counted `seq` on its own. A row follows the row whose `seq` is one less. Where two writers have reached the
same `seq` that is ambiguous, so each hypothesis is kept until later rows contradict it. The result is a tree of rows,
which is split into branches.

The first branch stays as it is. Each other one moves to the end, without its leading recovery events, and its events
and turns are renumbered.
"""

from array import array
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from dsh_custodian.logs.errors import CorruptLogError
from dsh_custodian.logs.events import END_SEED, INBOX, MEMBER, TASK, Json
from dsh_custodian.logs.rows import encode_row, expand_ranges, get_end_seq, get_seq_span, renumber
from dsh_custodian.logs.rules import synthetic
from dsh_custodian.logs.rules.synthetic import is_recovery_event
from dsh_custodian.logs.rules.turns import TurnState, advance_state, make_closing_events

RowReader = Callable[[], Iterator[Json]]  # each call reads the same rows again, from the first

ROOT = -1  # what the first row follows
_MAX_FORKS = 200
_MAX_HYPOTHESES = 16

ORDINARY, STEP_END, RECOVERY = range(3)  # a real writer ends a step with the same row as a recovering host

_FIRST_FORMAT_WITHOUT_CHUNKS = 2


class SequenceIndex:
    """Records in one pass where `seq` steps back, in 17 bytes a row. Rows are indexed from 0."""

    def __init__(self, read: RowReader) -> None:
        self.seqs = array("q")
        self.hashes = array("q")
        self.kinds = bytearray()
        self.forks: dict[int, int] = {}  # the rows with which a writer begins, and their `seq`
        self.repeats = 0  # rows that are exact copies of earlier ones
        self.only_repeats = True
        self.corruption: CorruptLogError | None = None  # why the rows stop early, if they do
        self._first_hashes = array("q")  # by `seq`, of the first row to have it
        self._ends = Counter({0: 1})  # the `seq` at which each writer stands
        try:
            for row in read():
                self._add_row(row)
        except CorruptLogError as corruption:
            self.corruption = corruption

    def _add_row(self, row: Json) -> None:
        seq, count = get_seq_span(row)
        reached = len(self._first_hashes)
        digest = hash(encode_row(row))
        if not 0 <= seq <= reached:
            raise CorruptLogError("doctor.gap", last=reached - 1, next=seq)
        is_repeat = seq < reached and self._first_hashes[seq] == digest
        only_repeats = self.only_repeats and (is_repeat or seq == reached)
        if len(self.forks) >= _MAX_FORKS and not only_repeats:
            raise CorruptLogError("doctor.too-many-writers", limit=_MAX_FORKS)
        self.only_repeats = only_repeats
        self.repeats += is_repeat
        if self._ends[seq]:
            self._ends[seq] -= 1
        else:
            self.forks[len(self.seqs)] = seq
        self._ends[seq + count] += 1
        if not self._ends[seq]:
            del self._ends[seq]
        self._first_hashes.extend([digest] * (seq + count - reached))
        self.seqs.append(seq)
        self.hashes.append(digest)
        self.kinds.append(STEP_END if row["type"] == "step/end" else RECOVERY if is_recovery_event(row) else ORDINARY)


class _Hints(NamedTuple):
    """Values that a writer's next rows are likely to mention, although the host does not require it."""

    queued_id: str = ""  # the id of the last message that it put in the inbox
    prompt: int = -1  # the `seq` of its last prompt
    streamed: str = ""  # the id of the last tool call that the model streamed
    first_chunk: int | None = None  # the `seq` with which the answer that is being streamed began


class _Writer(NamedTuple):
    next_seq: int
    state: TurnState
    hints: _Hints
    last_row: int


class _Jump(NamedTuple):
    """A row that does not follow the row before it. Hypotheses share the jumps that they have in common."""

    row: int
    follows: int
    earlier: "_Jump | None"


class _Hypothesis(NamedTuple):
    writers: tuple[_Writer, ...]
    fork_points: tuple[_Writer, ...]  # writers as they were at a `seq` where another is going to begin
    last_jump: _Jump | None = None
    cost: tuple[int, int, int] = (0, 0, 0)  # violated rules, contradicted hints and jumps: the lowest is best


def find_branches(read: RowReader, sequence: SequenceIndex) -> list["Branch"]:
    """Return the branches of the rows that `read` yields. Raise `CorruptLogError` if they form no tree."""
    return _WriterTree(sequence, _trace_writers(read, sequence)).list_branches()


def _trace_writers(read: RowReader, sequence: SequenceIndex) -> dict[int, int]:
    """Return the predecessor of each row that does not follow the row stored before it."""
    fork_seqs = set(sequence.forks.values())
    first = _Writer(0, TurnState(), _Hints(), ROOT)
    hypotheses = [_Hypothesis((first,), (first,))]
    for row_index, row in zip(range(len(sequence.seqs)), read(), strict=False):
        extended = []
        for hypothesis in hypotheses:
            is_fork = row_index in sequence.forks
            for writer in hypothesis.fork_points if is_fork else hypothesis.writers:
                if writer.next_seq == sequence.seqs[row_index]:
                    extended.append(
                        _extend_hypothesis(hypothesis, writer, row_index, row, is_fork=is_fork, fork_seqs=fork_seqs)
                    )
        if not extended:
            raise CorruptLogError("doctor.cannot-join")
        hypotheses = _select_best(extended)

    jumps = {}
    jump = hypotheses[0].last_jump
    while jump:
        jumps[jump.row] = jump.follows
        jump = jump.earlier
    return jumps


def _extend_hypothesis(
    hypothesis: _Hypothesis, writer: _Writer, row_index: int, row: Json, *, is_fork: bool, fork_seqs: set[int]
) -> _Hypothesis:
    """Return `hypothesis`, extended by the assumption that `writer` wrote `row`."""
    state, allowed = advance_state(writer.state, row)
    hints, expected = _check_hints(writer.hints, row)
    advanced = _Writer(get_end_seq(row), state, hints, row_index)
    others = [other for other in hypothesis.writers if is_fork or other is not writer]
    fork_points = (*hypothesis.fork_points, advanced) if advanced.next_seq in fork_seqs else hypothesis.fork_points
    jumped = writer.last_row != row_index - 1
    last_jump = _Jump(row_index, writer.last_row, hypothesis.last_jump) if jumped else hypothesis.last_jump
    violations, contradictions, jumps = hypothesis.cost
    cost = (violations + (not allowed), contradictions + (not expected), jumps + jumped)
    return _Hypothesis((*others, advanced), fork_points, last_jump, cost)


def _check_hints(hints: _Hints, row: Json) -> tuple[_Hints, bool]:
    """Return the hints after `row`, and whether `row` agrees with the earlier ones."""
    event_type = row["type"]
    try:
        data = row["data"]
        if event_type == INBOX and data["inserted"]:
            return hints._replace(queued_id=str(data["inserted"][-1]["id"])), True
        if event_type == "user/message" and data["source"]["kind"] == "user":
            return hints._replace(queued_id="", prompt=row["seq"]), data["id"] == hints.queued_id
        if event_type in ("session/title", "session/title-llm-request"):
            return hints, hints.prompt in data["messageSeqs"]
        if event_type == "assistant/chunk" and hints.first_chunk is None:
            return hints._replace(first_chunk=row["seq"]), True
        if event_type == "assistant/chunk" and data["chunk"]["type"] == "block-end":
            return hints._replace(streamed=str(data["chunk"]["block"].get("id", ""))), True
        if event_type == "assistant/message":
            called = [block.get("id", "") for block in data["message"]["content"]]
            chunks = expand_ranges(row.get("sourceEventSeqs", [])[:1]) or [None]
            fits = hints.streamed in called and hints.first_chunk == chunks[0]
            return hints._replace(streamed="", first_chunk=None), fits
    except (KeyError, TypeError, AttributeError):
        pass  # a malformed row gives no hint
    return hints, True


def _select_best(hypotheses: list[_Hypothesis]) -> list[_Hypothesis]:
    """Return the cheapest hypotheses. Of those with equal writer states, only the cheapest can win."""
    if len(hypotheses) == 1:
        return hypotheses
    by_outcome: dict[frozenset[object], _Hypothesis] = {}
    for hypothesis in sorted(hypotheses, key=lambda hypothesis: hypothesis.cost):
        outcome = Counter((writer.next_seq, writer.state, writer.hints) for writer in hypothesis.writers)
        by_outcome.setdefault(frozenset(outcome.items()), hypothesis)
    return list(by_outcome.values())[:_MAX_HYPOTHESES]


Copies = list[int]  # the indexes of rows with the same bytes and the same history, which count as one


@dataclass
class Branch:
    """Consecutive rows of one writer. Every branch but the first starts from a row in an earlier branch."""

    parent: "Branch | None"
    fork_row: int  # the last row that it shares with its parent
    rows: "array[int]" = field(default_factory=lambda: array("q"))


class _WriterTree:
    def __init__(self, sequence: SequenceIndex, jumps: dict[int, int]) -> None:
        self._sequence = sequence
        self._jumps = jumps
        self._jumps_from: dict[int, list[int]] = {}
        for row, follows in sorted(jumps.items()):
            self._jumps_from.setdefault(follows, []).append(row)

    def list_branches(self) -> list[Branch]:
        first = Branch(None, ROOT)
        branches = []
        pending: list[tuple[Branch, list[Copies]]] = [(first, self._list_successors([ROOT]))]
        while pending:
            branch, successors = pending.pop()
            branches.append(branch)
            last_row = branch.fork_row
            while successors:
                best, *others = sorted(successors, key=self._rank_successor) if len(successors) > 1 else successors
                pending += [(Branch(branch, last_row), [other]) for other in reversed(others)]
                last_row = best[0]
                branch.rows.append(last_row)
                successors = self._list_successors(best)
        return branches

    def _list_successors(self, copies: Copies) -> list[Copies]:
        successors: dict[int, Copies] = {}
        for row in copies:
            following = self._jumps_from.get(row, [])
            if row + 1 < len(self._sequence.seqs) and row + 1 not in self._jumps:
                following = [row + 1, *following]
            for next_row in following:
                successors.setdefault(self._sequence.hashes[next_row], []).append(next_row)
        return list(successors.values())

    def _rank_successor(self, successor: Copies) -> tuple[bool, int]:
        """Return the sort key of a branch. The lowest keeps its numbers.

        That should be the first writer, since only it can continue an open turn. A second host begins with recovery
        events. Among equals the longer branch wins, so that fewer rows are renumbered.
        """
        came_second = False
        is_opening = True
        length = 0
        successors = [successor]
        while successors:
            kind = self._sequence.kinds[successors[0][0]]
            is_opening = is_opening and kind != ORDINARY
            came_second = came_second or (is_opening and kind == RECOVERY)
            length += 1
            successors = self._list_successors(successors[0])
        return came_second, -length


class BranchJoiner:
    def __init__(self, read: RowReader, branches: list[Branch], version: int) -> None:
        self.moved_event_count = 0
        self.moved_turn_count = 0
        self.disabled_count = 0
        self._cursor = _Cursor(read)
        self._branches = branches
        self._version = version
        self._state = TurnState()  # of the joined history
        self._next_seq = 0
        self._time = 0
        self._last_changed: dict[str, int] = {}  # each task, teammate and goal, with the new `seq` of its last change
        self._fork_rows = {branch.fork_row for branch in branches}
        self._fork_points = {ROOT: _ForkPoint(TurnState(), _SeqMap(None, 0), set())}

    def iter_rows(self) -> Iterator[Json]:
        for branch in self._branches:
            for row in self._iter_branch(branch):
                self._state, _ = advance_state(self._state, row)
                if subject := _get_subject(row):
                    self._last_changed[subject] = self._next_seq
                self._next_seq = get_end_seq(row)
                self._time = row.get("time", self._time)
                yield row

    def _iter_branch(self, branch: Branch) -> Iterator[Json]:
        own_state, shared_seq_map, changed_by_others = self._fork_points[branch.fork_row]
        seq_map = shared_seq_map
        move = None
        for position, row_index in enumerate(branch.rows):
            row = self._cursor.read_row(row_index)
            if branch.parent and position == 0:
                seq_map = _SeqMap(shared_seq_map, get_seq_span(row)[0])
            if not branch.parent:
                yield row
            elif not move and synthetic.is_recovery_event(row):
                pass  # the other writer continued the turn that this event closed
            else:
                if not move:
                    changed_by_others = changed_by_others | self._get_subjects_changed_after(
                        seq_map.get_last_shared_seq()
                    )
                    yield from self._close_open_turn()
                    yield from self._open_matching_turn(own_state)
                    seq_map = _SeqMap(shared_seq_map, seq_map.fork, get_seq_span(row)[0], self._next_seq)
                    move = _Move(own_state, self._state, changed_by_others)
                yield self._move_row(row, own_state, seq_map, move)
            own_state, _ = advance_state(own_state, row)
            if row_index in self._fork_rows:
                self._fork_points[row_index] = _ForkPoint(own_state, seq_map, changed_by_others)

    def _get_subjects_changed_after(self, seq: int) -> set[str]:
        return {subject for subject, changed in self._last_changed.items() if changed > seq}

    def _close_open_turn(self) -> Iterator[Json]:
        """Yield what a host appends when it opens the joined history. The marker also ends an open compaction."""
        if self._state.in_turn:
            marker = synthetic.make_event(END_SEED, {}, self._time)
            for event in [*make_closing_events(self._state, self._time, self._version), marker]:
                yield event | {"seq": self._next_seq}

    def _open_matching_turn(self, own_state: TurnState) -> Iterator[Json]:
        """Yield the start of a turn and a step for a branch that began in the middle of the other writer's."""
        is_streaming = own_state.in_step and self._version < _FIRST_FORMAT_WITHOUT_CHUNKS
        if own_state.calls or is_streaming:
            raise CorruptLogError("doctor.cannot-join")
        turn = self._state.turn + 1
        if own_state.in_turn:
            yield {"type": "turn/start", "seq": self._next_seq, "time": self._time, "data": {"turn": turn}}
        if own_state.in_step:
            yield {"type": "step/start", "seq": self._next_seq, "time": self._time, "data": {"turn": turn, "step": 1}}

    def _move_row(self, row: Json, own_state: TurnState, seq_map: "_SeqMap", move: "_Move") -> Json:
        self.moved_event_count += 1
        self.moved_turn_count += row["type"] == "turn/start"
        if _rewrites_history(row) or _get_subject(row) in move.changed_by_others:
            self.disabled_count += 1
            return synthetic.disable_event(row, self._version) | {"seq": self._next_seq}
        row = move.shift_turn(renumber(row, seq_map.map_seq, self._version))
        return _rebase_splice(row, own_state, self._state) if row["type"] == INBOX else row


class _SeqMap:
    """Maps the stored `seq` of each event that a branch can refer to, to its `seq` in the joined history."""

    def __init__(self, shared: "_SeqMap | None", fork: int, first_kept: int | None = None, moved_to: int = 0) -> None:
        self.fork = fork
        self._shared = shared
        self._first_kept = first_kept
        self._moved_to = moved_to

    def get_last_shared_seq(self) -> int:
        return self.map_seq(self.fork - 1)

    def map_seq(self, seq: int) -> int:
        if not self._shared:
            return seq
        if self._first_kept is not None and seq >= self._first_kept:
            return seq - self._first_kept + self._moved_to
        return self._shared.map_seq(min(seq, self.fork - 1))  # a dropped row maps to the event before it


class _ForkPoint(NamedTuple):
    """A writer's state at a row from which another branch starts."""

    state: TurnState
    seq_map: _SeqMap
    changed_by_others: set[str]


class _Move:
    """The offsets between the turns of a moved branch and those of the history that it joins."""

    def __init__(self, own: TurnState, joined: TurnState, changed_by_others: set[str]) -> None:
        self.changed_by_others = changed_by_others
        self._turn_shift = joined.turn - own.turn
        self._split_turn = own.turn if own.in_turn else None
        self._step_shift = joined.step - own.step

    def shift_turn(self, row: Json) -> Json:
        data = row.get("data")
        if not isinstance(data, dict) or type(data.get("turn")) is not int:
            return row
        if data["turn"] == self._split_turn and type(data.get("step")) is int:
            data = data | {"step": data["step"] + self._step_shift}
        return row | {"data": data | {"turn": data["turn"] + self._turn_shift}}


class _Cursor:
    """Reads rows by index. Going back reads the log again, which happens once for each branch."""

    def __init__(self, read: RowReader) -> None:
        self._read = read
        self._rows = read()
        self._next = 0

    def read_row(self, row_index: int) -> Json:
        if row_index < self._next:
            self._rows, self._next = self._read(), 0
        row = next(islice(self._rows, row_index - self._next, None))
        self._next = row_index + 1
        return row


def _rewrites_history(row: Json) -> bool:
    """Return whether `row` summarizes one writer's history. The host makes a new summary when it needs one."""
    return row["type"].startswith("compaction/") or isinstance(row.get("surfaceOp"), dict)


def _get_subject(row: Json) -> str | None:
    """Return what `row` changes, if the host requires each change of that to build on the previous one."""
    event_type = row["type"]
    try:
        if event_type == TASK:
            return f"task {row['data']['task']['id']}"
        if event_type == MEMBER:
            return f"teammate {row['data']['member']['name']}"
        if event_type == "team/message/delivered":
            return f"message {row['data']['messageId']}"
    except (KeyError, TypeError):
        return None
    return "goal" if event_type == "goal/change" else None


def _rebase_splice(row: Json, own_state: TurnState, joined_state: TurnState) -> Json:
    """Return the same splice for the joined inbox, in which the other writer removed or left messages."""
    try:
        data = row["data"]
        own, joined = own_state.get_inbox(data["target"]), joined_state.get_inbox(data["target"])
        if own == joined:
            return row
        start, end = data["start"], data["start"] + data.get("removedCount", 0)
        removed = [message for message in own[start:end] if message in joined]
        behind = [message for message in own[start:] if message in joined]
        inserted = [message for message in data["inserted"] if message["id"] not in joined or message["id"] in removed]
    except (KeyError, TypeError):
        return row
    splice = data | {"start": joined.index(behind[0]) if behind else len(joined), "inserted": inserted}
    if "removedCount" in data:
        splice["removedCount"] = len(removed)
    return row | {"data": splice}
