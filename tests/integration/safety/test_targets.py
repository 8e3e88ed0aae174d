"""A change takes only the target that was meant, and names everything that it takes."""

import json

import pytest

from support import any_format
from support.homes import make_remove_arguments
from support.markers import append_note, find_marker, write_conversation
from support.small_homes import write_sidebar


def write_twin(home, name, *, has_cached_title):
    """Write a conversation with the title `about twin`."""
    log = any_format.Log(home.root, name).add_text_turn("twin")
    log.save()
    if has_cached_title:
        home.get_cache_path(log.id).parent.mkdir(parents=True, exist_ok=True)
        home.get_cache_path(log.id).write_text(json.dumps({"record": {"rows": {"title": {"val": "about twin"}}}}))
    return log.id


@pytest.mark.parametrize("is_twin_in_trash", [False, True])
def test_purge_by_title_is_refused_if_an_unseen_conversation_has_it_too(home, is_twin_in_trash):
    write_twin(home, "a", has_cached_title=True)
    twin_id = write_twin(home, "b", has_cached_title=is_twin_in_trash)
    if is_twin_in_trash:
        home.run_json("delete", twin_id)

    assert twin_id in home.assert_refused("ambiguous-session", "delete", "about twin", "--purge", "--yes")


def test_purge_of_a_reused_id_keeps_and_names_the_earlier_conversation(home):
    earlier_log = write_conversation(home, "a")
    append_note(home, earlier_log.id, text="earlier-marker")
    entry = home.run_json("delete", earlier_log.id)["deleted"][0]["entry"]
    later_log = any_format.Log(home.root, "a").add_text_turn("later-marker")
    later_log.header["createdAt"] += 1

    result = home.run_json("delete", later_log.save(), "--purge", "--yes")

    assert find_marker(home, "later-marker") == []
    assert entry in " ".join(result["kept"])
    home.run_json("restore", entry)
    assert find_marker(home, "earlier-marker") == [earlier_log.path]


@pytest.mark.parametrize("deleted_count", [1, 3])
def test_restore_refuses_a_prefix_that_show_refuses(home, deleted_count):
    session_ids = [write_conversation(home, f"abcd-{index}").id for index in range(3)]
    home.run_json("delete", *session_ids[:deleted_count])

    home.assert_refused("ambiguous-session", "show", "abcd")
    home.assert_refused("ambiguous-session", "restore", "abcd")


def test_question_says_that_a_named_conversation_is_pinned(home):
    write_conversation(home, "a")
    write_conversation(home, "b")
    write_sidebar(home, pinned=["b"])

    effects = home.run_json("delete", "a", "b", "--dry-run")["effects"]

    assert [effect["key"] for effect in effects if "pinned" in effect["text"]] == ["pinned:session-b"]


def test_model_shell_changes_only_its_own_descendants(home, monkeypatch):
    own_id, other_id = (write_conversation(home, name, f"agent-of-{name}").id for name in "ab")
    monkeypatch.setenv("DSH_SHELL", "1")
    monkeypatch.setenv("DSH_SESSION_ID", own_id)

    home.assert_refused("model-shell", "prune", "--older-than", "0", "--teammates", "--yes")
    home.assert_refused("model-shell", "prune", "--session", other_id, "--older-than", "0", "--teammates", "--yes")
    home.assert_refused("model-shell", *make_remove_arguments("agent-of-b", session=other_id), "--yes")
    home.assert_refused("model-shell", "doctor", "--fix", "--salvage", "--yes")
    assert len(home.remove("agent-of-a", session=own_id)["agents"]) == 1


def test_purge_counts_the_descendants_that_are_already_in_the_trash(home):
    log = any_format.Log(home.root, "a").add_text_turn("a")
    parent = log.spawn_child("parent")
    for label in ("present", "trashed"):
        parent.spawn_child(label)
    parent.save()
    home.remove("trashed", session=log.save())

    plan = home.run_json(*make_remove_arguments("parent", session=log.id), "--purge", "--dry-run")

    assert plan["agent_count"] == sum(effect["key"].startswith("delete:") for effect in plan["effects"]) == 3
