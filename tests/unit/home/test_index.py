"""Naming a session, and keeping a view of the home true through a run over many conversations."""

import json
import shutil
from pathlib import Path

import pytest

from dsh_custodian.errors import CustodianError
from dsh_custodian.home.index import BatchListing, SessionIndex
from dsh_custodian.home.roots import locate_home
from dsh_custodian.planning.resolver import SessionResolver
from support.homes import encode_frame, encode_line


def write_session(root, session, parent=None, title=None, project="_no-cwd", version=4):
    header = {"type": "session", "version": version, "id": session, "createdAt": 1}
    if parent:
        header |= {"origin": "subagent", "parentSession": parent}
    log = root / "sessions" / project / session / f"session.v{version}.jsonl.zstd"
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_bytes(encode_frame(encode_line(header)))
    if title:
        cache = locate_home(str(root)).projection_cache
        cache.mkdir(parents=True, exist_ok=True)
        (cache / f"{session}.json").write_text(json.dumps({"record": {"rows": {"title": {"val": title}}}}))
    return log


def make_index(root, header_cache=None):
    home = locate_home(str(root))
    return SessionIndex(home, batch_listing=BatchListing(home, {} if header_cache is None else header_cache))


@pytest.fixture
def resolve_name(tmp_path):
    write_session(tmp_path, "session-3f2a9c1e-1", title="Relax the  Slab 2")
    write_session(tmp_path, "3f2a0000-agent", parent="session-3f2a9c1e-1", title="Relax the Slab 2")
    write_session(tmp_path, "77770000-agent", parent="session-3f2a9c1e-1")
    write_session(tmp_path, "session-2024aaaa", title="计算 能带")
    write_session(tmp_path, "session-b1", title="Untitled")
    write_session(tmp_path, "session-b2", title="untitled")
    write_session(tmp_path, "session-c1", title="2024")
    return make_index(tmp_path)


@pytest.mark.parametrize(
    ("query", "session"),
    [
        (" relax THE slab ２\r\n", "session-3f2a9c1e-1"),
        ("计算\u3000能带", "session-2024aaaa"),
        ("3F2A", "session-3f2a9c1e-1"),
        ("3f2a0", "3f2a0000-agent"),
        ("777", "77770000-agent"),
        ("2024a", "session-2024aaaa"),
        ("b1", "session-b1"),
    ],
)
def test_session_is_resolved_by_title_or_id_prefix(resolve_name, query, session):
    assert SessionResolver(resolve_name).resolve_present(query) == session


@pytest.mark.parametrize(
    ("query", "code", "expected_text"),
    [
        ("untitled", "ambiguous-session", ["title", "session-b1", "session-b2"]),
        ("2024", "ambiguous-session", ["title of session-c1", "session-2024aaaa"]),
        ("b", "ambiguous-session", ["session-b1", "more of the id"]),
        ("Relax", "unknown-session", ["Relax"]),
        (" ", "unknown-session", []),
        ("3f2a9c1f", "unknown-session", ["Did you mean session-3f2a9c1e-1"]),
    ],
)
def test_unknown_or_ambiguous_name_is_refused_with_the_reason(resolve_name, query, code, expected_text):
    with pytest.raises(CustodianError) as caught:
        SessionResolver(resolve_name).resolve_present(query)

    assert caught.value.code == code
    assert [word for word in expected_text if word not in caught.value.text.render()] == []


def test_worker_notices_that_a_log_was_upgraded(tmp_path):
    header_cache = {}
    old = write_session(tmp_path, "s", version=3)
    assert make_index(tmp_path, header_cache).get_header("s").version == 3
    assert make_index(tmp_path, header_cache).require_log("s") == (3, str(old))

    write_session(tmp_path, "s")

    assert make_index(tmp_path, header_cache).get_header("s").version == 4


@pytest.fixture
def make_batch_index(tmp_path):
    """An index that has been through two conversations, and so shares one listing among the rest."""
    for name in "abc":
        write_session(tmp_path, name)
        write_session(tmp_path, f"{name}1", parent=name)
    index = make_index(tmp_path)
    index.refresh_conversation("a", {})
    index.refresh_conversation("b", {})
    return index


def test_unchanged_conversations_share_a_listing(make_batch_index):
    assert (
        make_batch_index.refresh_conversation("c", {"a": True}).directories
        is make_batch_index.refresh_conversation("b", {}).directories
    )


@pytest.mark.parametrize("parent", ["c", "c1"])
@pytest.mark.parametrize("is_loaded", [True, False])
def test_child_that_was_just_spawned_in_another_project_is_seen(make_batch_index, tmp_path, parent, is_loaded):
    write_session(tmp_path, "new", parent=parent, project="--elsewhere--")
    if not is_loaded:
        with open(make_batch_index.require_current_log(parent), "ab") as log:
            log.write(encode_frame(encode_line({"type": "turn/end", "seq": 0})))

    view = make_batch_index.refresh_conversation("c", {parent: False} if is_loaded else {})

    assert sorted(view.get_descendant_ids("c")) == ["c1", "new"]


def test_index_detects_a_conversation_created_or_deleted_during_a_batch(make_batch_index, tmp_path):
    write_session(tmp_path, "d", project="--elsewhere--")
    assert "d" in make_batch_index.refresh_conversation("d", {}).directories

    shutil.rmtree(make_batch_index.directories["c"])
    assert make_batch_index.refresh_conversation("c", {}).is_provably_absent("c")

    write_session(tmp_path, "c", project="--elsewhere--")
    assert make_batch_index.refresh_conversation("c1", {}).get_lineage("c1") == ["c", "c1"]


def test_shared_listing_is_updated_by_our_own_changes(make_batch_index, tmp_path):
    view = make_batch_index.refresh_conversation("c", {})
    directory = Path(view.directories["c1"])

    directory.rename(tmp_path / "away")
    view.record_change([("c1", directory)])
    after = make_batch_index.refresh_conversation("c", {})
    assert after.directories is view.directories
    assert (after.directories, after.children) == (make_index(tmp_path).directories, make_index(tmp_path).children)

    (tmp_path / "away").rename(directory)
    view.record_change([("c1", directory)])
    after = make_batch_index.refresh_conversation("c", {})
    assert after.directories is view.directories
    assert (after.directories, after.children) == (make_index(tmp_path).directories, make_index(tmp_path).children)
