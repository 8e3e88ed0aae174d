"""The `dsh-custodian` program as a process of its own, in which imports are lazy from Python 3.15."""

import os
import subprocess
import sys

from dsh_custodian import sample
from dsh_custodian.cli.commands import COMMAND_NAMES
from dsh_custodian.home.roots import locate_home
from support import live
from support.homes import Sandbox


def test_each_command_works_in_the_program(tmp_path):
    home = Sandbox(tmp_path / "home")
    sample.build_home(locate_home(str(home.root)))
    (home.root / "cordis.patch.yml").write_text("[]")
    live.prepare_profile(home.root)
    session, target = sample.CONVERSATION, ["--target", sample.TEAMMATE]
    steps = [  # the arguments, the exit status, and a part of the output
        (["demo"], 0, "Restored teammate"),
        (["completion", "bash"], 0, "auto-clean"),
        (["sessions"], 0, session),
        (["list", session], 0, sample.TEAMMATE),
        (["show", session, "--transcript"], 0, session),
        (["stop", session, *target], 1, "No host"),
        (["remove", session, *target], 0, "To undo"),
        (["restore", "--last"], 0, "Restored teammate"),
        (["move", session, "--to", tmp_path], 0, "Moved 1 conversation"),
        (["search", sample.TEAMMATE], 0, session),
        (["redact", "--stdin", "--yes"], 0, "in no file"),
        (["prune", "--older-than=0", "--yes"], 0, "To undo"),
        (["doctor", "--fix", "--yes"], 0, "Checked"),
        (["upgrade"], 0, ""),
        (["auto-clean", "--prune-after-days=1", "--yes"], 0, "took nothing"),
        (["usage"], 0, "would free"),
        (["delete", session], 0, "To undo"),
        (["clean", "--yes"], 0, ""),
        (["trash", "--empty", "--yes"], 0, "Deleted 3 trash entries"),
        (["ps"], 0, ""),
        (["close", str(os.getpid())], 1, str(os.getpid())),
        (["install"], 0, "sdk"),
        (["uninstall"], 0, "sdk"),
        (["status", "--json"], 0, '"profiles"'),
    ]
    assert {arguments[0] for arguments, _, _ in steps} == set(COMMAND_NAMES) - {"janitor"}  # which does not end

    for arguments, expected_status, expected_text in steps:
        command = [sys.executable, "-m", "dsh_custodian", *arguments, "--home", home.root]
        result = subprocess.run(command, input="no such text", capture_output=True, encoding="utf-8", check=False)
        output = result.stdout + result.stderr
        assert (result.returncode, expected_text in output) == (expected_status, True), f"{arguments}: {output}"
    assert home.list_session_ids() == []
