"""The names that stored files, scripts, pages and models depend on.

A name may be added to any of these sets. Removing or renaming one breaks users and needs an upgrade step.
"""

from typing import get_args

import msgspec.inspect
import pytest

from dsh_custodian.errors import ErrorCode
from dsh_custodian.home import roots, sidebar
from dsh_custodian.operations import GUI
from dsh_custodian.retention import state as retention_state
from dsh_custodian.state import backups, hosts, journal, pending, trash
from dsh_custodian.worker.registry import load_operations
from dsh_custodian.worker.routes import JOB_ROUTES
from dsh_custodian.worker.tools import TOOLS
from support.homes import Sandbox

STORED_KEYS = {
    trash.TrashEntry: "name kind created session batch title agents items repaired descendants sidebar root",
    trash.TrashedAgent: "id name label parent records items descendants tasks teammate",
    trash.TrashItem: "session name origin",
    trash.RepairedFile: "session backup digest path",
    trash.MoveRecord: (
        "source destination changed_values workspace_id successor_id has_created_workspace workspace_edits task_edits"
    ),
    sidebar.ValueEdit: "id old new",
    sidebar.Relocation: "new_workspace cwds workspace_edits task_edits membership discarded_directory",
    sidebar.Membership: "conversation_id workspace_id directory successor_id",
    sidebar.Workspace: "id directory title environment_id",
    trash.AgentRef: "id label name teammate",
    trash.TaskRef: "id subject",
    journal.Change: (
        "name conversation shared exclusive preconditions creates moves_before_commit rewrites replacements"
        " committed moves_after_commit deletes sweep stale gone restored sidebar sessions_root"
    ),
    journal.Rewrite: "session log swaps release",
    journal.Replacement: "session log before after size",
    pending.SweepRequest: "sessions digests temporary_paths",
    backups.BackupMetadata: "conversation repair rewritten",
    backups.LogPrefix: "size crc32",
    pending.Deferral: "conversation asked purge batch agreed place",
    hosts.HostRecord: "version host_version profile started event_types temp_directory",
    retention_state.RunRecord: "batch time finished subagents conversations entries freed failures",
    retention_state.TrashClock: "time last_gap since marked",
    retention_state._History: "runs",
    retention_state._ArchiveTimes: "since",
    roots._RecordedRoots: "roots",
    roots._Identity: "paths",
    sidebar.SidebarState: "workspace before pinned archived reminders",
}
ERROR_CODES = """
    already-deleted ambiguous-entry ambiguous-session ambiguous-target bad-profile bad-request bad-setting busy
    damaged-log declined descriptor-limit disk-full host-error host-out-of-reach incomplete-entry inherited-target
    internal-error interrupted io-error linked-path log-changed missing-library model-shell name-reused
    needs-confirmation new-format no-home no-host no-original-records no-profile not-a-conversation not-a-leftover
    not-in-trash not-permitted old-format other-profile parent-gone plan-changed process-gone profile-busy
    purge-not-confirmed records-changed session-open sidebar-unreadable sqlite-back-end still-provisioning
    target-is-lead too-large unfinished-operation unknown-job unknown-session unknown-target unsupported-host
    unusable-record usage version-mismatch worker-unavailable would-overwrite
"""
ROUTE_NAMES = """
    about cancel-job clean close delete doctor empty-trash finished jobs list mend processes prune remove restore
    retention-history retention-preview sessions show start-job stop take-over trash upgrade usage
"""
COMMAND_NAMES = """
    clean close completion delete demo doctor install janitor list prune ps remove restore sessions show status stop
    trash uninstall upgrade usage
"""
TOOL_NAMES = "agent_list agent_remove agent_restore agent_stop"


@pytest.mark.parametrize("schema", STORED_KEYS, ids=lambda schema: schema.__name__)
def test_schema_has_every_released_key(schema):
    encoded_names = {field.encode_name for field in msgspec.inspect.type_info(schema).fields}

    assert set(STORED_KEYS[schema].split()) <= encoded_names


def test_every_released_error_code_is_declared():
    assert set(ERROR_CODES.split()) <= set(get_args(ErrorCode.__value__))


def test_every_released_route_is_declared():
    operation_routes = {name for name, operation in load_operations().items() if GUI in operation.callers}

    assert set(ROUTE_NAMES.split()) <= operation_routes | JOB_ROUTES.keys()


def test_every_released_tool_is_declared():
    assert set(TOOL_NAMES.split()) <= TOOLS.keys()


@pytest.mark.parametrize("command_name", COMMAND_NAMES.split())
def test_released_command_prints_its_help(tmp_path, command_name):
    result = Sandbox(tmp_path).run(command_name, "--help")

    assert result.status == 0
    assert f"dsh-custodian {command_name}" in result.out
