"""Faults that keep the host from starting or from listing conversations, and the undoing of repairs."""

import codecs
import json
import re
import shutil
import subprocess
import sys

import pytest

from dsh_custodian.doctor.log_checker import LogChecker
from dsh_custodian.home import roots
from dsh_custodian.home.layout import Home
from support import any_format, live, rig
from support.any_format import Log, find_markers
from support.workspaces import read_members, write_workspaces

FIX = ["doctor", "--fix", "--yes"]
EARLIER_MARKERS = {"say-one", "say-one-result", "say-spawn-helper"}
SECRET = "sk-never-shown"
WORKSPACE_SERVICE = "- insert:\n    - {id: workspace, name: '@deepseek-ai/dsh-workspace'}\n"


def list_kinds(home, *flags):
    return [finding["kind"] for finding in home.run_json("doctor", *flags, status=3)["findings"]]


def make_parent(home, work_directory, name="parent", version=4):
    log = Log(home.root, name, version, cwd=work_directory).add_tool_turn("one")
    log.spawn_child("helper")
    log.save()
    return log


def move_to_other_project(log):
    project = log.path.parents[2] / "--srv-other--"
    project.mkdir()
    log.path.parent.rename(project / log.id)


def rename_directory(log):
    log.path.parent.rename(log.path.parent.with_name(f"{log.id}-old"))


def rename_log_to_other_version(log):
    log.path.rename(log.path.with_name("session.v3.jsonl.zstd"))


def rename_log_as_copy(log):
    log.path.rename(log.path.with_name("session.v4.jsonl (1).zstd"))


@pytest.mark.parametrize(
    ("misplace", "version", "kind"),
    [
        (move_to_other_project, 4, "misplaced"),
        (rename_directory, 4, "misplaced"),
        (rename_log_to_other_version, 0, "misnamed-log"),
        (rename_log_as_copy, 4, "misnamed-log"),
    ],
)
def test_misplaced_log_is_moved_back_with_undo_and_keeps_its_agents(
    empty_home, work_directory, host_loader, repair_host, misplace, version, kind
):
    log = make_parent(empty_home, work_directory, misplace.__name__.replace("_", "-"), version)
    valid_contents = empty_home.read_files("sessions")
    misplace(log)
    damaged_contents = empty_home.read_files("sessions")
    if misplace is rename_log_as_copy:
        with pytest.raises(live.HostError):
            host_loader.load(empty_home, log.id)
    else:
        with pytest.raises(live.HostError):
            host_loader.load_all(empty_home)
    assert kind in list_kinds(empty_home)

    result = empty_home.run_json(*FIX)

    assert [finding["kind"] for finding in result["mended"]] == [kind]
    assert empty_home.read_files("sessions") == valid_contents
    assert log.id in host_loader.load_all(empty_home)
    repair_host.import_sessions(empty_home)
    assert repair_host.resume_and_collect_markers(log.id) >= EARLIER_MARKERS
    empty_home.run_json("restore", result["batch"])
    assert empty_home.read_files("sessions") == damaged_contents


def test_ambiguous_copies_are_reported_and_left_unchanged(empty_home, work_directory):
    first, second = (make_parent(empty_home, work_directory, name) for name in ("first", "second"))
    shutil.copytree(first.path.parent, first.path.parent.with_name("session-copy"))
    shutil.copy(second.path, second.path.with_name("session.v4.jsonl (2).zstd"))
    rename_log_as_copy(second)
    contents = empty_home.read_files("sessions")

    assert sorted(list_kinds(empty_home, "--fix", "--yes")) == ["misnamed-log", "misplaced"]
    assert empty_home.read_files("sessions") == contents


def test_purge_deletes_the_trash_entry_of_a_rename(empty_home, work_directory):
    log = make_parent(empty_home, work_directory)
    move_to_other_project(log)
    empty_home.run_json(*FIX)

    empty_home.run_json("delete", log.id, "--purge", "--yes")

    assert list(empty_home.trash.glob("*/manifest.json")) == []


@pytest.mark.parametrize("has_byte_order_mark", [True, False])
def test_rejected_workspace_file_is_repaired_with_undo(empty_home, work_directory, tmp_path, has_byte_order_mark):
    session_id = make_parent(empty_home, work_directory).id
    members = {tmp_path: [] if has_byte_order_mark else [session_id], work_directory.resolve(): [session_id]}
    path = write_workspaces(empty_home, members, codecs.BOM_UTF8 if has_byte_order_mark else b"")
    live.prepare_profile(empty_home.root, patch=WORKSPACE_SERVICE)
    with empty_home.start_host() as host:
        assert host.probe.workspaces() is None
        result = empty_home.run_json(*FIX)
        assert "Restart DeepSeek Harness" in result["notes"][0]
        empty_home.run_json("restore", result["batch"])
    assert list_kinds(empty_home) == ["workspace-file"]
    damaged_content = path.read_bytes()  # host 0.4 migrates the file before it rejects it

    result = empty_home.run_json(*FIX)
    assert result["notes"] == []  # no host is running, so none needs a restart
    empty_home.run_json("restore", result["batch"])
    assert path.read_bytes() == damaged_content
    empty_home.run_json(*FIX)

    assert read_members(path) == [[], [session_id]]
    with empty_home.start_host() as host:
        assert live.wait_until(host.probe.workspaces) == ["w0", "w1"]
        host.resume(session_id).run_turn("carry on")
        assert find_markers(host.harness.model.requests) >= EARLIER_MARKERS


