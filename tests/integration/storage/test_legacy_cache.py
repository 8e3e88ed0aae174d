"""`clean` and the single file in which older hosts cached every session."""

import json

import pytest

from dsh_custodian.errors import CustodianError
from dsh_custodian.home import roots
from dsh_custodian.home.layout import Home
from dsh_custodian.operations.disk_space import CleanRequest, clean_home
from dsh_custodian.transaction.consent import get_keys
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.host import OfflineHost
from support.small_homes import make_conversations_home

RECORD = {"identity": {"createdAt": 1}, "rows": {"title": {"ver": 1, "seq": 1, "val": "标题\ud83d" * 500}}}


def write_legacy_cache(home, *names):
    tables = {"sessions": {f"session-{name}": RECORD for name in names}}
    path = home.root / "storages" / "session_projcache.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"unit": {"name": "session_projcache", "version": 3}, "global": None, "tables": tables}))
    return path


def test_clean_deletes_only_the_records_of_sessions_that_are_nowhere(tmp_path):
    home = make_conversations_home(tmp_path, present=1, trashed=1)
    home.run_json("delete", "session-trashed", "--yes")
    path = write_legacy_cache(home, "present", "gone", "trashed")
    size, reclaimable = path.stat().st_size, home.run_json("usage")["reclaimable"]

    result = home.run_json("clean", "--yes")

    assert json.loads(path.read_bytes())["tables"]["sessions"] == {"session-present": RECORD, "session-trashed": RECORD}
    assert result["freed"] == reclaimable == size - path.stat().st_size
    assert [part["kind"] for part in result["parts"]] == ["dead_cache_records"]
    assert home.run_json("clean", "--yes")["freed"] == 0


@pytest.mark.parametrize("obstacle", ["unplugged root", "unreadable trash entry", "invalid file"])
def test_records_stay_without_evidence(tmp_path, obstacle):
    home = make_conversations_home(tmp_path, present=1)
    path = write_legacy_cache(home, "gone")
    if obstacle == "unplugged root":
        roots.record_sessions_root(Home(home.root, tmp_path / "unplugged"))
    elif obstacle == "unreadable trash entry":
        (home.trash / "entry").mkdir(parents=True)
        (home.trash / "entry" / "manifest.json").write_text("{")
    else:
        path.write_bytes(path.read_bytes()[:-1])
    content = path.read_bytes()

    home.run_json("clean", "--yes", "--sessions-root", home.root / "sessions")

    assert path.read_bytes() == content


def test_consent_lapses_when_another_record_has_become_dead(tmp_path):
    home = make_conversations_home(tmp_path, present=1)
    location = roots.locate_home(str(home.root))
    write_legacy_cache(home, "gone")
    plan = clean_home.run(Context(location, OfflineHost(location)), CleanRequest(dry_run=True))
    path = write_legacy_cache(home, "gone", "also-gone")
    content = path.read_bytes()

    with pytest.raises(CustodianError) as refusal:
        clean_home.run(Context(location, OfflineHost(location)), CleanRequest(agreed=get_keys(plan["effects"])))

    assert (refusal.value.code, path.read_bytes()) == (
        "plan-changed",
        content,
    )
