"""Finding a text in a home, and replacing it permanently. No result, error or stored file of ours holds the text."""

from typing import TypedDict

import msgspec

from dsh_custodian.errors import CustodianError, convert_error
from dsh_custodian.home import roots
from dsh_custodian.logs.redaction import ContentKind
from dsh_custodian.logs.text_pattern import MIN_FRAGMENT_LENGTH, REPLACEMENT, TextPattern
from dsh_custodian.messages import Message
from dsh_custodian.operations import CLI, GUI, declare_operation
from dsh_custodian.planning.redaction import Redactor, RedactResult, make_empty_result
from dsh_custodian.planning.text_search import Area, FoundFile, TextLocator, TextSearch, mask_text, parse_searched_text
from dsh_custodian.state import hosts, pending
from dsh_custodian.transaction.consent import ConsentRequest, Request, require_consent
from dsh_custodian.transaction.context import Context, ignore_progress
from dsh_custodian.transaction.runner import run_planned_batch
from dsh_custodian.transaction.sweep import clean_search_index, describe_unreachable_indexes

_SHARED_FILES = "(shared files)"  # the last item of the batch


class SearchRequest(Request, frozen=True, kw_only=True):
    text: str


class SearchMatch(TypedDict):
    """One file that holds the text."""

    conversation: str | None  # None for a file that belongs to no single conversation
    title: str
    session: str | None  # the conversation, or one of its agents
    entry: str | None  # the trash entry that holds the file
    path: str
    count: int  # of stored copies: the host stores a prompt twice, and an answer three times
    area: Area
    kinds: list[ContentKind]  # of the events, in a log
    owner: Message | str  # the conversation and the agent in words, else the path
    location: Message  # `area` and `kinds` in words


class SearchResult(TypedDict):
    matches: list[SearchMatch]
    files: int  # that were searched
    unread: list[str]  # the paths that could not be searched completely
    notes: list[Message]  # why, for each of them, and whether a redaction must be run again
    summary: Message


@declare_operation("search", callers={CLI, GUI}, writes=False, runs_in_host=False, secret_fields=["text"])
def search_text(context: Context, request: SearchRequest) -> SearchResult:
    text = parse_searched_text(request.text)
    locator, search = TextLocator(context.index), TextSearch(context, TextPattern(text))
    matches = [_describe_match(locator, found) for found in search.search_home() if found.counts.by_kind]
    matches.sort(key=lambda match: (match["conversation"] is None, match["conversation"] or "", match["area"] != "log"))
    conversation_count = len({match["conversation"] for match in matches} - {None})
    summary = Message("search.found", n=len(matches), conversations=conversation_count)
    result: SearchResult = {
        "matches": matches,
        "files": search.file_count,
        "unread": list(search.unread),
        "notes": [*search.unread.values(), *pending.list_redaction_notices(context.home)],
        "summary": summary if matches else Message("search.not-found", n=search.file_count),
    }
    return mask_text(result, text)


def _describe_match(locator: TextLocator, found: FoundFile) -> SearchMatch:
    location = locator.locate_file(found.path)
    owner = locator.find_owner(location)
    kinds = [kind for kind, _ in found.counts.by_kind.most_common()]
    description = Message(f"search.area-{location.area}")
    if kinds != ["other"]:
        kind_names = [Message(f"search.kind-{kind}") for kind in kinds]
        description = Message("search.area-with-kinds", area=description, kinds=kind_names)
    return {
        "conversation": owner.conversation_id if owner else None,
        "title": owner.title if owner else "",
        "session": location.session_id,
        "entry": location.entry_name,
        "path": str(found.path),
        "count": found.counts.by_kind.total(),
        "area": location.area,
        "kinds": kinds,
        "owner": owner.description if owner else str(found.path),
        "location": description,
    }


class RedactRequest(ConsentRequest, frozen=True, kw_only=True):
    text: str
    whole_only: bool = False  # leave the fragments, for a text that has ordinary words in it
    conversation: str | None = None  # only this one, which another worker forwards because this host has it open


