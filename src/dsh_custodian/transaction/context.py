"""What one operation works with: the home, the connected host, the other hosts, and its caller."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol

import msgspec

from dsh_custodian.errors import CustodianError
from dsh_custodian.home.index import BatchListing, HeaderCache, SessionIndex
from dsh_custodian.home.layout import Home
from dsh_custodian.home.summary_cache import SummaryCache
from dsh_custodian.messages import Message
from dsh_custodian.state.journal import NO_CONVERSATION
from dsh_custodian.state.reference_scanner import ReferenceScanner
from dsh_custodian.transaction.consent import Request
from dsh_custodian.transaction.host import Host, MissingCapabilities, Residents

# Receives the number of completed items and the total. It may raise `CancelledError`.
type Progress = Callable[[int, int], None]


def ignore_progress(done_count: int, total_count: int) -> None:
    """The `Progress` of a caller that shows none and never cancels."""


class OtherHosts(Protocol):
    """The hosts on this home, apart from the one that the operation runs in."""

    def get_residents(self) -> Residents:
        """Return the sessions that they have loaded."""

    def get_missing_capabilities(self, host_pid: int) -> MissingCapabilities:
        """Return the capabilities that one of them lacks. Empty if its worker does not answer."""

    def has_open(self, index: SessionIndex, session_id: str) -> bool:
        """Return whether one of them has loaded any part of the conversation of `session_id`."""

    def forward(self, context: "Context", operation_name: str, request: Request, session_id: str) -> Any:
        """Run an operation in the host that has loaded the conversation of `session_id`, and return its result."""


class Context(msgspec.Struct, dict=True):
    home: Home
    host: Host
    progress: Progress = ignore_progress
    other_hosts: OtherHosts | None = None
    header_cache: HeaderCache = {}  # a worker shares one among its operations
    shell_session_id: str | None = None  # set if the caller is the shell of that session's model
    notices: list[Message] = []  # what recovering an earlier change had to keep
    purged_ids: list[str] = []  # the sessions that this operation has deleted permanently

    @cached_property
    def cache(self) -> SummaryCache:
        return SummaryCache(self.home)

    @cached_property
    def index(self) -> SessionIndex:
        """The sessions as they were when the operation first asked."""
        return SessionIndex(self.home, self.cache, BatchListing(self.home, self.header_cache))

    @cached_property
    def reference_scanner(self) -> ReferenceScanner:
        return ReferenceScanner(self.home, self.cache)

    def refresh_index(self) -> None:
        self.index = self.index.refresh(verify_cache=False)

    def take_snapshot(self, conversation_id: str, *, verify_cache: bool = True) -> tuple[SessionIndex, Residents]:
        """Return a new index with everything that the host has appended to a conversation, and the residents."""
        residents = self.host.get_residents(conversation_id)
        if conversation_id == NO_CONVERSATION:
            return self.index.refresh(verify_cache=verify_cache), residents
        return self.index.refresh_conversation(conversation_id, residents, verify_cache=verify_cache), residents

    def get_view(self, conversation_id: str) -> tuple[SessionIndex, Residents]:
        """Like `take_snapshot`, for reading only. Without a host the operation's own index is current enough."""
        return self.take_snapshot(conversation_id, verify_cache=False) if self.host.is_running else (self.index, {})

    def get_all_residents(self) -> Residents:
        """Return the sessions that any host with the plugin has loaded."""
        elsewhere = self.other_hosts.get_residents() if self.other_hosts else {}
        return {**elsewhere, **self.host.get_residents("")}

    def is_open_elsewhere(self, session_id: str) -> bool:
        """Return whether only another host has loaded the conversation, so that its worker must make the change.

        If the connected host has loaded a part too, the leases refuse the change. Two workers must not pass it back
        and forth.
        """
        if self.other_hosts is None or not self.other_hosts.has_open(self.index, session_id):
            return False
        conversation_id = self.index.get_conversation_id(session_id)
        return conversation_id not in map(self.index.get_conversation_id, self.host.get_residents(""))

    def require_own_session(self, session_id: str | None) -> None:
        """Refuse a model's shell unless `session_id` is its own session or a descendant. None is the whole home."""
        if self.shell_session_id is None:
            return
        if session_id is None or self.shell_session_id not in self.index.get_lineage(session_id):
            raise CustodianError("model-shell", "cli.model-shell.scope")
