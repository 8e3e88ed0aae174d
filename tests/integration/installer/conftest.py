import json
import sys

import pytest

from dsh_custodian.cli import main

collect_ignore_glob = ["test_posix*"] if sys.platform == "win32" else []


@pytest.fixture
def root(tmp_path):
    """An empty home, with a path as awkward as users have."""
    directory = tmp_path / "我的 home"
    directory.mkdir()
    return directory


@pytest.fixture
def command(root, capsys):
    """Run the command line on `root`, expecting `status`. Returns all that it printed, or with --json the result."""

    def run(*arguments, status=0):
        assert main([*map(str, arguments), "--home", str(root)]) == status, capsys.readouterr()
        out, err = capsys.readouterr()
        return json.loads(out or err) if "--json" in arguments else out + err

    return run
