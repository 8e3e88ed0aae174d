"""Whole-home work grows no faster than the home. It is counted, since time would depend on the machine."""

import cProfile
import os
import pstats
from contextlib import contextmanager
from unittest.mock import patch

import pytest

from support import synthetic
from support.homes import Sandbox

pytestmark = pytest.mark.slow

FEW, MANY = 10, 50


@contextmanager
def count_file_operations():
    """Yields a list that gets one item for each file that is looked at, and for each name in a directory's listing."""
    work_directory = []
    listdir = os.listdir

    def count_calls(function, is_listing):
        def call(path, *rest, **options):
            work_directory.append(path)
            result = function(path, *rest, **options)
            if is_listing:
                work_directory.extend(listdir(path))
            return result

        return call

    functions = {name: count_calls(getattr(os, name), is_listing=True) for name in ("listdir", "scandir")}
    functions |= {name: count_calls(getattr(os, name), is_listing=False) for name in ("stat", "lstat", "fstat")}
    with patch.multiple(os, **functions):
        yield work_directory


def prune(home, conversations):
    return ["prune", "--older-than", "0", "--yes"]


def delete(home, conversations):
    return ["delete", "--older-than", "0", "--yes"]


def repair(home, conversations):
    for conversation in conversations:
        with home.get_log_path(conversation).open("ab") as log:
            log.write(synthetic.BLANK_LINE)
    return ["doctor", "--fix", "--yes"]


def move(home, conversations):
    return ["move", "--from", home.root.parent, "--to", home.root, "--yes"]


def measure_work(prepare, root, size):
    """Return the file operation counts of the command and of its undo."""
    home = Sandbox(root)
    command = prepare(home, synthetic.generate_wide_home(size, root, cwd=str(root.parent)))
    before = home.read_files("sessions")
    with count_file_operations() as doing:
        batch = home.run_json(*command)["batch"]
    assert len(home.run_json("trash")["entries"]) == size
    with count_file_operations() as undoing:
        home.run_json("restore", batch)
    assert home.read_files("sessions") == before
    return len(doing), len(undoing)


@pytest.mark.parametrize("prepare", [prune, delete, repair, move])
def test_cost_per_conversation_is_independent_of_home_size(tmp_path, prepare):
    few = measure_work(prepare, tmp_path / "few", FEW)
    many = measure_work(prepare, tmp_path / "many", MANY)

    for small, large in zip(few, many, strict=True):
        assert large / MANY <= 1.05 * small / FEW


def test_cost_of_restoring_a_conversation_is_independent_of_the_project_count(tmp_path):
    def measure_restore(project_count):
        home = Sandbox(tmp_path / str(project_count))
        writer = synthetic.Home(home.root, "", seed=0, result_lines=1)
        for number in range(project_count):
            writer.set_project(f"/p{number}")
            synthetic.Log(writer).grow(3).save()
        home.run_json("delete", "--older-than", "0", "--yes")
        with count_file_operations() as operations:
            assert len(home.run_json("restore", "--last")["conversations"]) == project_count
        return len(operations) / project_count

    assert measure_restore(MANY) <= 1.05 * measure_restore(FEW)


def purge_trashed_conversations(home, size):
    conversation_ids = synthetic.generate_wide_home(size, home.root)
    home.run_json("delete", "--older-than", "0", "--yes")
    return ["delete", *conversation_ids, "--purge", "--yes"]


def prune_chain(home, size):
    synthetic.generate_deep_home(4 * size, home.root)
    return ["prune", "--older-than", "0", "--yes"]


@pytest.mark.parametrize("prepare", [purge_trashed_conversations, prune_chain])
def test_function_calls_grow_linearly(tmp_path, prepare):
    def count_calls(size):
        home, profile = Sandbox(tmp_path / str(size)), cProfile.Profile()
        profile.runcall(home.run_json, *prepare(home, size))
        return pstats.Stats(profile).total_calls

    few_calls = count_calls(FEW)
    assert count_calls(MANY) / MANY <= 1.1 * few_calls / FEW
