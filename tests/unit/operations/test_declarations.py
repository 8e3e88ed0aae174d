"""What holds for every declared operation, and the edge through which the GUI reaches them."""

import threading

import pytest

from dsh_custodian.errors import CustodianError
from dsh_custodian.worker.registry import load_operations
from dsh_custodian.worker.routes import Routes
from support.live import wait_until


def get_error(routes, name, given):
    with pytest.raises(CustodianError) as refused:
        routes.handle_request(name, given)
    return refused.value


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("remove", {"session": "s", "targets": ["a"], "mode": "purge"}),
        ("empty-trash", {}),
        ("prune", {"purge": True}),
        ("start-job", {"name": "empty-trash", "arguments": {}}),
    ],
)
def test_route_refuses_permanent_deletion_without_agreed_keys(name, given):
    assert get_error(Routes(pytest.fail), name, given).code == "needs-confirmation"


@pytest.mark.parametrize(
    ("name", "given", "expected_error"),
    [
        ("nothing", {}, "no operation"),
        ("__init__", {}, "no operation"),
        ("list", None, "JSON object"),
        ("list", {"session": 7}, "$.session"),
        ("remove", {"session": "s", "targets": ["a"], "mode": "shred"}, "$.mode"),
        ("prune", {"keep": True}, "$.keep"),
    ],
)
def test_invalid_request_error_names_the_cause(name, given, expected_error):
    assert expected_error in get_error(Routes(pytest.fail), name, given).text.render()


def test_each_module_declares_its_operation():
    declared = load_operations().values()

    assert {"list", "remove", "empty-trash"} <= {operation.name for operation in declared}
    assert all(operation.request_type and operation.result_type for operation in declared)


def test_job_reports_progress_can_be_cancelled_and_holds_up_no_other_request():
    resume_event = threading.Event()

    def run(operation, request, progress):
        for done in range(2 * (operation.name == "prune")):
            progress(done + 1, 2)
            resume_event.wait(60)
        return operation.name

    def get_state(job):
        return routes.handle_request("jobs", {"id": job["id"]})["jobs"][0]

    routes = Routes(run)
    first, second = (routes.handle_request("start-job", {"name": "prune", "arguments": {}}) for _ in range(2))
    wait_until(lambda: get_state(first)["done"] == get_state(second)["done"] == 1)
    assert routes.handle_request("trash", {}) == "trash"
    routes.handle_request("cancel-job", {"id": first["id"]})
    resume_event.set()

    wait_until(lambda: [job["state"] for job in routes.handle_request("jobs", {})["jobs"]] == ["cancelled", "done"])
    assert (get_state(first)["error"]["code"], get_state(second)["result"]) == ("interrupted", "prune")
