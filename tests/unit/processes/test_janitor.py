import queue
import threading

from dsh_custodian.messages import Message
from dsh_custodian.processes.janitor import Janitor, append_log_line
from dsh_custodian.processes.listing import list_home_processes
from support.processes import NO_MINIMUM_AGE, get_pids


def test_loop_applies_new_settings_immediately_survives_errors_and_stops(home, daemons):
    host, cycles = daemons.start_orphan("host"), queue.Queue()

    def record_and_fail(cycle):
        cycles.put(cycle)
        raise ValueError("a fault\nover two lines")

    janitor = Janitor(home, NO_MINIMUM_AGE._replace(interval_seconds=3600, reap_on_startup=False), host.pid)
    thread = threading.Thread(target=janitor.run_until_stopped, args=(record_and_fail,), daemon=True)
    thread.start()
    janitor.configure(NO_MINIMUM_AGE._replace(interval_seconds=0.01, reap_on_startup=False))
    assert [cycles.get(timeout=60)["freed"] for _ in range(3)] == [0, 0, 0]
    janitor.stop()
    thread.join(60)
    assert not thread.is_alive()
    [line] = (home.root / "shell-janitor.log").read_text().splitlines()
    assert "a fault\\nover two lines" in line
    assert get_pids(list_home_processes(home)["hosts"]) == {host.pid}


def test_log_is_rotated_at_the_size_limit(home):
    for index in range(600):
        append_log_line(home, Message("processes.log-fault", cause=f"{index:01000}"))
    current, older = sorted(home.root.iterdir())
    assert (current.name, older.name) == ("shell-janitor.log", "shell-janitor.log.1")
    assert current.stat().st_size <= older.stat().st_size <= 256 * 1024
    assert current.read_text().endswith("0599\n")
