"""Moving conversations that the web host wrote, with that host closed and beside it."""

import json
from types import SimpleNamespace

import pytest

from dsh_custodian.home.layout import get_project_key
from dsh_custodian.home.roots import locate_home
from dsh_custodian.state import hosts
from support import any_format, live, rig
from support.live import wait_until
from support.projects import FOREIGN_PROJECT, TIMES, read_storage, read_workspaces, write_storage
from support.web_api import WebApi

pytestmark = [pytest.mark.host, pytest.mark.slow]


@pytest.fixture
def web(web_template, tmp_path):
    with rig.serve_model() as model:
        yield SimpleNamespace(home=web_template.copy(tmp_path / "home"), model=model)


def connect(home, url):
    wait_until(lambda: hosts.list_workers(locate_home(str(home.root))))
    return WebApi(url)


def list_turn_ends(home, session):
    return [event["data"]["reason"] for event in home.read_events(session) if event["type"] == "turn/end"]


def wait_for_first_turn(home, session):
    wait_until(lambda: session in home.list_session_ids() and list_turn_ends(home, session))


def wait_until_idle(home):
    wait_until(lambda: not home.run_json("sessions", "--running")["sessions"])


def run_turn(home, api, session, *instructions):
    """Run a turn, and return the reason for which it ended."""
    turn_count = len(list_turn_ends(home, session))
    api.send_prompt(session, "\n".join(instructions))
    reason = wait_until(lambda: list_turn_ends(home, session)[turn_count:])[0]
    wait_until_idle(home)
    return reason


def write_file(name):
    return rig.format_tool_call("write", file_path=name, content=f"say-{name}")


def assert_continues_in(web, api, session, directory, name):
    """Assert that a turn writes a relative path into `directory`, and that the model gets the whole history."""
    earlier_markers = any_format.find_markers(web.home.read_events(session))
    request_count = len(web.model.requests)
    assert run_turn(web.home, api, session, write_file(name))["kind"] == "completed"
    assert (directory / name).read_text() == f"say-{name}"
    messages = [request["messages"] for request in web.model.requests[request_count:]]
    assert earlier_markers <= any_format.find_markers(messages)


def get_members(home):
    """Return the conversations of each workspace by its directory, without the workspaces that have none."""
    return {directory: session_ids for directory, session_ids in read_workspaces(home).values() if session_ids}


def test_renamed_and_foreign_projects_fail_until_they_are_moved_offline(web, tmp_path):
    home, old, new = web.home, tmp_path.resolve() / "old", tmp_path.resolve() / "新 name"
    with rig.run_web_host(home.root, model=web.model) as url:
        api = connect(home, url)
        session = api.start(old, "Renamed", "say-first")
        wait_for_first_turn(home, session)
        run_turn(home, api, session, write_file("before"), live.make_teammate_call("mate"))
    old.rename(new)
    foreign = any_format.make_conversation(home.root, "foreign", 4, FOREIGN_PROJECT).save()
    old_formats = [any_format.make_conversation(home.root, f"v{version}", version, old).save() for version in range(4)]

    with rig.run_web_host(home.root, model=web.model) as url:
        api = connect(home, url)
        assert run_turn(home, api, session, "hello")["kind"] == "error"
        with pytest.raises(AssertionError, match="not-found"):
            api.send_prompt(foreign, "hello")
    findings = home.run_json("doctor", status=3)["findings"]
    missing = {(one["conversation"], one["project"]) for one in findings if one["kind"] == "missing-project"}
    assert missing == {(foreign, FOREIGN_PROJECT), *((id, str(old)) for id in (session, *old_formats))}

    home.run_json("move", "--from", old, "--to", new, "--yes")
    (tmp_path / "app").mkdir()
    home.run_json("move", foreign, "--to", tmp_path / "app")

    assert home.run_json("doctor")["findings"] == []
    with rig.run_web_host(home.root, model=web.model) as url:
        api = connect(home, url)
        assert_continues_in(web, api, session, new, "after")
        assert_continues_in(web, api, foreign, tmp_path / "app", "foreign")
        home.run_json("upgrade", "--yes")
        for id in old_formats:
            assert_continues_in(web, api, id, new, id)
        # A teammate that was started before the move works in the new directory too.
        run_turn(
            home,
            api,
            session,
            rig.format_tool_call("send_message", target="mate", message=f"\n{write_file('by-mate')}"),
        )
        wait_until((new / "by-mate").exists)
        members = {directory: set(ids) for directory, ids in get_members(home).items()}
        assert members == {str(new): {session, *old_formats}, str(tmp_path.resolve() / "app"): {foreign}}
    assert not old.exists()


