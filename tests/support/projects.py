"""Reads and writes the host's workspaces in both versions of their file."""

import json
import os

FOREIGN_PROJECT = "/srv/work/app" if os.name == "nt" else r"D:\work\app"
TIMES = {"createdAt": "2027-01-01T00:00:00.000Z", "updatedAt": "2027-01-01T00:00:00.000Z"}


def read_storage(home, name):
    return json.loads((home.root / "storages" / f"{name}.json").read_bytes())


def write_storage(home, name, version, state, tables):
    path = home.root / "storages" / f"{name}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"unit": {"name": name, "version": version}, "global": state, "tables": tables}))


def write_workspaces(home, version, **workspaces):
    """Write a workspace for each keyword: its id, with its directory and its conversations."""
    tables = {"workspaces": {}} | ({"environments": {}} if version == 3 else {})
    for id, (directory, session_ids) in workspaces.items():
        location = {"path": str(directory)}
        if version == 3:
            tables["environments"][f"environment-{id}"] = {"resources": [{"kind": "dir", **location}], **TIMES}
            location = {"defaultEnvironmentId": f"environment-{id}"}
        tables["workspaces"][id] = {**location, "title": id, "sessionIds": session_ids, **TIMES}
    state = {"initialized": True, "workspaceIds": list(workspaces), "archivedSessionIds": [], "pinnedSessionIds": []}
    write_storage(home, "workspace", version, state, tables)


def read_workspaces(home):
    """Return the directory and the conversations of each workspace by its id, in the order of the sidebar."""
    document = read_storage(home, "workspace")
    workspaces = {}
    for id in document["global"]["workspaceIds"]:
        record = document["tables"]["workspaces"][id]
        environment = document["tables"].get("environments", {}).get(record.get("defaultEnvironmentId"))
        workspaces[id] = ((environment["resources"][0] if environment else record)["path"], record["sessionIds"])
    return workspaces
