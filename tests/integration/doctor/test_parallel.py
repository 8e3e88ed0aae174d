"""Checking a home on several cores."""

import os
import shutil
import sys

import psutil
import pytest

from dsh_custodian.home.roots import locate_home
from dsh_custodian.logs import process_pool, validator
from support import damage, real_shape
from support.homes import Sandbox


@pytest.fixture
def real_home(tmp_path, monkeypatch):
    monkeypatch.setattr(real_shape, "LOG_COUNT", 12)
    monkeypatch.setattr(real_shape, "REJECTED_LOG_COUNT", 4)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    home = Sandbox(tmp_path / "home")
    real_shape.generate_home(home.root, scale=0.01)
    return home


def check_without_cache(home):
    shutil.rmtree(locate_home(str(home.root)).summary_cache.parent, ignore_errors=True)
    return home.run_json("doctor", status=3) | {"checked_at": 0}


def test_child_processes_give_the_same_findings_and_end_with_the_run(real_home, monkeypatch):
    expected = check_without_cache(real_home)
    children = psutil.Process().children()
    monkeypatch.setattr(process_pool, "_MIN_TOTAL_BYTES", 0)
    monkeypatch.setattr(validator, "inspect_log", None)  # so that only a child process can inspect a log

    assert check_without_cache(real_home) == expected
    assert len(real_home.run_json("doctor", "--fix", "--yes")["mended"]) == 4
    assert psutil.Process().children() == children


@pytest.mark.parametrize("failure", ["start", "exit"])
def test_logs_are_checked_in_process_if_a_child_process_fails(real_home, monkeypatch, failure):
    damage.flip_byte(real_home.get_log_path("session-real-0"), 3, 40)
    expected = check_without_cache(real_home)
    monkeypatch.setattr(process_pool, "_MIN_TOTAL_BYTES", 0)
    if failure == "start":
        monkeypatch.setattr(sys, "executable", str(real_home.root / "no-python"))
    else:
        monkeypatch.setattr(process_pool, "_BOOTSTRAP", "raise SystemExit(1)")

    assert check_without_cache(real_home) == expected
