"""Seeded sequences of every destructive command, with faults, a missing sessions root and a host that keeps writing."""

import errno
import random
import shutil
import tempfile

import pytest

from dsh_custodian.home.roots import locate_home, record_sessions_root
from support.disk_space import store_image
from support.faults import get_shared_runner
from support.homes import make_remove_arguments
from support.markers import append_note, read_texts, write_conversation, write_spill

pytestmark = pytest.mark.slow

STEP_COUNT = 60
FAULTS = [("kill", {}), (errno.EACCES, {}), (errno.EACCES, {"persistent": True})]


class Simulation:
    """Tracks which markers the user has agreed to lose, independently of what the product reports."""

    def __init__(self, home, seed):
        self.home, self.random = home, random.Random(seed)
        self.conversation_ids = {}  # by session id
        self.owner_ids = {}  # by marker
        self.images = {}  # by marker
        self.agreed_markers = set()  # may be gone
        self.destroyed_markers = set()  # were reported gone
        self.maybe_trashed_ids = set()  # an interrupted removal may move them to the trash when it is recovered
        self.other_root, self.unplugged_root = home.root.with_name("drive"), home.root.with_name("unplugged")
        self.write_marker(write_conversation(home, "other-root").id)
        shutil.move(home.root / "sessions", self.other_root)
        for sessions_root in (str(self.other_root), str(home.root / "sessions")):
            record_sessions_root(locate_home(str(home.root), sessions_root))
        for _ in range(3):
            self.add_conversation()

    def add_conversation(self):
        name = f"c{len(self.conversation_ids):03}"
        labels = [f"{name}-agent-{index}" for index in range(2)]
        conversation_id = write_conversation(self.home, name, *labels).id
        for session_id in (conversation_id, *(self.home.ids[label] for label in labels)):
            self.conversation_ids[session_id] = conversation_id
            marker = self.write_marker(session_id)
            write_spill(tempfile.gettempdir(), session_id, marker)

    def write_marker(self, session_id):
        marker = f"marker-{len(self.owner_ids):04}"
        self.owner_ids[marker], self.images[marker] = session_id, store_image(self.home, len(self.owner_ids))
        append_note(self.home, session_id, text=marker, attachmentId=f"sha256:{self.images[marker].name}")
        return marker

    def continue_conversations(self):
        """Append to conversations as a host without the plugin would, whatever journal is pending."""
        for session_id in self.home.list_session_ids():
            if self.conversation_ids[session_id] == session_id and self.random.random() < 0.5:
                self.write_marker(session_id)

    def toggle_other_root(self):
        paths = (self.other_root, self.unplugged_root)
        shutil.move(*(paths if self.other_root.exists() else paths[::-1]))

    def run_command(self):
        """Run a random command, half of the time with a fault at a random step."""
        present_ids = set(self.home.list_session_ids())
        session_id = self.random.choice(sorted(present_ids or self.conversation_ids))
        conversation_id = self.conversation_ids[session_id]
        family_ids = {id for id, root_id in self.conversation_ids.items() if root_id == conversation_id}
        agent_id = self.random.choice(sorted(family_ids - {conversation_id}, key=list(self.conversation_ids).index))
        absent_ids = self.conversation_ids.keys() - present_ids
        prune = ["prune", "--session", conversation_id, "--older-than", "0"]
        remove = make_remove_arguments(agent_id, session=conversation_id)
        # Each has the sessions that it may trash, those that it may destroy, and those that its success destroys.
        command, trashed_ids, agreed_ids, destroyed_ids = self.random.choice(
            [
                (["delete", conversation_id], family_ids, (), ()),
                (["delete", conversation_id, "--purge"], (), family_ids, family_ids),
                (remove, {agent_id}, (), ()),
                ([*remove, "--purge"], (), {agent_id}, {agent_id}),
                (prune, family_ids - {conversation_id}, (), ()),
                ([*prune, "--purge"], (), (family_ids - {conversation_id}) & present_ids, ()),
                (["trash", "--empty", "--backups"], (), absent_ids | self.maybe_trashed_ids, ()),
                (["clean", "--trash", "--old-logs"], (), absent_ids | self.maybe_trashed_ids, ()),
                (["clean"], (), (), ()),
            ]
        )
        self.agreed_markers |= self.select_markers(agreed_ids)
        if self.random.random() < 0.5:
            fault, options = self.random.choice(FAULTS)
            step = self.random.randrange(1, 40)
            completed, _ = get_shared_runner().inject_fault(self.home, [*command, "--yes"], step, fault, **options)
            assert b"Traceback" not in completed.stderr, completed
            status = completed.returncode
        else:
            status = self.home.run(*command, "--yes").status
        if status == 0:
            self.maybe_trashed_ids.clear()
            self.destroyed_markers |= self.select_markers(destroyed_ids)
            if command[0] == "trash" and not self.home.run_json("trash")["entries"]:
                self.destroyed_markers |= self.select_markers(absent_ids - set(self.home.list_session_ids()))
        else:
            self.maybe_trashed_ids.update(trashed_ids)

    def select_markers(self, session_ids):
        return {marker for marker, owner_id in self.owner_ids.items() if owner_id in session_ids}

    def restore_newest_entry(self):
        for entry in self.home.run_json("trash")["entries"][:1]:
            self.home.run("restore", entry["name"])

    def restore_everything(self):
        if not self.other_root.exists():
            self.toggle_other_root()
        self.home.run_json("clean", "--yes")
        for entry in self.home.run_json("trash")["entries"]:
            self.home.run_json("restore", entry["name"])

    def find_markers(self, *directories):
        text = b"".join(read_texts(*directories).values())
        return {marker for marker in self.owner_ids if marker.encode() in text}


@pytest.mark.parametrize("seed", range(4))
def test_every_marker_is_restorable_or_was_agreed_and_destroyed_ones_are_nowhere(home, seed):
    simulation = Simulation(home, seed)
    actions = [simulation.run_command] * 6 + [simulation.continue_conversations] * 2
    actions += [simulation.add_conversation, simulation.toggle_other_root, simulation.restore_newest_entry]

    for _ in range(STEP_COUNT):
        simulation.random.choice(actions)()
    simulation.restore_everything()

    expected_markers = simulation.owner_ids.keys() - simulation.agreed_markers
    assert expected_markers - simulation.find_markers(home.root / "sessions", simulation.other_root) == set()
    assert [marker for marker in expected_markers if not simulation.images[marker].exists()] == []
    assert simulation.destroyed_markers & simulation.find_markers(home.root, tempfile.gettempdir()) == set()
    assert [marker for marker in simulation.destroyed_markers if simulation.images[marker].exists()] == []
    assert len(expected_markers) > 1 and simulation.destroyed_markers
