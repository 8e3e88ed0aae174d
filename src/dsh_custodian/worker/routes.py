"""The web GUI's routes: every operation that allows the GUI, run directly or as a job.

A job runs in the worker, so it continues while the page is reloaded or closed. The host has checked the login and the
origin before a request arrives here.
"""

import os
import threading
from collections.abc import Callable
from typing import Any, Literal, TypedDict

from dsh_custodian.errors import CancelledError, CustodianError, ErrorInfo, convert_error
from dsh_custodian.logs.events import Json
from dsh_custodian.operations import GUI, Operation
from dsh_custodian.transaction.consent import Request
from dsh_custodian.transaction.context import Progress, ignore_progress
from dsh_custodian.worker.registry import find_operation, parse_request

type RunOperation = Callable[[Operation[Any, Any], Any, Progress], object]

_MAX_ENDED_JOBS = 10


class Job(TypedDict):
    id: str
    name: str  # of the operation
    arguments: Json
    state: Literal["running", "done", "failed", "cancelled"]
    done: int
    total: int
    result: Any
    error: ErrorInfo | None


class JobList(TypedDict):
    jobs: list[Job]  # oldest first


class StartJobRequest(Request, frozen=True, kw_only=True):
    name: str
    arguments: Json


class JobsRequest(Request, frozen=True, kw_only=True):
    id: str | None = None  # only this job, and with its result, which a list omits


class CancelJobRequest(Request, frozen=True, kw_only=True):
    id: str


# The request type and the result type of each route, and whether it writes.
JOB_ROUTES: dict[str, tuple[type, type, bool]] = {
    "start-job": (StartJobRequest, Job, True),
    "jobs": (JobsRequest, JobList, False),
    "cancel-job": (CancelJobRequest, Job, True),
}


class Routes:
    def __init__(self, run_operation: RunOperation) -> None:
        self._run_operation = run_operation
        self._jobs: dict[str, Job] = {}
        self._cancelled_ids: set[str] = set()
        self._lock = threading.Lock()

    def handle_request(self, name: str, arguments: object) -> object:
        if name == "start-job":
            return self._start_job(parse_request(StartJobRequest, arguments))
        if name == "jobs":
            return self._list_jobs(parse_request(JobsRequest, arguments))
        if name == "cancel-job":
            return self._cancel_job(parse_request(CancelJobRequest, arguments))
        return self._prepare_operation(name, arguments)(ignore_progress)

    def discard_ended_jobs(self) -> None:
        """Discard the jobs that have ended, whose results can quote what has since been redacted."""
        with self._lock:
            self._jobs = {id: job for id, job in self._jobs.items() if job["state"] == "running"}

    def _prepare_operation(self, name: str, arguments: object) -> Callable[[Progress], object]:
        """Validate a request now, and return the function that runs it."""
        operation = find_operation(name)
        request = parse_request(operation.request_type, arguments)
        operation.require_permitted(request, GUI)
        return lambda progress: self._run_operation(operation, request, progress)

    def _start_job(self, request: StartJobRequest) -> Job:
        run = self._prepare_operation(request.name, request.arguments)
        secret_fields = find_operation(request.name).secret_fields
        arguments = {name: value for name, value in request.arguments.items() if name not in secret_fields}
        job: Job = {
            "id": os.urandom(8).hex(),
            "name": request.name,
            # The list of agreed keys can be very long, and the page only needs to know that there was one.
            "arguments": arguments | ({"agreed": []} if arguments.get("agreed") else {}),
            "state": "running",
            "done": 0,
            "total": 0,
            "result": None,
            "error": None,
        }
        with self._lock:
            ended_ids = [other["id"] for other in self._jobs.values() if other["state"] != "running"]
            for ended_id in ended_ids[:-_MAX_ENDED_JOBS]:
                del self._jobs[ended_id]
            self._jobs[job["id"]] = job
        threading.Thread(target=self._run_job, args=(job, run), daemon=True).start()
        return job.copy()

    def _list_jobs(self, request: JobsRequest) -> JobList:
        with self._lock:
            jobs = list(self._jobs.values())
        if request.id is None:
            return {"jobs": [job | {"result": None} for job in jobs]}
        return {"jobs": [job.copy() for job in jobs if job["id"] == request.id]}

    def _cancel_job(self, request: CancelJobRequest) -> Job:
        job = self._jobs.get(request.id)
        if not job:
            raise CustodianError("unknown-job", "worker.unknown-job")
        self._cancelled_ids.add(job["id"])
        return job.copy()

    def _run_job(self, job: Job, run: Callable[[Progress], object]) -> None:
        def update_progress(done_count: int, total_count: int) -> None:
            job["done"], job["total"] = done_count, total_count
            if job["id"] in self._cancelled_ids:
                raise CancelledError

        try:
            job["result"] = run(update_progress)
            job["state"] = "done"
        except Exception as error:
            job["error"] = convert_error(error).to_info()
            job["state"] = "cancelled" if isinstance(error, CancelledError) else "failed"
