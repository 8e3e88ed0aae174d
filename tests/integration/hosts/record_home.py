"""Have the host in `$DSH_BIN` write a small home, and store it in `homes/` for the tests that need no host.

    PYTHONPATH=tests DSH_BIN=/path/to/dsh python tests/integration/hosts/record_home.py

For a side conversation, set `$DSH_SIDE_CHAT` to the module of the host's optional side chat plugin (from 0.3.0).
The logs are stored as plain text. The host's own prose (prompts, tool descriptions, notices) is replaced, and the
project directory becomes `/project`.
"""

import json
import os
import re
import shutil
import tempfile
import time
from pathlib import Path

from support import live, rig
from support.homes import Sandbox
from support.web_api import WebApi

HOMES = Path(__file__).with_name("homes")
PROJECT = "/project"
QUIET_SECONDS = 2
OWN_TEXTS = {"Team work", "Plain work", "Relax the slab", "water the plants", "the runner", "the checker", "the idler"}
SIDE_CHAT_PLUGIN = os.environ.get("DSH_SIDE_CHAT")
PATCH = "- id: subagent\n  config: {maxDepth: 3}\n"
# Switches Team mode off for a conversation whose title says so; the profile's default is on.
PLAIN_MODE_PLUGIN = """
export const inject = ['agentTeams', 'agents']
export function apply(ctx) {
  ctx.on('session/event', (session, { type, data }) => {
    if (type !== 'session/title' || data.title !== 'Plain work') return
    setImmediate(() => ctx.agentTeams.setEnabled(ctx.agents.get(session.id), false))
  })
}
"""


def wait_until_quiet(home):
    """Wait until no log has grown for `QUIET_SECONDS`."""
    previous_size = None
    while previous_size != (size := sum(log.stat().st_size for log in home.root.glob("sessions/*/*/*.zstd"))):
        previous_size = size
        time.sleep(QUIET_SECONDS)


def run_conversations(home, project):
    """In Team mode, `runner/checker` owns a task and `idler` does nothing. The plain one has no team, and a fork."""
    rig.make_web_profile(home.root)
    profile = home.root / "profiles" / "web"
    (profile / "plain.mjs").write_text(PLAIN_MODE_PLUGIN)
    with (profile / "cordis.patch.yml").open("a") as patch:
        patch.write(PATCH + "- insert:\n    - {id: plain, name: ./plain.mjs}\n")
        if SIDE_CHAT_PLUGIN:
            patch.write(f"    - {{id: sidechat, name: {json.dumps(SIDE_CHAT_PLUGIN)}}}\n")
    with rig.run_web_host(home.root) as url:
        api = WebApi(url)
        team = api.start(project, "Team work", live.make_teammate_call("runner", live.make_teammate_call("checker")))
        plain = api.start(project, "Plain work", "hello")
        prompts = [
            (team, live.make_teammate_call("idler")),
            (team, rig.format_tool_call("team_task_create", subject="Relax the slab", description="d")),
            (
                team,
                rig.format_tool_call(
                    "team_task_update", task_id="task-1", expected_revision=1, action="reassign", owner="runner/checker"
                ),
            ),
            (
                team,
                rig.format_tool_call(
                    "schedule_create", prompt="water the plants", title="Plants", after_seconds=3_000_000_000
                ),
            ),
            (plain, live.make_subagent_call("outer", live.make_subagent_call("inner"))),
            (plain, live.make_teammate_call("idler")),
        ]
        for session_id, prompt in prompts:
            wait_until_quiet(home)
            api.send_prompt(session_id, prompt)
        wait_until_quiet(home)
        api.call("workspace/pinSession", sessionId=team)
        fork = api.call("session/fork", sessionId=plain)["sessionId"]
        api.call("session/rename", sessionId=fork, title="Fork")
        if SIDE_CHAT_PLUGIN:
            api.send_prompt(api.call("sidechat/fork", sessionId=plain, titlePrefix="Side")["sessionId"], "aside")
        wait_until_quiet(home)


def scrub(value, project, key=None):
    """Return `value` without the host's prose and tool definitions, and without the paths of this machine."""
    if isinstance(value, dict):
        return {name: scrub(member, project, name) for name, member in value.items()}
    if isinstance(value, list) and key == "tools":  # a host rejects an empty list, and later events refer to the names
        return [{"name": tool["name"], "description": "", "parameters": {}} for tool in value]
    if isinstance(value, list):
        return [scrub(member, project) for member in value]
    if not isinstance(value, str):
        return value
    value = value.replace(str(project), PROJECT)
    is_own = value in OWN_TEXTS or key in ("arguments", "rrule") or value.lstrip().startswith("CALL ")
    return "omitted" if (re.search(r"\s", value) and not is_own) or tempfile.gettempdir() in value else value


def store_home(home, project, output_directory):
    def write_json(path, documents):
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = (json.dumps(scrub(document, project), separators=(",", ":")) + "\n" for document in documents)
        path.write_text("".join(lines), newline="\n")

    shutil.rmtree(output_directory, ignore_errors=True)
    for session_id in home.list_session_ids():
        log = output_directory / "sessions" / "--project--" / session_id / "session.v4.jsonl"
        write_json(log, map(json.loads, home.read_lines(session_id)))
        record = json.loads(home.get_cache_path(session_id).read_bytes())
        rows = record["record"]["rows"]
        record["record"]["rows"] = {key: rows[key] for key in ("title", "subagentCatalog", "agentTeam")}
        write_json(output_directory / home.get_cache_path(session_id).relative_to(home.root), [record])
    for name in ("workspace.json", "schedule.json"):
        write_json(output_directory / "storages" / name, [json.loads((home.root / "storages" / name).read_bytes())])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        recorded, project_directory = Sandbox(Path(scratch, "home")), Path(scratch, "project")
        run_conversations(recorded, project_directory)
        store_home(recorded, project_directory, HOMES / rig.get_host_version().partition("-")[0])
