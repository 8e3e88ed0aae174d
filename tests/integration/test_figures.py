"""Titles, times, sizes and counts come from the logs, and are the same in every command."""

import os
import time

import pytest

from support import synthetic
from support.aging import DAY, add_conversation
from support.disk_space import add_reference, compute_size, store_image, store_upload, write_random_file
from support.homes import Sandbox
from support.traces import get_spill_directory

pytestmark = pytest.mark.usefixtures("isolated_temp_directory")

UPLOAD_BYTES = 100_000


@pytest.fixture
def small_home(tmp_path):
    """Two conversations, `lead` and `other`, of three agents each. Those of `lead` are named by their labels."""
    home = Sandbox(tmp_path / "home")
    home.ids = dict(
        zip(["lead", "other"], synthetic.generate_wide_home(2, home.root, cwd=tmp_path.anchor), strict=True)
    )
    home.ids |= {label: agent["id"] for label, agent in home.list_agents(home.ids["lead"]).items()}
    return home


def get_row(home, name="lead"):
    return next(row for row in home.run_json("sessions")["sessions"] if row["id"] == home.ids[name])


def measure_content(home, tmp_path):
    areas = ("sessions", "storages", "attachments", "agent-manager/trash", "agent-manager/backups")
    return sum(compute_size(home.root / area) for area in areas) + compute_size(tmp_path / "temp")


def test_title_in_the_log_takes_precedence_over_a_stale_cache_record(small_home):
    lead = small_home.ids["lead"]
    small_home.append("session/title", {"title": "新标题"}, lead)

    assert get_row(small_home)["title"] == "新标题"
    assert small_home.run_json("list", "--session", "新标题")["title"] == "新标题"
    assert small_home.run_json("show", lead)["title"] == "新标题"
    small_home.run_json("delete", lead)
    assert small_home.run_json("trash")["entries"][0]["conversation_title"] == "新标题"


@pytest.mark.parametrize("file_age_days", [0, 5000])
def test_last_activity_is_the_last_event_whatever_the_file_times(small_home, file_age_days):
    lead, now_ms = small_home.ids["lead"], int(time.time() * 1000)
    small_home.append("turn/start", {"turn": 99}, "job-0", time=now_ms)
    for log in small_home.root.glob("sessions/*/*/*.zstd"):
        os.utime(log, (time.time() - file_age_days * DAY,) * 2)

    agents = small_home.list_agents(lead)
    assert agents["job-0"]["last_activity"] == get_row(small_home)["last_activity"] == now_ms
    assert small_home.run_json("show", lead)["last_activity"] == now_ms
    assert agents["job-1"]["last_activity"] == small_home.read_events("job-1")[-1]["time"]
    (removal,) = small_home.run_json("prune", "--session", lead, "--older-than=1d", "--dry-run")["removals"]
    assert [agent["label"] for agent in removal["agents"]] == ["job-1", "job-2"]
    deleted = small_home.run_json("delete", "--older-than=1d", "--dry-run")["deleted"]
    assert [row["id"] for row in deleted] == [small_home.ids["other"]]


@pytest.mark.parametrize("by_way_of_the_trash", [False, True])
def test_size_is_the_same_everywhere_and_is_what_deleting_frees(small_home, tmp_path, by_way_of_the_trash):
    lead = small_home.ids["lead"]
    small_home.run_json("restore", small_home.remove("job-2", session=lead)["entry"])  # which leaves a backup
    size_before = get_row(small_home)["size"]
    own, shared = store_upload(small_home, 1).parent, store_image(small_home, 2)
    for attachment, session in ((own, "lead"), (own, "job-0"), (shared, "lead"), (shared, "other")):
        add_reference(small_home, attachment, session)
    write_random_file(get_spill_directory(small_home.ids["job-1"]) / "output.txt")

    size = get_row(small_home)["size"]

    assert 0 <= size - size_before - 2 * UPLOAD_BYTES < 1000
    assert small_home.run_json("show", lead)["size"] == size
    assert small_home.run_json("usage")["largest"][0] | {"title": ""} == {"id": lead, "title": "", "size": size}
    assert small_home.run_json("delete", lead, "--dry-run")["size"] == size
    if by_way_of_the_trash:
        assert small_home.run_json("delete", lead)["size"] == small_home.run_json("show", lead)["size"] == size
        listing = small_home.run_json("trash")
        size += next(small_home.trash.glob("*/manifest.json")).stat().st_size
        assert listing["size"] == listing["entries"][0]["size"] == size
    before = measure_content(small_home, tmp_path)
    if by_way_of_the_trash:
        freed = small_home.run_json("trash", "--empty", "--yes")["size"]
    else:
        freed = small_home.run_json("delete", lead, "--purge", "--yes")["freed"]
    assert before - measure_content(small_home, tmp_path) == freed == size


def test_attachment_counts_for_an_agent_only_if_nothing_else_refers_to_it(small_home):
    lead = small_home.ids["lead"]
    own, shared = store_image(small_home, 1), store_image(small_home, 2)
    for attachment, session in ((own, "job-0"), (shared, "job-1"), (shared, "job-2")):
        add_reference(small_home, attachment, session)

    sizes = {label: agent["size"] for label, agent in small_home.list_agents(lead).items()}

    for label, size in sizes.items():
        own_bytes = compute_size(small_home.get_directory(label)) + small_home.get_cache_path(label).stat().st_size
        assert size == own_bytes + (UPLOAD_BYTES if label == "job-0" else 0)
        assert small_home.run_json("show", lead, "--target", label)["size"] == size
        assert small_home.remove(label, flags=["--dry-run"], session=lead)["size"] == size


def test_blank_session_is_no_conversation_but_can_be_deleted_by_its_id(small_home):
    small_home.ids["session-7c1d2e9a-lead"] = small_home.ids["lead"]
    add_conversation(small_home, "session-blank", is_blank=True)

    assert small_home.run_json("sessions")["total"]["conversations"] == 2
    assert len(small_home.run_json("usage")["largest"]) == 2
    assert len(small_home.run_json("delete", "--older-than=0", "--dry-run")["deleted"]) == 2
    assert len(small_home.run_json("delete", "session-blank")["deleted"]) == 1
