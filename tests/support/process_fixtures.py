"""Fixtures of the process tests in both tiers."""

import json

import pytest

from dsh_custodian.cli import main
from dsh_custodian.home.roots import locate_home


@pytest.fixture
def home(tmp_path):
    (tmp_path / "家 home").mkdir()
    return locate_home(str(tmp_path / "家 home"))


@pytest.fixture
def run_cli(home, capsys):
    """Provide a function that runs the command line on `home`, asserts its exit status and returns its output."""

    def run(*arguments, status=0):
        assert main([*map(str, arguments), "--home", str(home.root)]) == status
        captured = capsys.readouterr()
        output = captured.err if status else captured.out
        return json.loads(output) if "--json" in arguments else output

    return run
