"""What a change costs a running host and its worker."""

import json
import shutil
import sys
from pathlib import Path

import psutil
import pytest

from dsh_custodian.home.index import SessionIndex
from dsh_custodian.home.roots import locate_home
from support import gui, live, rig, synthetic
from support.homes import LEAD, Sandbox
from support.live import wait_until

pytestmark = pytest.mark.slow

WATCHER = "- insert:\n    - {id: watcher, name: ./watcher.mjs}\n"
COUNTS_READS = sys.platform == "linux"  # macOS and Wine do not, so there only the answers are checked


def add_watcher(root, profile):
    directory = root / "profiles" / profile
    shutil.copy(Path(__file__).parents[2] / "support" / "faults" / "watcher.mjs", directory)
    with (directory / "cordis.patch.yml").open("a", encoding="utf-8") as patch:
        patch.write(WATCHER)
    return directory


def get_bytes_read(process):
    return process.io_counters().read_chars if COUNTS_READS else 0


@pytest.mark.parametrize("is_loaded", [True, False], ids=["open", "not loaded"])
def test_no_request_after_a_change_reads_the_log_again(empty_home, is_loaded):
    home = synthetic.Home(empty_home.root, str(empty_home.work_directory), seed=0, result_lines=165)
    parent = synthetic.Log(home)
    for number in range(4):
        parent.grow(1000 * number).spawn(f"job-{number}")
    log = parent.grow(4000).save()
    live.prepare_profile(empty_home.root, plugin=True)

    with empty_home.start_host() as host:
        worker = psutil.Process(host.wait_for_worker()["pid"])
        if is_loaded:
            host.resume(parent.id)

        def list_agents():
            """The agents, and whether the worker found them without reading most of the log."""
            before = get_bytes_read(worker)
            agents = sorted(empty_home.list_agents(parent.id))
            return agents, get_bytes_read(worker) - before < log.stat().st_size / 4

        assert list_agents() == (["job-0", "job-1", "job-2", "job-3"], not COUNTS_READS)
        first = empty_home.remove("job-1", session=parent.id)
        assert list_agents() == (["job-0", "job-2", "job-3"], True)
        empty_home.remove("job-2", session=parent.id)
        empty_home.run_json("restore", first["entry"])
        assert list_agents() == (["job-0", "job-1", "job-3"], True)
        assert len(host.probe.load(parent.id)["children"]) == 3


def test_bulk_run_sees_a_child_that_a_host_spawned_since_it_listed_the_home(home):
    index = SessionIndex(locate_home(str(home.root)))
    index.refresh_conversation("another conversation", {})
    before = index.refresh_conversation(LEAD, {})
    assert index.refresh_conversation(LEAD, {}).directories is before.directories

    with home.start_host() as host:
        host.resume(LEAD).run_turn(live.make_subagent_call("late"))
        host.wait_until_idle()

    added = set(index.refresh_conversation(LEAD, {}).get_descendant_ids(LEAD)) - set(before.get_descendant_ids(LEAD))
    assert added == {home.list_agents()["late"]["id"]}


def test_temporarily_locked_cache_record_causes_no_failure(plugin_home):
    errors = add_watcher(plugin_home.root, "sdk") / "renames-to-refuse"
    with plugin_home.start_host() as host:
        host.wait_for_worker()
        host.resume(LEAD)

        errors.write_text("4")
        entry = plugin_home.remove("mate")["entry"]
        assert errors.read_text() == "0"
        assert plugin_home.ids["mate"] not in host.probe.children(LEAD)
        errors.write_text("4")
        plugin_home.run_json("restore", entry)

        assert errors.read_text() == "0"
        assert plugin_home.ids["mate"] in host.probe.children(LEAD)
        assert list(plugin_home.root.glob("agent-manager/journal/*")) == []


@pytest.mark.browser
def test_bulk_run_lists_the_sessions_a_few_times_and_announces_every_change(tmp_path):
    home = Sandbox(tmp_path / "home")
    gui.make_web_home(home.root)
    conversations = synthetic.generate_wide_home(60, home.root)
    notes = add_watcher(home.root, "web") / "watched.jsonl"

    def read_notes(kind):
        lines = notes.read_text().splitlines(keepends=True) if notes.exists() else []
        found = [json.loads(text) for text in lines if text.endswith("\n")]
        return [note[kind] for note in found if kind in note]

    with rig.run_web_host(home.root):
        wait_until(lambda: list(home.root.glob("agent-manager/hosts/*.json")))
        assert len(home.run_json("prune", "--older-than", "0", "--yes")["removals"]) == 60
        wait_until(lambda: {row["sessionId"] for row in read_notes("added")} == set(conversations))

    assert all(row["projections"]["values"]["subagentCatalog"] == [] for row in read_notes("added"))
    assert max(read_notes("listsAtOnce")) == 1
    assert len(read_notes("listsAtOnce")) < 60
