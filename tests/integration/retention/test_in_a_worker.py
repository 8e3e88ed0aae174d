import os

import pytest

from dsh_custodian.installer.install import install_plugin
from dsh_custodian.retention.state import write_archive_times
from support import live
from support.aging import (
    DAY,
    SUBAGENTS,
    add_conversation,
    backdate_entry,
    list_runs,
    make_context,
    make_idle,
    set_sidebar,
)
from support.homes import LEAD

SETTINGS = """\
- id: dsh-custodian
  config: {pruneAfterDays: 7, deleteArchivedAfterDays: 7, emptyTrashAfterDays: 7}
"""


@pytest.mark.slow
def test_each_rule_runs_soon_after_the_worker_starts(home, host_loader):
    old_entry, new_entry = home.remove("peer")["entry"], home.remove("mate")["entry"]
    backdate_entry(home, old_entry, 8)
    for label in ("outer", "inner", "innermost"):
        make_idle(home, label, 8)
    archived = ["session-due", "session-open", "session-pinned", "session-just-archived"]
    for session in archived:
        add_conversation(home, session)
        make_idle(home, session, 8)
    set_sidebar(home, archived=archived, pinned=["session-pinned"])
    location = make_context(home).home
    write_archive_times(location, dict.fromkeys(archived[:3], int(os.path.getmtime(home.root) - 8 * DAY) * 1000))
    assert install_plugin(location, ["sdk"])["failed"] == []
    with (home.root / "profiles" / "sdk" / "cordis.patch.yml").open("a") as patch:
        patch.write(SETTINGS)

    with home.start_host() as host:
        host.resume("session-open")
        os.utime(home.get_log_path("session-open"), (1, 1))  # so that only its being open spares it
        (run,) = live.wait_until(lambda: [run for run in list_runs(home) if run["subagents"]], timeout_seconds=90)

        assert (run["subagents"], run["conversations"], run["entries"], run["skipped"]) == (3, 1, 1, [])
        assert list(home.list_agents()) == ["审查代码"]
        assert set(archived) - set(home.list_session_ids()) == {"session-due"}
        assert old_entry not in os.listdir(home.trash) and new_entry in os.listdir(home.trash)
        assert host.harness.model.requests == []

        home.run_json("restore", run["id"])

        assert home.list_agents(LEAD).keys() >= SUBAGENTS
    assert set(archived) <= host_loader.load_all(home).keys()
