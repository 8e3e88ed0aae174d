"""Random removals and restores."""

import itertools
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import live
from support.homes import LEAD

LABELS = ["peer", "helper", "outer", "inner", "innermost", "审查代码"]


@settings(max_examples=40)
@given(steps=st.lists(st.tuples(st.sets(st.sampled_from(LABELS), min_size=1), st.booleans()), min_size=1, max_size=4))
def test_restoring_removals_in_reverse_order_reproduces_every_line_and_file(team_template, tmp_path_factory, steps):
    home = team_template.copy(tmp_path_factory.mktemp("trip") / "home")
    before, entries = (home.read_all_lines(), home.read_files("sessions", "storages").keys()), []
    for labels, keep_files in steps:
        if targets := sorted(labels & home.list_agents().keys()):
            entries.append(home.remove(*targets, flags=["--keep-files"] * keep_files)["entry"])
            assert not home.list_agents().keys() & labels

    for entry in reversed(entries):
        home.run_json("restore", entry)

    assert (home.read_all_lines(), home.read_files("sessions", "storages").keys()) == before
    assert home.run_json("trash")["entries"] == []


class ExpectedState:
    """What the host should list: the lead's children, each with its teammate name if it has one."""

    def __init__(self, home, seed):
        self.home, self.random = home, random.Random(seed)
        self.listed, self.trash = {}, []
        self.labels = (f"job-{n}" for n in itertools.count())

    def spawn(self, host):
        free = sorted({"a", "b", "c"} - set(self.listed.values()))
        name = self.random.choice([None, *free])
        nested = live.make_subagent_call(next(self.labels)) if self.random.random() < 0.3 else "work"
        host.set_team_mode(bool(name))
        host.run_turn(
            live.make_teammate_call(name, nested) if name else live.make_subagent_call(next(self.labels), nested)
        )
        host.wait_until_idle()
        host.set_team_mode(True)
        (child,) = set(host.probe.children(LEAD)) - self.listed.keys()
        self.listed[child] = name

    def remove(self, host):
        if self.listed:
            chosen = self.random.sample(list(self.listed), self.random.randint(1, min(2, len(self.listed))))
            purge = self.random.random() < 0.2
            entry = self.home.remove(*chosen, flags=["--purge"] * purge)["entry"]
            self._take(entry, chosen)
            if purge:  # which also deletes their descendants from the trash
                left = ((entry, removed, parents - set(chosen)) for entry, removed, parents in self.trash)
                self.trash = [(entry, removed, parents) for entry, removed, parents in left if removed or parents]

    def prune(self, host):
        result = self.home.run_json("prune", "--older-than", "0", "--yes")
        parents = {agent["parent"] for part in result["removals"] for agent in part["agents"]} - {LEAD}
        self._take(result["batch"], [child for child, name in self.listed.items() if not name], parents)

    def _take(self, entry, chosen, parents=frozenset()):
        """`parents` are the teammates that lost a subagent to the entry."""
        removed = {child: self.listed.pop(child) for child in chosen}
        if entry:
            self.trash.append((entry, removed, parents))

    def restore(self, host):
        if self.trash:
            entry, removed, parents = chosen = self.random.choice(self.trash)
            clash = set(filter(None, removed.values())) & set(self.listed.values())
            result = self.home.run("restore", entry, "--json")
            error = "name-reused" if clash else "parent-gone" if parents - self.listed.keys() else None
            assert result.status == bool(error), result
            if error:
                assert json.loads(result.err)["error"]["code"] == error
            else:
                self.trash.remove(chosen)
                self.listed |= removed

    def check(self, host):
        assert set(host.probe.children(LEAD)) == self.listed.keys()
        assert sorted(host.list_teammate_names()) == sorted(filter(None, self.listed.values()))
        assert host.probe.memory(LEAD) == self.home.read_events()


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.exhaustive)])
def test_random_operations_with_restarts_match_the_real_host(empty_home, seed):
    live.prepare_profile(empty_home.root, plugin=True)
    model = ExpectedState(empty_home, seed)
    for restart in range(4):
        with empty_home.start_host() as host:
            host.wait_for_worker()
            (host.resume if restart else host.start)(LEAD).run_turn("hello")
            model.spawn(host)
            for action in model.random.choices(
                [model.spawn, model.remove, model.restore, model.prune], [3, 3, 3, 1], k=12
            ):
                action(host)
                model.check(host)
            assert sorted(host.probe.loadAll()) == empty_home.list_session_ids()
        for action in model.random.choices([model.remove, model.restore, model.prune], [2, 3, 1], k=3):
            action(None)
        assert empty_home.run_json("doctor")["findings"] == []