@declare_operation(
    "redact",
    callers={CLI, GUI},
    writes=True,
    runs_in_host=True,
    needs_consent=lambda _request: True,
    secret_fields=["text"],
)
def redact_text(context: Context, request: RedactRequest) -> RedactResult:
    if context.shell_session_id is not None:  # not even a dry run
        raise CustodianError("model-shell", "cli.model-shell")
    text = parse_searched_text(request.text)
    if len(text) < MIN_FRAGMENT_LENGTH:
        raise CustodianError("bad-request", "redact.bad-request.too-short", minimum=MIN_FRAGMENT_LENGTH)
    pattern = TextPattern(text, match_fragments=not request.whole_only)
    if pattern.find_matches(REPLACEMENT):
        raise CustodianError("bad-request", "redact.bad-request.replacement")
    try:
        return mask_text(_redact_home(context, request, pattern), text)
    except Exception as error:
        cause = convert_error(error)
        if not request.dry_run and pending.list_redaction_notices(context.home):
            cause.text = Message("redact.failed", cause=cause.text, next_step=Message("redact.unfinished"))
        cause.text = mask_text(cause.text, text)
        raise cause from None


def _redact_home(context: Context, request: RedactRequest, pattern: TextPattern) -> RedactResult:
    """Search, redact each conversation and then the shared files, clear the caches, and search again."""
    roots.require_jsonl_back_end(context.home)
    for session_id in context.host.get_residents("").keys() & context.index.directories.keys():
        context.host.get_residents(session_id)  # which writes out what the host has buffered
    redactor = Redactor(context, pattern, request.get_agreed_keys())
    conversation_ids = redactor.search_home()
    if request.conversation:
        return redactor.redact_conversation(request.conversation, dry_run=request.dry_run)
    total = make_empty_result(dry_run=request.dry_run)
    was_interrupted = pending.read_unfinished_redaction(context.home) is not None
    has_started = False

    def redact_item(item: str, dry_run: bool) -> RedactResult:
        nonlocal has_started
        if not (dry_run or has_started):
            pending.record_redaction_start(context.home, redactor.session_ids)
            has_started = True
        if item == _SHARED_FILES:
            return redactor.redact_shared_files(dry_run=dry_run)
        if context.is_open_elsewhere(item):
            return redact_text.forward(
                context, msgspec.structs.replace(request, conversation=item, dry_run=dry_run), item
            )
        return redactor.redact_conversation(item, dry_run=dry_run)

    items = [*conversation_ids, *([_SHARED_FILES] if redactor.has_shared_files else [])]
    if len(items) == 1 and not request.dry_run:  # the batch checks the consent in advance only for several items
        require_consent(redact_item(items[0], True)["effects"], request.get_agreed_keys())
    run_planned_batch(context, request, items, redact_item, total)
    if not request.dry_run and (items or was_interrupted):
        _finish_redaction(context, redactor, total)
    total["kept"] += redactor.search.unread.values()
    if total["effects"]:
        key = "redact.would-do" if request.dry_run else "redact.done"
        total["summary"] = Message(key, n=total["replacements"], files=total["files"], deleted=len(total["deleted"]))
        total["kept"] += _list_warnings(context, total)
    return total


def _finish_redaction(context: Context, redactor: Redactor, total: RedactResult) -> None:
    record = pending.read_unfinished_redaction(context.home)
    context.progress = ignore_progress  # what has been done must be reported
    # Both may hold the text in a form that the search does not find: compressed, or split over pages.
    context.cache.delete_all()
    clean_search_index(context, record.session_ids if record else [])
    total["kept"] += describe_unreachable_indexes(context.home)
    # A file that is left has its own next step. After any other failure, the next step is to run again.
    if total["cancelled"] or any(item["message"].key != "redact.left" for item in total["skipped"]):
        total["kept"].append(Message("redact.unfinished"))
    else:
        total["skipped"] += redactor.list_remaining_files()
        pending.record_redaction_end(context.home)


def _list_warnings(context: Context, result: RedactResult) -> list[Message]:
    warnings = [Message("redact.revoke"), Message("redact.not-searched")]
    if result["dry_run"] and result["fragments"]:
        warnings.insert(0, Message("redact.fragments", minimum=MIN_FRAGMENT_LENGTH))
    if not context.host.is_running and hosts.is_any_host_running(context.home):
        warnings.append(Message("redact.host-without-plugin"))
    return warnings
