"""A secret that the real host has stored in every way is found, and then removed beside that host."""

import json
from contextlib import contextmanager, nullcontext
from urllib.error import HTTPError

import pytest

from dsh_custodian.home.roots import locate_home
from dsh_custodian.state import hosts
from support import any_format, live, rig
from support.gui import make_web_home
from support.homes import Sandbox
from support.live import wait_until
from support.secrets import SECRET, add_secret_turn, find_fragment_paths, has_fragment, redact, set_temp_directory
from support.small_homes import read_reminders
from support.web_api import WebApi

pytestmark = [pytest.mark.host, pytest.mark.slow]


class WebHost:
    def __init__(self, home, url, model):
        self.home, self.url, self.model, self.api = home, url, model, WebApi(url)

    def start(self, title, prompt):
        session_id = self.api.start(self.home.root.parent / "project", title, prompt)
        self.wait_for_turns(session_id, 1)
        return session_id

    def run_turn(self, session_id, prompt):
        turn_count = self.show(session_id)["turns"]
        self.api.send_prompt(session_id, prompt)
        self.wait_for_turns(session_id, turn_count + 1)

    def show(self, session_id):
        result = self.home.run("show", session_id, "--json")
        return json.loads(result.out) if result.status == 0 else {"turns": 0}

    def wait_for_turns(self, session_id, turn_count):
        wait_until(lambda: (shown := self.show(session_id))["turns"] >= turn_count and shown["outcome"] == "completed")


@contextmanager
def run_web_host(home, monkeypatch):
    with rig.serve_model() as model, monkeypatch.context() as patch:
        patch.setattr(rig, "serve_model", lambda: nullcontext(model))
        with rig.run_web_host(home.root) as url:
            wait_until(lambda: hosts.list_workers(locate_home(str(home.root))))
            yield WebHost(home, url, model)


def test_secret_is_found_everywhere_and_redacted_beside_the_host(tmp_path, monkeypatch):
    set_temp_directory(monkeypatch, tmp_path / "temp")
    home, project = Sandbox(tmp_path / "home"), tmp_path / "project"
    make_web_home(home.root)
    project.mkdir()
    (project / "keys.txt").write_text("".join(f"{number} {SECRET} {'x y ' * 40}\n" for number in range(1500)))
    old_id = add_secret_turn(any_format.Log(home.root, "old", 0, cwd=project)).save()

    with run_web_host(home, monkeypatch) as host:
        main_id = host.start(f"Key {SECRET}", f"my key\nSAY Your key is {SECRET}.")
        host.run_turn(main_id, rig.format_tool_call("grep", pattern=SECRET, path=str(project)))
        reminder = {"prompt": f"rotate {SECRET}", "title": "Rotate", "after_seconds": 3_000_000}
        host.run_turn(main_id, rig.format_tool_call("schedule_create", **reminder))
        host.run_turn(main_id, live.make_subagent_call("helper", f"SAY {SECRET}"))
        (child_id,) = (agent["id"] for agent in home.list_agents(main_id).values())
        host.wait_for_turns(child_id, 1)
        host.wait_for_turns(main_id, 4)
        fork_id = host.api.call("session/fork", sessionId=main_id)["sessionId"]
        host.run_turn(fork_id, "forked")
        trashed_id = host.start("Trashed", f"SAY {SECRET}")
        batch = home.run_json("delete", trashed_id)["batch"]
        host.api.send_prompt(main_id, "HANG")
        wait_until(lambda: "HANG" in json.dumps(host.model.requests[-1]))
        if rig.is_host_at_least(0, 4, 0):
            wait_until(lambda: any("session-search" in path.parts for path in find_fragment_paths(home)))

        matches = home.run_json("search", SECRET)["matches"]
        kinds = {(match["area"], match["session"]): set(match["kinds"]) for match in matches}
        assert kinds["log", main_id] >= {"prompt", "answer", "tool-call", "tool-output", "title"}
        assert kinds.keys() >= {("log", id) for id in (child_id, fork_id, old_id)}
        assert kinds.keys() >= {("trash", trashed_id), ("temporary-output", main_id), ("reminder", None)}
        with pytest.raises(HTTPError):  # the text must not be in a URL
            host.api.get("agent-manager/search?text=anything")
        effects = {effect["key"]: effect["text"] for effect in redact(home, SECRET, "--dry-run")["effects"]}
        assert "Key ********" in effects[f"stop:{main_id}"]

        result = host.api.post("agent-manager/redact", {"text": SECRET, "agreed": list(effects)})

        assert (result["skipped"], find_fragment_paths(home)) == ([], [])
        host.model.requests.clear()
        # The stopped prompt has no answer, so the scripted model would obey it again.
        extract_instructions = rig.extract_instructions
        monkeypatch.setattr(
            rig,
            "extract_instructions",
            lambda request: [line for line in extract_instructions(request) if line != "HANG"],
        )
        home.run_json("restore", batch)
        if not rig.DSH_BIN:  # the build on PyPI cannot upgrade a log by itself
            home.run_json("upgrade", old_id)
        for session_id in (main_id, fork_id, trashed_id, old_id):
            host.run_turn(session_id, "continue")
        address = {} if rig.has_team_mode() else {"parentSessionId": main_id, "mode": "continuable"}
        prompt = {"requestId": "again", "delivery": "queue", "content": [{"type": "text", "text": "again"}]}
        host.api.call("subagents/prompt", childSessionId=child_id, **address, **prompt)
        host.wait_for_turns(child_id, 2)
        host.run_turn(
            main_id, rig.format_tool_call("schedule_create", prompt="other", title="Other", after_seconds=3_000_000)
        )
        wait_until(lambda: len(read_reminders(home)) == 2)
        assert {task["record"]["prompt"] for task in read_reminders(home).values()} == {"rotate [REDACTED]", "other"}
        assert "Your key is [REDACTED]." in json.dumps(host.model.requests)
        assert not has_fragment(json.dumps(host.model.requests))
    assert find_fragment_paths(home) == []
    assert home.run_json("search", SECRET)["matches"] == []
