"""A plan is carried out only while what it rests on still holds."""

import errno
import sys

import pytest

from dsh_custodian.errors import CustodianError
from dsh_custodian.home.roots import locate_home
from dsh_custodian.operations.delete import DeleteRequest, delete_conversations
from dsh_custodian.transaction.consent import get_keys
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.host import OfflineHost
from support.disk_space import add_reference, store_image
from support.markers import append_note, find_marker, iter_interrupted_homes, write_conversation

_file_event_listeners = []
sys.addaudithook(lambda event, arguments: [listener(event, arguments) for listener in _file_event_listeners[:]])


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "options"), [("kill", {}), (errno.EACCES, {"persistent": True})])
def test_turns_added_after_a_fault_at_each_step_of_a_purge_survive_its_recovery(home, fault, options):
    log, other_log = write_conversation(home, "a", "helper"), write_conversation(home, "b")
    continued_count = 0

    for copy in iter_interrupted_homes(home, ["delete", log.id, "--purge", "--yes"], fault, **options):
        if log.id in copy.list_session_ids():
            append_note(copy, log.id, text="new-turn")
            continued_count += 1
            copy.run_json("delete", other_log.id)
            assert find_marker(copy, "new-turn") == [copy.get_log_path(log.id)]
            assert home.ids["helper"] in copy.list_session_ids()

    assert continued_count > 1


@pytest.mark.slow
def test_entry_restored_after_a_fault_at_each_step_of_emptying_keeps_its_images(home):
    images = {}
    for seed, name in enumerate("ab"):
        log = write_conversation(home, name)
        images[log.id] = store_image(home, seed).relative_to(home.root)
        add_reference(home, images[log.id], log.id)
        home.run_json("delete", log.id)
    restored_count = 0

    for copy in iter_interrupted_homes(home, ["trash", "--empty", "--yes"], errno.EACCES):
        for entry in copy.run_json("trash")["entries"]:
            copy.run("restore", entry["name"])
        copy.run_json("clean", "--yes")
        restored_count += len(copy.list_session_ids())
        assert [id for id, image in images.items() if (copy.root / image).exists()] == copy.list_session_ids()

    assert restored_count > 1


def test_file_attached_while_clean_runs_is_kept(home):
    image, log = store_image(home, 1), write_conversation(home, "a")

    def attach_before_deletion(event, arguments):
        if event in ("os.rename", "os.remove") and str(arguments[0]).endswith(image.name):
            _file_event_listeners.clear()
            add_reference(home, image, log.id)

    _file_event_listeners.append(attach_before_deletion)
    try:
        home.run_json("clean", "--yes")
    finally:
        _file_event_listeners.clear()

    assert image.exists()
    assert log.path in find_marker(home, image.name)


def test_turn_added_while_the_purge_question_is_open_is_asked_about_again(home):
    log, product_home = write_conversation(home, "a"), locate_home(str(home.root))

    def purge(**arguments):
        request = DeleteRequest(sessions=[log.id], purge=True, **arguments)
        return delete_conversations.run(Context(product_home, OfflineHost(product_home)), request)

    agreed_keys = get_keys(purge(dry_run=True)["effects"])
    log.add_text_turn("new-turn").save()

    with pytest.raises(CustodianError) as raised:
        purge(agreed=agreed_keys)

    assert (raised.value.code, home.list_session_ids()) == ("plan-changed", [log.id])
    purge(agreed=get_keys(purge(dry_run=True)["effects"]))
    assert home.list_session_ids() == []


@pytest.mark.parametrize(("locked_name", "restored_name"), ["ab", "ba"])
def test_entry_restored_while_emptying_is_blocked_by_another_keeps_its_images(home, locked_name, restored_name):
    images, entries = {}, {}
    for seed, name in enumerate("ab"):
        log, images[name] = write_conversation(home, name), store_image(home, seed)
        add_reference(home, images[name], log.id)
        entries[name] = home.run_json("delete", log.id)["deleted"][0]["entry"]

    def deny_changes_to_entry(event, arguments):
        if event in ("os.rename", "os.remove", "os.rmdir") and entries[locked_name] in str(arguments[0]):
            raise OSError(errno.EROFS, "Read-only file system")

    _file_event_listeners.append(deny_changes_to_entry)
    try:
        assert home.run("trash", "--empty", "--yes").status == 1
        is_restored = home.run("restore", entries[restored_name]).status == 0
    finally:
        _file_event_listeners.clear()
    home.run_json("clean", "--yes")

    assert images[restored_name].exists() == is_restored == (f"session-{restored_name}" in home.list_session_ids())
