"""A `workspace.json` that the real host accepts."""

import json


def write_workspaces(home, session_ids_by_path, prefix=b""):
    timestamps = dict.fromkeys(("createdAt", "updatedAt"), "2026-01-01T00:00:00.000Z")
    workspaces = {
        f"w{number}": {"path": str(path), "title": f"w{number}", "sessionIds": session_ids, **timestamps}
        for number, (path, session_ids) in enumerate(session_ids_by_path.items())
    }
    state = {"initialized": True, "workspaceIds": list(workspaces), "archivedSessionIds": []}
    document = {"unit": {"name": "workspace", "version": 2}, "global": state, "tables": {"workspaces": workspaces}}
    path = home.root / "storages" / "workspace.json"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(prefix + json.dumps(document).encode())
    return path


def read_members(path):
    return [workspace["sessionIds"] for workspace in json.loads(path.read_bytes())["tables"]["workspaces"].values()]
