import time

import pytest


@pytest.fixture
def advance_clock(monkeypatch):
    """Provide a function that advances this process's clock by `seconds`."""
    real_time_ns = time.time_ns
    shift = 0

    def move(seconds):
        nonlocal shift
        shift += int(seconds * 1e9)

    monkeypatch.setattr(time, "time_ns", lambda: real_time_ns() + shift)
    monkeypatch.setattr(time, "time", lambda: time.time_ns() / 1e9)
    return move
