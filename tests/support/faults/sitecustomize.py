"""Makes a Python process exit or fail at its Nth change to the disk. `FaultInjector` copies it onto PYTHONPATH.

The plan is `plan.json` beside this file. Injecting the fault deletes it, so a restarted worker runs normally.
"""

import errno
import json
import os
import sys

_PLAN_PATH = os.path.join(os.path.dirname(__file__), "plan.json")
_WRITE_EVENTS = {"os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.chmod", "os.utime", "os.fsync"}
_real_fsync = os.fsync
_step_counts = {}  # by plan id
_is_in_hook = False  # the hook's own file operations are not steps


def _audit_and_fsync(descriptor):
    sys.audit("os.fsync", descriptor)
    _real_fsync(descriptor)


def _handle_audit_event(event, arguments):
    global _is_in_hook
    if _is_in_hook or not (event in _WRITE_EVENTS or (event == "open" and arguments[2] & os.O_CREAT)):
        return
    if "__pycache__" in str(arguments[0]):
        return
    _is_in_hook = True
    try:
        if os.path.exists(_PLAN_PATH):
            with open(_PLAN_PATH) as file:
                plan = json.load(file)
            _apply_plan(plan, event, arguments)
    finally:
        _is_in_hook = False


def _apply_plan(plan, event, arguments):
    """Count this step, and inject the fault of `plan` if it is due."""
    if plan.get("two_volumes") and event in ("os.rename", "os.link"):
        is_source_in_state, is_target_in_state = ("agent-manager" in str(path) for path in arguments[:2])
        if is_source_in_state != is_target_in_state:
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
    step = _step_counts[plan["id"]] = _step_counts.get(plan["id"], 0) + 1
    if step < plan["step"] or (step > plan["step"] and not plan.get("persistent")):
        return
    with open(f"{_PLAN_PATH}.injected", "w"):
        pass
    if not (plan.get("persistent") or plan.get("two_volumes")):
        os.unlink(_PLAN_PATH)
    if plan["fault"] == "interrupt":
        raise KeyboardInterrupt
    if isinstance(plan["fault"], int):
        raise OSError(plan["fault"], os.strerror(plan["fault"]))
    if plan["fault"] == "kill host":
        import psutil

        psutil.Process(plan["host"]).kill()
        return
    os._exit(9)


os.fsync = _audit_and_fsync
sys.addaudithook(_handle_audit_event)
