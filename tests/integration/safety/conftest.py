import tempfile

import pytest

from support.homes import Sandbox


@pytest.fixture
def home(tmp_path, isolated_temp_directory, monkeypatch):
    """An empty home with its own temporary directory. These tests write their logs themselves, and need no host."""
    monkeypatch.setenv("TMPDIR", tempfile.gettempdir())  # for the commands that run in another process
    return Sandbox(tmp_path / "home")
