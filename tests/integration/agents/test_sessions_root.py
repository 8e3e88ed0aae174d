"""A home whose sessions are not in the usual directory, and copies of it."""

import json
import shutil

import pytest

from dsh_custodian.home.roots import list_other_roots, locate_home, record_sessions_root
from support.homes import Sandbox


@pytest.fixture(params=["as 0.1.1 recorded it", "as it is recorded now"])
def moved_home(home, request):
    root = home.root / "data" / "会话"
    root.parent.mkdir()
    shutil.move(home.root / "sessions", root)
    if "now" in request.param:
        record_sessions_root(locate_home(str(home.root), str(root)))
    else:
        home.trash.parent.mkdir()
        (home.trash.parent / "sessions-root.json").write_text(json.dumps(str(root)))
    return home


def test_purge_in_a_copied_home_leaves_the_original_unchanged(moved_home, tmp_path):
    before, copy = moved_home.read_files("data"), moved_home.copy(tmp_path / "copy")

    copy.remove("peer", flags=["--purge"])

    assert moved_home.read_files("data") == before
    assert ("peer" in copy.list_agents(), "peer" in moved_home.list_agents()) == (False, True)


def test_moved_home_resolves_its_sessions_root(moved_home, tmp_path):
    assert "peer" in Sandbox(shutil.move(moved_home.root, tmp_path / "elsewhere")).list_agents()


def test_sessions_root_outside_any_home_is_not_relocated(home, tmp_path):
    outside = shutil.copytree(home.root / "sessions", tmp_path / "outside" / "sessions")
    home.trash.parent.mkdir()
    (home.trash.parent / "sessions-root.json").write_text(json.dumps(str(outside)))

    assert locate_home(str(home.root)).sessions == outside
    assert list_other_roots(locate_home(str(home.root))) == [home.root / "sessions"]
