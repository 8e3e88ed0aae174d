"""Backdates sessions and trash entries, and runs retention cycles."""

import json
import os
import time
from functools import cache

from dsh_custodian.home.roots import locate_home
from dsh_custodian.retention.cycle import run_cycle
from dsh_custodian.retention.operations import list_retention_runs
from dsh_custodian.settings import RetentionSettings
from dsh_custodian.transaction.consent import Request
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.host import OfflineHost
from support.homes import encode_frame, encode_line

HOUR = 3600
DAY = 24 * HOUR
SUBAGENTS = {"outer", "审查代码"}  # those of the lead itself


@cache
def _get_header_cache(home_root):
    """Return the headers that a worker on this home keeps between its runs."""
    return {}


def make_context(home):
    location = locate_home(str(home.root))
    return Context(location, OfflineHost(location), header_cache=_get_header_cache(home.root))


def run_retention(home, *, prune=0, archived=0, trash=0):
    run_cycle(make_context(home), RetentionSettings(prune, archived, trash))


def list_runs(home):
    return list_retention_runs.run(make_context(home), Request())["runs"]


def add_conversation(home, session, *, is_blank=False):
    """Add a conversation to the lead's project. Unless it is blank, it has one empty turn."""
    header = json.loads(home.read_lines()[0]) | {"id": session}
    directory = home.get_log_path().parent.with_name(session)
    directory.mkdir()
    turn = [("turn/start", {"turn": 1}), ("turn/end", {"turn": 1, "reason": {"kind": "completed"}})]
    now_ms = int(time.time() * 1000)
    events = [{"type": name, "seq": seq, "time": now_ms, "data": data} for seq, (name, data) in enumerate(turn)]
    lines = map(encode_line, [header] if is_blank else [header, *events])
    (directory / home.get_log_path().name).write_bytes(b"".join(map(encode_frame, lines)))


def set_sidebar(home, archived=(), pinned=()):
    marks = {"initialized": True, "workspaceIds": [], "archivedSessionIds": archived, "pinnedSessionIds": pinned}
    document = {"unit": {"name": "workspace", "version": 2}, "global": marks, "tables": {"workspaces": {}}}
    (home.root / "storages" / "workspace.json").write_text(json.dumps(document))


def make_idle(home, session, days):
    header, *events = map(json.loads, home.read_lines(session))
    home.write(
        [encode_line(header), *(encode_line(event | {"time": event["time"] - days * DAY * 1000}) for event in events)],
        session,
    )
    timestamp = time.time() - days * DAY
    os.utime(home.get_log_path(session), (timestamp, timestamp))


def backdate_entry(home, entry, days):
    path = home.trash / entry / "manifest.json"
    manifest = json.loads(path.read_bytes())
    path.write_text(json.dumps(manifest | {"created": manifest["created"] - days * DAY * 1000}))
