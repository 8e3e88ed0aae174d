"""A run of automatic clean-up, which is the three rules and then the expired backups, and the schedule of those runs.

They run shortly after the worker starts, then every six hours, and never during a request.
"""

import sys
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain, repeat
from typing import NamedTuple

import msgspec

from dsh_custodian.errors import CancelledError, SkippedItem, convert_error, describe_skipped
from dsh_custodian.fs import files
from dsh_custodian.home import roots
from dsh_custodian.home.sidebar import read_sidebar
from dsh_custodian.messages import Message
from dsh_custodian.operations import WORKER
from dsh_custodian.operations.delete import delete_conversations
from dsh_custodian.operations.remove import PruneRequest, prune_agents
from dsh_custodian.operations.trash import EmptyTrashRequest, empty_trash
from dsh_custodian.planning.effects import get_entry_key, get_move_key
from dsh_custodian.planning.redundancy import RedundancyChecker
from dsh_custodian.retention import rules, state
from dsh_custodian.retention.state import RunRecord
from dsh_custodian.settings import RetentionSettings
from dsh_custodian.state import backups
from dsh_custodian.state.paths import DAY_MS, get_time_ms, make_unique_name
from dsh_custodian.transaction.consent import require_consent
from dsh_custodian.transaction.context import Context, Progress
from dsh_custodian.transaction.leases import hold_writer_lock
from dsh_custodian.transaction.runner import run_batch

FIRST_RUN_SECONDS = 20
INTERVAL_SECONDS = 6 * 3600
_CLOCK_CHECK_SECONDS = 10
# The command line polls the writer lock a hundred times a second, so it acquires the lock within a pause this long.
_PAUSE_SECONDS = 0.03


class CycleResult(NamedTuple):
    record: RunRecord  # not finished if the run was cancelled
    skipped: list[SkippedItem]
    kept: list[Message]  # what a permanent deletion had to leave, and why


def run_cycle(
    context: Context, settings: RetentionSettings, agreed_keys: Collection[str] | None = None
) -> CycleResult | None:
    """Run the rules once. Return None, and do nothing, while another run is in progress in any process.

    With `agreed_keys`, the keys of a preview, whatever has become due since that preview waits for the next run.
    If an agreed trash entry would now take more with it, `plan-changed` is raised before anything changes.
    """
    files.make_directory(context.home.state)
    lock = files.try_lock(context.home.state / "retention.lock")
    if not lock:
        return None
    with lock, closing(context.cache):
        cycle = _Cycle(context, agreed_keys)
        with suppress(CancelledError):
            cycle.run(settings)
        return cycle.result


