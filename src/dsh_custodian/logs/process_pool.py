"""Reading many logs on several cores, in child processes.

`multiprocessing` is not used: it would import the caller's main module again, and would not pass on the interpreter
options that keep bytecode out of the Desktop app's directory.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple, Self

_MAX_PROCESSES = 3  # with the caller, they stay within 128 MB
_MIN_TOTAL_BYTES = 4 << 20  # less is read in the time that a process needs to start
_LARGE_LOG_DIVISOR = 20
_MAX_UNTAKEN_COUNT = 64  # of results, so that the processes pause soon after their caller does
_BOOTSTRAP = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve_jobs; serve_jobs()"


class LogJob(NamedTuple):
    path: str
    size: int
    arguments: tuple[object, ...] = ()  # passed after `path`


class ProcessPool[Result]:
    """Calls `function` for each job ahead of the caller, in order. It starts no process for a small total size.

    `function`, the arguments and the results must be picklable.
    """

    def __init__(self, function: Callable[..., Result], jobs: Sequence[LogJob]) -> None:
        total_size = sum(job.size for job in jobs)
        self._function = function
        self._queue: deque[tuple[LogJob, Future[Result | None]]] = deque()
        self._processes: list[subprocess.Popen[bytes]] = []
        self._condition = threading.Condition()  # guards `_queue` and the next two
        self._untaken_count = 0  # of the jobs that have started
        self._awaited_future: Future[Result | None] | None = None
        process_count = min(os.cpu_count() or 1, _MAX_PROCESSES, len(jobs))
        if process_count > 1 and total_size >= _MIN_TOTAL_BYTES:
            with suppress(OSError):  # the caller reads what no process does
                for _ in range(process_count):
                    self._processes.append(_start_process())
        if self._processes:
            # A log that takes much of the total time starts first, or else it would end long after all the others.
            ordered_jobs = sorted(jobs, key=lambda job: job.size * _LARGE_LOG_DIVISOR < total_size)
            self._queue.extend((job, Future()) for job in ordered_jobs)
        self._futures = {job.path: future for job, future in self._queue}
        self._threads = [threading.Thread(target=self._feed_process, args=[child]) for child in self._processes]
        for thread in self._threads:
            thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        with self._condition:
            self._queue.clear()
            self._condition.notify_all()
        for process in self._processes:
            process.kill()
        for thread in self._threads:
            thread.join()

    def take_result(self, path: str) -> Result | None:
        """Wait for the job of `path`, and return its result. None means that the caller must read the log itself."""
        if not (future := self._futures.pop(path, None)):
            return None
        with self._condition:
            self._untaken_count -= 1
            self._awaited_future = future
            self._condition.notify_all()
        return future.result()

    def _start_next_job(self) -> tuple[LogJob, Future[Result | None]]:
        """Wait until the caller needs more results, and return the next job. Raise `IndexError` if none is left."""

        def may_continue() -> bool:
            is_caller_waiting = self._awaited_future is not None and not self._awaited_future.done()
            return is_caller_waiting or self._untaken_count < _MAX_UNTAKEN_COUNT or not self._queue

        with self._condition:
            self._condition.wait_for(may_continue)
            self._untaken_count += 1
            return self._queue.popleft()

    def _feed_process(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        unsent_function: Callable[..., Result] | None = self._function  # it can be large, so it is sent only once
        with suppress(IndexError, OSError), process:
            while True:
                job, future = self._start_next_job()
                result = None
                try:
                    with suppress(OSError, EOFError, pickle.UnpicklingError):
                        pickle.dump((unsent_function, job), process.stdin)
                        process.stdin.flush()
                        result, unsent_function = pickle.load(process.stdout), None
                finally:
                    future.set_result(result)


def _start_process() -> subprocess.Popen[bytes]:
    options = ["-I", "-S"]
    options += ["-B"] if sys.dont_write_bytecode else []
    options += ["-X", f"pycache_prefix={sys.pycache_prefix}"] if sys.pycache_prefix else []
    return subprocess.Popen(
        [sys.executable, *options, "-c", _BOOTSTRAP, *sys.path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


def serve_jobs() -> None:
    """Answer each job on stdin with its result, or with None after an error, which the caller then meets itself."""
    function: Any = None
    with suppress(EOFError):
        while True:
            new_function, job = pickle.load(sys.stdin.buffer)
            function = new_function or function
            try:
                reply = pickle.dumps(function(job.path, *job.arguments))
            except Exception:
                reply = pickle.dumps(None)
            sys.stdout.buffer.write(reply)
            sys.stdout.buffer.flush()
