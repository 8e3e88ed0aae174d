"""`--project` selects the same conversations in `sessions`, `delete` and `prune`."""

import pytest

from support import synthetic
from support.homes import Sandbox


@pytest.fixture
def projects_home(tmp_path, monkeypatch):
    """A home with one conversation and one finished subagent in each project. `ids` has them by project."""
    home = Sandbox(tmp_path / "home")
    writer = synthetic.Home(home.root, "", seed=0, result_lines=1)
    directories = {name: str(tmp_path / name) for name in ("app", "app/nested", "app-old")}
    for name, directory in (directories | {"foreign": "/elsewhere/项目"}).items():
        writer.cwd, writer.project = directory, home.root / "sessions" / f"--{len(home.ids)}--"
        log = synthetic.Log(writer).grow(3)
        log.spawn("job")
        home.ids[name] = log.save().parent.name
    (tmp_path / "app").mkdir()
    monkeypatch.chdir(tmp_path)
    return home


def list_session_ids(home, project):
    return sorted(row["id"] for row in home.run_json("sessions", "--project", project)["sessions"])


@pytest.mark.parametrize(
    ("project", "expected_names"),
    [
        ("{root}/app", ["app"]),
        (" {root}/app/ ", ["app"]),
        ("app", ["app"]),
        ("./app/nested", ["app/nested"]),
        ("app-old", ["app-old"]),
        ("/elsewhere/项目", ["foreign"]),
        ("{root}", []),
        (".", []),
    ],
)
def test_path_selects_the_same_conversations_in_every_command(projects_home, tmp_path, project, expected_names):
    home, project = projects_home, project.format(root=tmp_path)
    expected_ids = [home.ids[name] for name in expected_names]

    deletion = home.run_json("delete", "--project", project, "--dry-run")
    pruning = home.run_json("prune", "--project", project, "--older-than", "0", "--dry-run")

    assert list_session_ids(home, project) == expected_ids
    assert [conversation["id"] for conversation in deletion["deleted"]] == expected_ids
    assert [removal["session"] for removal in pruning["removals"]] == expected_ids


def test_text_that_is_no_path_matches_in_part_only_when_listing(projects_home):
    assert list_session_ids(projects_home, "NESTED") == [projects_home.ids["app/nested"]]
    assert projects_home.run_json("delete", "--project", "nest", "--dry-run")["deleted"] == []
