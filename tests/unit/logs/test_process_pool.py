"""The pool works ahead of its caller by a bounded number of jobs."""

import os
import time

import pytest

from dsh_custodian.logs import process_pool
from dsh_custodian.logs.process_pool import LogJob, ProcessPool
from support.live import wait_until

MAX_UNTAKEN_COUNT = 4


@pytest.fixture
def paths(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    monkeypatch.setattr(process_pool, "_MIN_TOTAL_BYTES", 0)
    monkeypatch.setattr(process_pool, "_MAX_UNTAKEN_COUNT", MAX_UNTAKEN_COUNT)
    return [str(tmp_path / f"job-{index}") for index in range(100)]


def test_pool_pauses_while_its_caller_takes_no_result(paths, tmp_path):
    with ProcessPool(os.mkdir, [LogJob(path, 1) for path in paths]) as pool:
        wait_until(lambda: len(os.listdir(tmp_path)) >= MAX_UNTAKEN_COUNT)
        time.sleep(0.2)
        assert len(os.listdir(tmp_path)) == MAX_UNTAKEN_COUNT

        for path in paths:
            pool.take_result(path)

        assert len(os.listdir(tmp_path)) == len(paths)


def test_pool_serves_a_caller_that_skips_results_or_takes_them_out_of_order(paths):
    taken_paths = [paths[50], paths[99], paths[0]]

    with ProcessPool(os.path.basename, [LogJob(path, 1) for path in paths]) as pool:
        assert list(map(pool.take_result, taken_paths)) == ["job-50", "job-99", "job-0"]