@pytest.mark.host_from(0, 2, 2)
def test_task_that_starts_conversations_follows_its_project_beside_the_host(web, tmp_path):
    def read_destination():
        return read_storage(home, "schedule")["tables"]["tasks"]["schedule-a"]["target"]["create"]["cwd"]

    home, old, new = web.home, tmp_path.resolve() / "old", tmp_path.resolve() / "new"
    new.mkdir()
    rule = "DTSTART:21220202T000000Z\nRRULE:FREQ=DAILY;COUNT=1"
    record = {"id": "schedule-a", "kind": "rrule", "title": "A", "prompt": "a", "rrule": rule}
    task = {"record": record | {"scheduledAt": "2122-02-02T00:00:00.000Z"}, "status": "active", **TIMES}
    task["target"] = {"kind": "new", "create": {"cwd": str(old)}}
    write_storage(home, "schedule", 2, None, {"tasks": {"schedule-a": task}})
    with rig.run_web_host(home.root, model=web.model) as url:
        connect(home, url)

        batch = home.run_json("move", "--from", old, "--to", new, "--yes")["batch"]

        assert read_destination() == str(new)
        home.run_json("restore", batch)
        assert read_destination() == str(old)


def test_open_conversations_are_moved_and_moved_back_beside_the_host(web, tmp_path):
    home, old, other, renamed = web.home, *(tmp_path.resolve() / name for name in ("old", "other", "renamed"))
    other.mkdir()
    with rig.run_web_host(home.root, model=web.model) as url:
        api = connect(home, url)
        session, second = api.start(old, "Moved", "say-first"), api.start(old, "Stays", "say-second")
        wait_for_first_turn(home, session)
        wait_for_first_turn(home, second)
        reminder = rig.format_tool_call("schedule_create", prompt="water", title="Plants", after_seconds=3600)
        run_turn(home, api, session, live.make_teammate_call("mate"), reminder)
        api.call("workspace/pinSession", sessionId=session)
        reminders, workspaces = read_storage(home, "schedule"), read_workspaces(home)

        batch = home.run_json("move", session, "--to", other)["batch"]

        assert get_members(home) == {str(old): [second], str(other): [session]}
        record = json.loads(home.get_cache_path(session).read_bytes())["record"]
        assert (record["identity"]["cwd"], record["rows"]["title"]["val"]) == (str(other), "Moved")
        assert_continues_in(web, api, session, other, "moved")
        if rig.is_host_at_least(0, 4, 0):  # otherwise the old project would remain a root of the sandbox
            environments = read_storage(home, "workspace")["tables"]["environments"]
            followed = {one["data"]["id"] for one in home.read_events(session) if one["type"] == "environment/change"}
            assert [environments[id]["resources"][0]["path"] for id in followed] == [str(other)]

        home.run_json("restore", batch)

        assert read_workspaces(home) == workspaces
        assert_continues_in(web, api, session, old, "back")

        old.rename(renamed)
        home.run_json("move", "--from", old, "--to", renamed, "--yes")

        assert read_workspaces(home) == {id: (str(renamed), [second, session]) for id in workspaces}
        assert {path.parent.name for path in home.root.glob("sessions/*/*")} == {get_project_key(str(renamed))}
        assert_continues_in(web, api, session, renamed, "renamed")
        third = api.start(renamed, "New", "HANG")  # the host's own write keeps the members
        assert get_members(home) == {str(renamed): [third, second, session]}
        wait_until(lambda: "HANG" in json.dumps(web.model.requests[-3:]))
        assert "Undo does not reverse this: Stop" in home.run("move", third, "--to", other).out
        assert (len(list_turn_ends(home, third)), get_members(home)[str(other)]) == (1, [third])
        assert read_storage(home, "schedule") == reminders
        assert read_storage(home, "workspace")["global"]["pinnedSessionIds"] == [session]