def test_ungrouped_conversation_joins_its_workspace_without_its_agents(empty_home, work_directory):
    session_id = make_parent(empty_home, work_directory).id
    path = write_workspaces(empty_home, {work_directory: []})
    assert list_kinds(empty_home) == ["ungrouped"]

    batch = empty_home.run_json(*FIX)["batch"]

    assert read_members(path) == [[session_id]]
    empty_home.run_json("restore", batch)
    assert read_members(path) == [[]]


INVALID_FILES = [
    ("cordis.patch.yml", f"- id: a\n  config: {{key: {SECRET}\n- id: b\n", "not valid YAML"),
    ("profiles/sdk/cordis.patch.yml", f"key: {SECRET}\n", "list of mappings"),
    ("profiles/sdk/cordis.patch.yml", "# empty\n", "list of mappings"),
    ("profiles/sdk/package.json", f'{{\n"key": "{SECRET}",\n}}', "not valid JSON"),
    ("profiles/sdk/package.json", "\N{BYTE ORDER MARK}{}", "byte-order mark"),
    (".credentials.yaml", f'version: "1"\nrefs: {{KEY: {SECRET}}}\n', "number 1"),
    (".credentials.yaml", f"version: 1\nrefs:\n  KEY: *{SECRET}\n", "line 3"),
    (".credentials.yaml", f"version: 1\nrefs:\n  KEY: [{SECRET}]\n", "under refs"),
]


def write_private_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    path.chmod(0o600)


@pytest.mark.parametrize(("name", "text", "expected_cause"), INVALID_FILES)
def test_invalid_startup_file_is_named_without_its_content(empty_home, name, text, expected_cause):
    write_private_file(empty_home.root / "profiles/sdk/package.json", "{}")
    write_private_file(empty_home.root / name, text)

    result = empty_home.run_json("doctor", status=3)

    (finding,) = result["findings"]
    assert (finding["kind"], finding["subjects"]) == ("startup-file", [str(empty_home.root / name)])
    assert expected_cause in finding["cause"]
    assert SECRET not in json.dumps(result)


@pytest.mark.slow
def test_host_starts_only_after_each_named_file_is_corrected(empty_home, work_directory):
    session_id = make_parent(empty_home, work_directory).id
    live.prepare_profile(empty_home.root)
    for name, text in {name: text for name, text, _ in reversed(INVALID_FILES)}.items():
        path = empty_home.root / name
        valid_text = path.read_text(encoding="utf-8") if path.exists() else None
        write_private_file(path, text)
        # Only the web host needs the credentials to start.
        is_web = name == ".credentials.yaml"
        host = rig.run_web_host(empty_home.root) if is_web else rig.run_harness(empty_home.root, work_directory)
        with pytest.raises(Exception, match=r"credentials|cordis\.patch|JSON"), host:
            pass
        assert empty_home.run_json("doctor", status=3)["findings"][0]["subjects"] == [str(path)]
        path.unlink() if valid_text is None else path.write_text(valid_text, encoding="utf-8")

    assert empty_home.run_json("doctor")["findings"] == []
    with empty_home.start_host() as host:
        host.resume(session_id).run_turn("carry on")
        assert find_markers(host.harness.model.requests) >= EARLIER_MARKERS


@pytest.mark.parametrize("text", ["", "KEY: flat\n", "version: 1\nrefs: {KEY: value}\n", "version: 2\nrefs: []\n"])
def test_valid_or_newer_credentials_are_not_findings(empty_home, text):
    write_private_file(empty_home.root / ".credentials.yaml", text)
    write_private_file(empty_home.root / "cordis.patch.yml", "- id: a\n  config: {root: !!js dshHomePath('a')}\n")

    assert empty_home.run_json("doctor")["findings"] == []


def test_missing_sessions_root_is_a_finding(empty_home, tmp_path):
    empty_home.root.mkdir()

    assert list_kinds(empty_home, "--sessions-root", tmp_path / "unplugged") == ["missing-root"]


def test_missing_recorded_root_is_a_finding(empty_home, tmp_path):
    empty_home.root.mkdir()
    roots.record_sessions_root(Home(empty_home.root, tmp_path / "unplugged"))

    assert list_kinds(empty_home) == ["missing-root"]


