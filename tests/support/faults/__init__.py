"""Fault injection in real processes: `FaultInjector` fails one step, and `AtomicityCheck` fails each step in turn."""

import pytest

pytest.register_assert_rewrite("support.faults.atomicity")

from support.faults.atomicity import (  # noqa: E402
    FAULT_NAMES,
    FAULTS,
    IDLE_COMMAND,
    AtomicityCheck,
    assert_loadable,
    capture_state,
    recover_home,
)
from support.faults.injector import FaultInjector, build_cli_command, get_shared_runner, run_cli  # noqa: E402

__all__ = [
    "FAULTS",
    "FAULT_NAMES",
    "IDLE_COMMAND",
    "AtomicityCheck",
    "FaultInjector",
    "assert_loadable",
    "build_cli_command",
    "capture_state",
    "get_shared_runner",
    "recover_home",
    "run_cli",
]
