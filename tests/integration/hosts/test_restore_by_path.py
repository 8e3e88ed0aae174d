"""Restoring a nested agent by the path with which hosts after 0.2.1 address it."""


def test_nested_agent_is_restored_by_its_path(recorded_home):
    home, before = recorded_home, recorded_home.read_all_lines()
    home.remove("runner", session="Team work")
    home.assert_refused("not-in-trash", "restore", "Team work", "--target", "idler/checker")

    result = home.run_json("restore", "Team work", "--target", "runner/checker")

    assert [agent["name"] for agent in (*result["agents"], *result["nested"])] == ["runner", "checker"]
    assert home.list_session_ids() == sorted(before)