def test_doctor_succeeds_beside_a_bulk_delete(empty_home, work_directory):
    session_ids = [make_parent(empty_home, work_directory, f"bulk-{number}").id for number in range(40)]
    command = [sys.executable, "-m", "dsh_custodian", "delete", *session_ids, "--yes", "--home", str(empty_home.root)]

    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as deletion:
        while deletion.poll() is None:
            assert empty_home.run_json("doctor")["findings"] == []

    assert (deletion.returncode, empty_home.list_session_ids()) == (0, [])


def test_conversation_deleted_during_the_check_is_not_a_finding(empty_home, work_directory, monkeypatch):
    log = make_parent(empty_home, work_directory)
    check_log = LogChecker.check_log

    def delete_and_check(checker, index, session_id):
        shutil.rmtree(log.path.parent, ignore_errors=True)
        return check_log(checker, index, session_id)

    monkeypatch.setattr(LogChecker, "check_log", delete_and_check)

    assert empty_home.run_json("doctor")["findings"] == []


def test_findings_with_the_same_cause_are_printed_once_with_each_project(empty_home, work_directory):
    for name in ("first", "second"):
        write_repairable_log(empty_home, work_directory, name, 4)

    for command in (["doctor"], FIX):
        text = empty_home.run(*command).out

        assert re.search(r"Report of \d{4}-\d\d-\d\d \d\d:\d\d", text)
        assert text.count("Give the header its own frame.") == 1
        assert (
            len(re.findall(rf"session-(first|second).*{re.escape(str(work_directory))}  \d{{4}}-\d\d-\d\d", text)) == 2
        )


def write_repairable_log(home, work_directory, name, version):
    log = Log(home.root, name, version, cwd=work_directory).add_tool_turn("one")
    log.spawn_child("helper")
    log.begin_turn("interrupted").call().save()
    log.path.write_bytes(any_format.encode_rows([log.header, *log.rows]))
    return log


@pytest.mark.parametrize("version", [0, 3, 4])
@pytest.mark.parametrize("is_continued", [False, True])
def test_repair_is_undone_after_opening_or_upgrading_but_not_after_a_turn(
    repair_host, work_directory, version, is_continued
):
    log = write_repairable_log(repair_host.home, work_directory, f"undo-{version}-{is_continued}", version)
    damaged_content = log.path.read_bytes()
    batch = repair_host.home.run_json(*FIX, log.id)["batch"]
    repaired_content = log.path.read_bytes()
    if version < 4:
        repair_host.home.run_json("upgrade", log.id, "--yes")
    repair_host.host.resume(log.id)
    if is_continued:
        repair_host.host.run_turn("carry on")
    live.wait_until(lambda: repair_host.home.read_events(log.id)[-1]["time"] > log.rows[-1]["time"])
    assert repair_host.home.get_log_path(log.id).read_bytes() != repaired_content

    if is_continued:
        repair_host.host.probe.memory(log.id)
        continued_lines = repair_host.home.read_lines(log.id)
        result = repair_host.home.run("restore", batch, "--json")
        assert (result.status, json.loads(result.err)["error"]["code"]) == (1, "log-changed")
        assert repair_host.home.read_lines(log.id)[: len(continued_lines)] == continued_lines
        assert log.id in repair_host.host.probe.residents()
    else:
        repair_host.home.run_json("restore", batch)
        assert (repair_host.home.get_log_path(log.id), log.path.read_bytes()) == (log.path, damaged_content)
        assert log.id not in repair_host.host.probe.residents()


def test_partly_refused_undo_names_what_it_undid_and_what_it_refused(empty_home, work_directory):
    logs = [Log(empty_home.root, name, cwd=work_directory).add_text_turn(name) for name in ("unused", "continued")]
    for log in logs:
        log.save()
        log.path.write_bytes(log.path.read_bytes() + bytes(512))
    batch = empty_home.run_json(*FIX)["batch"]
    logs[1].add_text_turn("continued").save()

    result = empty_home.run("restore", batch)

    assert result.status == 1
    assert re.search("Undid a repair of .*about unused", result.out)
    assert re.search("about continued.* has changed since it was repaired", result.err)
    assert [log.path.read_bytes().endswith(bytes(512)) for log in logs] == [True, False]


def test_rename_is_undone_after_an_upgrade(repair_host, work_directory):
    log = make_parent(repair_host.home, work_directory, "renamed-and-upgraded", 3)
    log.path.rename(log.path.with_name("session.v3.jsonl (1).zstd"))
    batch = repair_host.home.run_json(*FIX, log.id)["batch"]
    assert repair_host.home.run_json("upgrade", log.id, "--yes")["upgraded"]
    repair_host.host.resume(log.id)

    repair_host.home.run_json("restore", batch)

    assert [path.name for path in log.path.parent.glob("*.zstd")] == ["session.v3.jsonl (1).zstd"]
