"""The check that the Conversations view starts must not slow down what the user is waiting for."""

import json
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import psutil

from dsh_custodian.doctor.log_checker import LogChecker
from dsh_custodian.home.roots import locate_home
from dsh_custodian.retention.cycle import Scheduler
from dsh_custodian.transaction.host import OfflineHost
from dsh_custodian.worker.main import Worker
from support.any_format import make_conversation
from support.live import wait_until


def is_cache_open(home):
    return home.summary_cache.resolve() in {Path(file.path).resolve() for file in psutil.Process().open_files()}


def test_background_check_pauses_during_a_request_and_then_completes(empty_home, work_directory, monkeypatch):
    def check_log_and_start_request(checker, index, session_id, **options):
        if not checked_ids:
            request.__enter__()
        checked_ids.append(session_id)
        return check_log(checker, index, session_id, **options)

    for name in ("first", "second", "third"):
        make_conversation(empty_home.root, name, 4, work_directory).save()
    empty_home.run_json("sessions")  # which creates the cache
    worker = Worker(channel=None)
    worker._home = locate_home(str(empty_home.root))
    worker._host, worker._scheduler = OfflineHost(worker._home), Scheduler(None)
    request, check_log, checked_ids = worker._scheduler.pause_for_request(), LogChecker.check_log, []
    monkeypatch.setattr(LogChecker, "check_log", check_log_and_start_request)
    run_route = worker.get_rpc_methods()["route"]

    with ThreadPoolExecutor() as executor:
        reply = executor.submit(run_route, "background-check", {}, "en")
        try:
            wait_until(lambda: checked_ids or reply.done())
            assert not wait([reply], timeout=0.3).done
            wait_until(lambda: not is_cache_open(worker._home))
            assert len(json.loads(run_route("sessions", {}, "en"))["sessions"]) == 3
            paused_ids = set(checked_ids)
        finally:
            request.__exit__(None, None, None)

    assert (len(paused_ids), len(set(checked_ids))) == (1, 6)
    assert json.loads(reply.result())["checked"] == 6
