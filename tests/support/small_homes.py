"""Small homes of several conversations, with the files in which the host keeps its sidebar."""

import json
import time

from support import any_format
from support.homes import Sandbox, encode_line
from support.projects import write_storage

DAY = 86400


def make_conversations_home(directory, **days_idle):
    """Return a home with one short conversation, `session-NAME`, for each argument."""
    home = Sandbox(directory / "home")
    for name, days in days_idle.items():
        any_format.Log(home.root, name).add_text_turn(name).save()
        set_last_activity(home, to_session_id(name), days)
    return home


def set_last_activity(home, session, days_ago):
    """Give the last event of a session a time `days_ago` before now."""
    *lines, last_line = home.read_lines(session)
    time_ms = int((time.time() - days_ago * DAY) * 1000)
    home.write([*lines, encode_line(json.loads(last_line) | {"time": time_ms})], session)


def to_session_id(name):
    return name if name.startswith("session-") else f"session-{name}"


def write_sidebar(home, *, archived=(), pinned=(), members=()):
    state = {
        "initialized": True,
        "workspaceIds": ["w"],
        "archivedSessionIds": [to_session_id(name) for name in archived],
        "pinnedSessionIds": [to_session_id(name) for name in pinned],
    }
    workspace = {"path": "/project", "title": "project", "sessionIds": [to_session_id(name) for name in members]}
    write_storage(home, "workspace", 2, state, {"workspaces": {"w": workspace}})


def write_reminders(home, *names):
    tasks = {}
    for name in names:
        record = {"id": f"schedule-{name}", "prompt": f"remember {name}"}
        tasks[record["id"]] = {"sessionId": to_session_id(name), "record": record, "status": "active"}
    write_storage(home, "schedule", 1, None, {"tasks": tasks})


def read_sidebar(home):
    """Return the archived and the pinned ids, and those of each workspace."""
    document = json.loads((home.root / "storages" / "workspace.json").read_bytes())
    members = [workspace["sessionIds"] for workspace in document["tables"]["workspaces"].values()]
    return document["global"]["archivedSessionIds"], document["global"]["pinnedSessionIds"], members


def read_reminders(home):
    return json.loads((home.root / "storages" / "schedule.json").read_bytes())["tables"]["tasks"]