class _Cycle:
    def __init__(self, context: Context, agreed_keys: Collection[str] | None) -> None:
        self._context = context
        self._agreed_keys = agreed_keys
        self._home = context.home
        self._now_ms = get_time_ms()
        self._record = RunRecord(f"retention-{make_unique_name(context.home)}", self._now_ms)
        self._is_recorded = False
        self.result = CycleResult(self._record, [], [])

    def run(self, settings: RetentionSettings) -> None:
        state.delete_obsolete_files(self._home)
        try:
            # The trash comes first, so that this run cannot delete what it has just moved there.
            with self._isolate_failure(is_reported=settings.empty_trash_after_days > 0):
                self._empty_trash(settings.empty_trash_after_days)
            # Conversations come before subagents, so that each goes to the trash in one piece.
            with self._isolate_failure(is_reported=settings.delete_archived_after_days > 0):
                self._delete_archived(settings.delete_archived_after_days)
            with self._isolate_failure(is_reported=settings.prune_after_days > 0):
                self._prune(settings.prune_after_days)
            with self._isolate_failure(is_reported=False):
                self._delete_expired_backups()
            self._record.is_finished = True
        finally:
            if self._is_recorded or self._record.failure_codes:
                state.record_run(self._home, self._record)

    @contextmanager
    def _isolate_failure(self, *, is_reported: bool) -> Iterator[None]:
        """Keep a failure from stopping the other rules. The history has it only if the rule is switched on."""
        try:
            yield
        except Exception as error:
            if convert_error(error).code in ("interrupted", "plan-changed"):  # which the user must learn of at once
                raise
            if is_reported:
                self._add_failures([describe_skipped("", error)])

    def _add_failures(self, skipped: Iterable[SkippedItem]) -> None:
        # A conversation that is open in a host without the plugin is protected, which is not a failure.
        failures = [item for item in skipped if item["code"] != "session-open"]
        self.result.skipped.extend(failures)
        self._record.failure_codes += [item["code"] for item in failures]

    def _is_agreed(self, key: str) -> bool:
        return self._agreed_keys is None or key in self._agreed_keys

    def _finish_batch(self, skipped: list[SkippedItem], *, is_cancelled: bool) -> None:
        self._add_failures(skipped)
        if is_cancelled:
            raise CancelledError
        self._context.refresh_index()

    def _record_start(self) -> None:
        """Write the history before the first change, so that there is an Undo even if the host exits halfway."""
        if not self._is_recorded:
            state.record_run(self._home, self._record)
            self._is_recorded = True

    def _empty_trash(self, days: int) -> None:
        if not days and not state.has_trash_clock(self._home):
            return
        entries, clock = rules.find_due_entries(self._context, days, self._now_ms)
        state.write_trash_clock(self._home, clock)
        entries = [entry for entry in entries if self._is_agreed(get_entry_key(entry.name))]
        if not entries:
            return
        self._context.progress(0, 1)
        names = [entry.name for entry in entries if entry.get_directory(self._home).is_dir()]
        agreed = None if self._agreed_keys is None else list(self._agreed_keys)
        if agreed is not None:  # before the history has a run that changes nothing
            require_consent(rules.plan_emptying(self._context, names)["effects"], self._agreed_keys)
        self._record_start()
        result = empty_trash.run(self._context, EmptyTrashRequest(entries=names, agreed=agreed), WORKER)
        self._record.entry_count, self._record.freed = len(result["entries"]), result["size"]
        self.result.kept.extend(result["kept"])
        self._finish_batch(result["skipped"], is_cancelled=result["cancelled"])

    def _delete_archived(self, days: int) -> None:
        # Also with the rule off: the count starts when a conversation is archived, not when the rule is switched on.
        archive_times = rules.read_archive_times(self._context, self._now_ms)
        state.write_archive_times(self._home, archive_times)
        due_ids = rules.find_due_conversations(self._context, archive_times, days, self._now_ms) if days else []
        open_ids = rules.find_open_conversations(self._context) if due_ids else set()
        if due_ids := [id for id in due_ids if id not in open_ids and self._is_agreed(get_move_key(id))]:
            self._record_start()
            request = msgspec.structs.replace(rules.make_delete_request(due_ids, days), batch=self._record.batch)
            result = delete_conversations.run(self._context, request, WORKER)
            self._record.conversation_count = len(result["deleted"])
            self._finish_batch(result["skipped"], is_cancelled=result["cancelled"])

    def _prune(self, days: int) -> None:
        def prune_conversation(due: rules.DueSubagents) -> None:
            protected_ids = rules.find_open_conversations(self._context) | read_sidebar(self._home).pinned_ids
            if due.conversation_id in protected_ids:
                return  # opened or pinned in the meantime
            keys = [key for agent in due.agents if self._is_agreed(key := get_move_key(agent["id"]))]
            if not keys:
                return
            self._record_start()
            request = PruneRequest(
                session=due.conversation_id,
                older_than=days * DAY_MS / 1000,
                batch=self._record.batch,
                agreed=keys,
            )
            removals = prune_agents.run(self._context, request, WORKER)["removals"]
            self._record.subagent_count += sum(len(removal["members"]) for removal in removals)

        if not days:
            return
        open_ids = rules.find_open_conversations(self._context)
        due_subagents = rules.find_due_subagents(self._context, days, self._now_ms, open_ids)
        outcome = run_batch(
            self._context, due_subagents, prune_conversation, get_session_id=lambda due: due.conversation_id
        )
        self._finish_batch(outcome.skipped, is_cancelled=outcome.untouched_count > 0)

    def _delete_expired_backups(self) -> None:
        roots.require_jsonl_back_end(self._home)
        checker, index = RedundancyChecker(self._home), self._context.index
        session_ids = backups.list_session_ids(self._home)
        for done_count, session_id in enumerate(session_ids):
            if not checker.split_routine_copies(index, session_id, only_expired=True)[0]:
                continue
            self._context.progress(done_count, len(session_ids))
            with hold_writer_lock(self._home):  # checked again, now that no other writer can change them
                for copy in checker.split_routine_copies(index, session_id, only_expired=True)[0]:
                    backups.delete_backup(self._home, copy)


class Scheduler:
    def __init__(self, create_context: Callable[[Progress], Context]) -> None:
        self._settings = RetentionSettings.parse({})
        self._create_context = create_context
        self._user_request_count = 0
        self._condition = threading.Condition()

    def start(self, publish_next_run: Callable[[int], None]) -> None:
        """Start the thread. `publish_next_run` receives the time of each run in advance, in epoch milliseconds."""
        threading.Thread(target=self._run_forever, args=(publish_next_run,), name="retention", daemon=True).start()

    def configure(self, settings: RetentionSettings) -> None:
        """Apply new rules. A run that is in progress stops before its next conversation."""
        self._settings = settings

    @contextmanager
    def pause_for_request(self) -> Iterator[None]:
        """Make background work wait, between two conversations, until the `with` block ends."""
        with self._condition:
            self._user_request_count += 1
        try:
            yield
        finally:
            with self._condition:
                self._user_request_count -= 1
                self._condition.notify_all()

    @property
    def has_requests(self) -> bool:
        return self._user_request_count > 0

    def wait_for_requests(self) -> None:
        """Block while any thread is inside `pause_for_request`."""
        with self._condition:
            self._condition.wait_for(lambda: self._user_request_count == 0)

    def run_once(self) -> None:
        settings = self._settings

        def yield_to_user(done_count: int, total_count: int) -> None:
            time.sleep(_PAUSE_SECONDS)
            self.wait_for_requests()
            if self._settings != settings:
                raise CancelledError

        self.wait_for_requests()
        try:
            run_cycle(self._create_context(yield_to_user), settings)
        except Exception as error:  # the worker must keep running, whatever is wrong with the home
            print(f"retention: {convert_error(error)}", file=sys.stderr)

    def _run_forever(self, publish_next_run: Callable[[int], None]) -> None:
        for delay_seconds in chain([FIRST_RUN_SECONDS], repeat(INTERVAL_SECONDS)):
            due_ms, deadline = get_time_ms() + delay_seconds * 1000, time.monotonic() + delay_seconds
            with suppress(OSError):  # on a full disk the run matters more than its announcement
                publish_next_run(due_ms)
            # The monotonic clock may stand still while the computer sleeps, and the wall clock may be set back.
            while get_time_ms() < due_ms and time.monotonic() < deadline:
                time.sleep(_CLOCK_CHECK_SECONDS)
            self.run_once()
