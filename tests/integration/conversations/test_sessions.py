import pytest

from support import any_format
from support.homes import LEAD
from support.small_homes import make_conversations_home, set_last_activity, write_sidebar


def list_ids(home, *arguments):
    return [row["id"].removeprefix("session-") for row in home.run_json("sessions", *arguments)["sessions"]]


def test_filters_combine_and_the_total_covers_all_that_match(tmp_path):
    home = make_conversations_home(tmp_path, new=0, middle=10, old=100)
    write_sidebar(home, archived=["middle", "old"], pinned=["new"])
    any_format.make_conversation(home.root, "large", 4).save()
    set_last_activity(home, "session-large", days_ago=1)

    assert list_ids(home, "--archived") == ["middle", "old"]
    assert list_ids(home, "--older-than", "5d") == ["middle", "old"]
    assert list_ids(home, "--archived", "--older-than", "30d") == ["old"]
    assert list_ids(home, "--older-than", "5d", "--since", "30d") == ["middle"]
    assert list_ids(home, "--sort", "size", "--limit", "1") == ["large"]

    result = home.run_json("sessions", "--limit", "1")
    on_disk = sum(log.stat().st_size for log in home.root.glob("sessions/*/*/*"))
    assert result["total"] == {"conversations": 4, "children": 1, "size": on_disk}
    rows = {row["id"]: row for row in home.run_json("sessions")["sessions"]}
    assert [id for id, row in rows.items() if row["pinned"]] == ["session-new"]
    assert not any(row["open"] or row["running"] for row in rows.values())


@pytest.mark.parametrize("cached", [True, False])
def test_search_finds_the_names_of_agents_at_any_depth(home, cached):
    if not cached:
        for record in home.get_cache_path().parent.iterdir():
            record.unlink()
    for arguments in (" PEER ", "innermost", "审查"):
        assert [row["id"] for row in home.run_json("sessions", "--search", arguments)["sessions"]] == [LEAD]
    home.remove("peer")
    assert list_ids(home, "--search", "peer") == []


@pytest.mark.parametrize("version", range(4))
def test_old_formats_have_titles_and_agents_that_can_be_found(tmp_path, version):
    home = make_conversations_home(tmp_path, other=0)
    any_format.make_conversation(home.root, "old", version).save()
    (row,) = home.run_json("sessions", "--search", "helper")["sessions"]
    assert (row["id"], row["title"], row["children"]) == ("session-old", "about two", 1)


def test_unreadable_sidebar_is_not_treated_as_empty(tmp_path):
    home = make_conversations_home(tmp_path, one=0)
    write_sidebar(home)
    (home.root / "storages" / "workspace.json").write_text("{")
    result = home.run_json("sessions")
    assert len(result["sessions"]) == 1
    assert [problem["code"] for problem in result["problems"]] == ["sidebar-unreadable"]
    home.assert_refused("sidebar-unreadable", "sessions", "--archived")


def test_piped_listing_has_full_ids_and_no_total(home):
    heading, row = home.run("sessions").out.splitlines()
    assert heading.split("\t")[:6] == ["ID", "ACTIVE", "AGENTS", "SIZE", "PROJECT", "TITLE"]
    assert row.split("\t")[0] == LEAD


@pytest.mark.parametrize("command", ["list", "show", "doctor"])
def test_old_conversation_is_found_by_the_title_in_its_log(tmp_path, command):
    home = make_conversations_home(tmp_path, new=0)
    any_format.Log(home.root, "old", 3).add_text_turn("slabs").save()

    assert "session-old" in home.run(command, " About SLABS", "--json").out

    any_format.Log(home.root, "older", 2).add_text_turn("slabs").save()
    assert "have the title" in home.assert_refused("ambiguous-session", command, "about slabs")
