"""A home with the shape of 117 real logs that users published.

Of those, 111 were in format 0, and the host rejected 93, most for a version-2 descriptor. They held 135 MB of text in
131,000 lines, compressed 2.8 to 1. Four lines in five were stream chunks. Half of the bytes were answers and results.
"""

import random
import string
from pathlib import Path

from support import any_format
from support.any_format import MODEL, T0, Log, make_message

LOG_COUNT, CURRENT_LOG_COUNT, REJECTED_LOG_COUNT = 117, 6, 93
_TOTAL_STEP_COUNT = 5_000
_STEPS_PER_TURN = 8
_DELTAS_PER_ROW = 24


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self._words = ["".join(self.random.choices(string.ascii_lowercase, k=6)) + " " for _ in range(20_000)]

    def make_words(self, count):
        return self.random.choices(self._words, k=count)

    def add_turn(self, log):
        log.begin_turn("prompt")
        for _ in range(_STEPS_PER_TURN):
            self._add_call(log)
            log.add_result("".join(self.make_words(1 + int(self.random.expovariate(1 / 1_350)))))
        log.end_turn()

    def _add_call(self, log):
        """Add an answer with reasoning and a tool call, streamed as the host of that format stored it."""
        deltas = self.make_words(16 * _DELTAS_PER_ROW)
        log.call_id = f"call_{self.random.getrandbits(64):x}"
        call = {"name": "bash", "arguments": '{"command":"' + "".join(self.make_words(20)) + '"}'}
        blocks = [{"type": "reasoning", "text": "".join(deltas)}, {"type": "tool-call", "id": log.call_id, **call}]
        records = [{"chunk": {"type": "block-start", "index": 0, "blockType": "reasoning"}}]
        for start in range(0, len(deltas), _DELTAS_PER_ROW):
            intervals = [self.random.randrange(40) for _ in range(_DELTAS_PER_ROW - 1)]
            records.append({"index": 0, "dt": intervals, "texts": deltas[start : start + _DELTAS_PER_ROW]})
        records.append({"chunk": {"type": "block-start", "index": 1, "blockType": "tool-call"}})
        records += [{"chunk": {"type": "block-end", "index": i, "block": block}} for i, block in enumerate(blocks)]
        records.append({"chunk": {"type": "finish", "reason": {"kind": "tool-calls"}}})
        data = {**log.at, "message": make_message("assistant", blocks, {"kind": "model", **MODEL})}
        if log.version == 0:
            first_seq = log.seq
            for record in records:
                _add_chunk_row(log, record)
            log.add("assistant/message", data, sourceEventSeqs=[[first_seq, log.seq - 1]], surfaceOp="append")
        else:
            envelopes = {True: {"type": "chunk", "time": T0}, False: {"type": "reasoning-chunks", "time0": T0}}
            stream = [envelopes["chunk" in record] | record for record in records]
            log.add("assistant/message", data | {"stream": stream}, surfaceOp="append")
        log.call_seq = log.add("tool/call", {**log.at, "callId": log.call_id, **call})


def _add_chunk_row(log, record):
    if "chunk" in record:
        log.add("assistant/chunk", log.at | record)
    else:
        log.rows.append({"type": "reasoning-chunks", "seq0": log.seq, "time0": T0 + log.seq, "data": log.at | record})
        log.seq += len(record["texts"])


def generate_home(root, seed=0, scale=1.0):
    """Write the home, with `scale` times the real amount of text, and return the ids of the logs that are rejected."""
    writer = _Writer(seed)
    weights = [writer.random.expovariate(1) for _ in range(LOG_COUNT)]
    conversation_count = LOG_COUNT - REJECTED_LOG_COUNT
    rejected_ids = []
    for index, weight in enumerate(weights):
        if index < conversation_count:
            log = Log(Path(root), f"real-{index}", 4 if index < CURRENT_LOG_COUNT else 0)
        else:
            parent_id = f"session-real-{writer.random.randrange(CURRENT_LOG_COUNT, conversation_count)}"
            log = Log(Path(root), f"agent-{index}", 0, parent=parent_id)
            log.add("subagent/descriptor", {"version": 2, "provider": "spawn", "mode": "continuable", "label": log.id})
            rejected_ids.append(log.id)
        for _ in range(max(1, round(scale * _TOTAL_STEP_COUNT / _STEPS_PER_TURN * weight / sum(weights)))):
            writer.add_turn(log)
        any_format.write_log(root, log.header, log.rows)
    return rejected_ids
