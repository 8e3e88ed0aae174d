import pytest

from support.homes import Sandbox
from support.secrets import set_temp_directory


@pytest.fixture(autouse=True)
def _isolate_temp_directory(tmp_path, monkeypatch):
    set_temp_directory(monkeypatch, tmp_path / "temp")


@pytest.fixture
def sandbox(tmp_path):
    """An empty home, for logs that no host has written."""
    (tmp_path / "home").mkdir()
    return Sandbox(tmp_path / "home")
