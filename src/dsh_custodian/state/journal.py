"""A change to the home, and the journal that holds it until it has been rolled forward or back.

Each conversation has its own journal file, so that even an unreadable one blocks no other conversation.
"""

from functools import partial
from pathlib import Path

import msgspec

from dsh_custodian.errors import CustodianError
from dsh_custodian.fs import documents, files
from dsh_custodian.home import roots
from dsh_custodian.home.layout import DEFAULT_SESSIONS_ROOT, Home, decode_session_id, encode_session_id
from dsh_custodian.home.sidebar import Relocation
from dsh_custodian.logs.events import Json
from dsh_custodian.platform import filesystem
from dsh_custodian.state.paths import PathCodec, validate_file_name
from dsh_custodian.state.pending import SweepRequest
from dsh_custodian.state.trash import MANIFEST_NAME

# The conversation id of a change that belongs to the home as a whole.
NO_CONVERSATION = "(home)"
_VERSION = 3

Move = tuple[Path, Path]


class Rewrite(msgspec.Struct, frozen=True):
    """Records to replace in one log. They are found by their text, wherever the log has them by then."""

    session_id: str = msgspec.field(name="session")
    log: Path
    swaps: list[tuple[str, str]]  # each old line with its new line
    released_owner_ids: list[str] = msgspec.field(name="release")  # agents whose tasks in progress go back to the team


class Replacement(msgspec.Struct, frozen=True):
    """A file to write as a whole, with the SHA-256 digests of its old and its new content."""

    session_id: str = msgspec.field(name="session")  # whose cached projections it invalidates; may be empty
    log: Path  # before the change. The change's moves may take its directory elsewhere
    old_digest: str | None = msgspec.field(name="before")  # None if the file does not exist yet
    new_digest: str = msgspec.field(name="after")
    new_size: int = msgspec.field(name="size")


class Change(msgspec.Struct, frozen=True):
    """The fields from `creates` to `sweep` are in the order in which they are applied."""

    name: str  # of its backup and its trash entry
    conversation_id: str = msgspec.field(name="conversation")
    # Leased sessions that may stay resident in the connected host, and those, with their directories, that may not.
    shared_ids: list[str] = msgspec.field(name="shared", default=[])
    exclusive_sessions: list[tuple[str, Path]] = msgspec.field(name="exclusive", default=[])
    # The signature of each directory on which the consent or the evidence rests. Recovery checks them again.
    preconditions: list[tuple[Path, str]] = []

    creates: list[Path] = []
    moves_before_commit: list[Move] = []
    rewrites: list[Rewrite] = []  # the first log to be renamed into place commits the change
    replacements: list[Replacement] = []  # likewise. A change has either rewrites or replacements
    is_committed: bool = msgspec.field(name="committed", default=False)  # the commit of a change without a log
    moves_after_commit: list[Move] = []
    deletes: list[Path] = []
    sweep: SweepRequest | None = None

    # What hosts must be told: sessions with an outdated cached roster, removed ones, restored ones, the rest.
    stale_ids: list[str] = msgspec.field(name="stale", default=[])
    removed_ids: list[str] = msgspec.field(name="gone", default=[])
    restored_ids: list[str] = msgspec.field(name="restored", default=[])
    sidebar: Json | None = None
    relocation: Relocation | None = None

    sessions_root: str = DEFAULT_SESSIONS_ROOT  # set when the journal is written

    def __post_init__(self) -> None:
        validate_file_name(self.name)

    @property
    def logs(self) -> dict[str, Path]:
        """The log of each session that is rewritten or replaced."""
        parts: list[Rewrite | Replacement] = [*self.rewrites, *self.replacements]
        return {part.session_id: part.log for part in parts if part.session_id}


def get_journal_path(home: Home, conversation_id: str) -> Path:
    return home.journals / f"{encode_session_id(conversation_id)}.json"


def list_pending(home: Home) -> list[str]:
    """Return the ids of the conversations that have a journal."""
    names = files.list_names(home.journals)
    return [decode_session_id(name.removesuffix(".json")) for name in names if name.endswith(".json")]


def write_journal(home: Home, change: Change) -> None:
    stored_change = msgspec.structs.replace(change, sessions_root=roots.get_root_name(home))
    content = documents.encode_document(_VERSION, stored_change, PathCodec(home).encode)
    files.write_atomically(get_journal_path(home, change.conversation_id), content)


def read_journal(home: Home, conversation_id: str) -> Change:
    path = get_journal_path(home, conversation_id)
    migrations: dict[int, documents.Migration] = {1: partial(_migrate_version_1, home), 2: _migrate_version_2}
    change = documents.read_document(path, Change, _VERSION, migrations, PathCodec(home).decode)
    if (root := home.root / change.sessions_root) != home.sessions:
        raise CustodianError("unusable-record", "home.unusable-record.other-root", path=path, root=root)
    return msgspec.structs.replace(change, conversation_id=conversation_id)


def delete_journal(home: Home, conversation_id: str) -> None:
    """Delete the journal without syncing, since recovering a finished change again does nothing."""
    filesystem.retry_if_locked(get_journal_path(home, conversation_id).unlink)


def _migrate_version_1(home: Home, journal: Json) -> Json:
    old_root = journal["sessions_root"]
    return journal | {
        "sessions_root": str(roots.relocate_root(home.root, Path(old_root)) if old_root else DEFAULT_SESSIONS_ROOT),
        "moves_before_commit": journal["early"],
        "replacement": journal["repair"],
        "moves_after_commit": journal["late"],
        "restored": journal["back"],
        "erased": [],
    }


def _migrate_version_2(journal: Json) -> Json:
    """Version 2 recorded no evidence for its deletions.

    A session, a trash entry or a supposedly redundant copy that is still there gets a precondition that cannot hold,
    so it is kept. Attachments and other traces become a sweep, which looks for its own evidence.
    """
    attachments = [path for path in journal["deletes"] if path.startswith("attachments/")]
    deletes = [path for path in journal["deletes"] if not path.startswith("attachments/")]
    is_purge = bool(journal["erased"] or journal["gone"])
    guarded_areas = ("sessions/", "trash/") if is_purge else ("sessions/", "trash/", "backups/")
    guarded = [path for path in deletes if path.startswith(guarded_areas) and not path.endswith(MANIFEST_NAME)]
    sweep = {"sessions": journal["erased"], "digests": [path.rpartition("/")[2] for path in attachments]}
    return journal | {
        "replacements": [journal["replacement"]] if journal.get("replacement") else [],
        "deletes": deletes,
        "preconditions": [(path, "unknown") for path in guarded],
        "sweep": sweep if journal["erased"] or attachments else None,
    }
