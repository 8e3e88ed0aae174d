"""One random change to the rows of a log, which leaves their `seq` without gaps."""

import json

from dsh_custodian.logs.rows import get_seq_span, renumber

_FIXED = ("type", "seq", "seq0", "data")


def _iter_fields(value, found):
    """Yield every object in a value, with each of its keys."""
    if isinstance(value, dict):
        found.extend((value, key) for key in value)
        value = list(value.values())
    if isinstance(value, list):
        for member in value:
            _iter_fields(member, found)
    return found


def _renumber_rows(rows, version):
    numbers, next_seq, result = {}, 0, []
    for row in rows:
        first, count = get_seq_span(row)
        numbers.update({first + offset: next_seq + offset for offset in range(count)})
        next_seq += count
        result.append(renumber(row, lambda seq: numbers.get(seq, 0), version))
    return result


def mutate_field(row, action, random):
    """Add, remove or replace one field of `row` in place, and return a description of that."""
    locations = [(owner, key) for owner, key in _iter_fields(row, []) if owner is not row or key not in _FIXED]
    owner, key = random.choice([location for location in locations if location[1] != "texts"])  # they count as seqs
    if action == "add":
        owner["novel"] = 1
    elif action == "remove":
        del owner[key]
    else:
        owner[key] = random.choice([None, "", "other", 7, [], {}])
    return f"{action} {key} ({owner.get(key)!r}) of {row['type']}"


def mutate_rows(rows, version, random):
    """Return the mutated rows, and a description of the mutation."""
    rows = json.loads(json.dumps(rows))
    at = random.randrange(len(rows) - 1)
    row = rows[at]
    action = random.choice(["add", "remove", "replace", "replace", "drop", "repeat", "swap"])
    if action in ("add", "remove", "replace"):
        return rows, f"{mutate_field(row, action, random)} at row {at}"
    if action == "drop":
        del rows[at]
    elif action == "repeat":
        rows.insert(at, row)
    else:
        rows[at], rows[at + 1] = rows[at + 1], row
    return _renumber_rows(rows, version), f"{action} {row['type']} at row {at}"
