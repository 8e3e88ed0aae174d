import json
import shutil
from pathlib import Path

import pytest

from support.homes import Sandbox, encode_frame

HOMES = Path(__file__).with_name("homes")


def copy_recorded_home(line, root):
    """Return a copy of the home that host `line` wrote, with compressed logs as the host writes them.

    Its `ids` has each conversation by its title, and the side conversation as `side`.
    """
    shutil.copytree(HOMES / line, root)
    for log in list(root.glob("sessions/*/*/*.jsonl")):
        log.with_suffix(".jsonl.zstd").write_bytes(
            b"".join(map(encode_frame, log.read_bytes().splitlines(keepends=True)))
        )
        log.unlink()
    home = Sandbox(root)
    for session_id in home.list_session_ids():
        header = json.loads(home.read_lines(session_id)[0])
        if header.get("origin") != "subagent":
            title = json.loads(home.get_cache_path(session_id).read_bytes())["record"]["rows"]["title"]["val"]
            home.ids[header.get("origin") or title] = session_id
    return home


@pytest.fixture(params=sorted(path.name for path in HOMES.iterdir()))
def recorded_home(request, tmp_path):
    """A home of each line after 0.2.1. `record_home.py` says what it holds."""
    return copy_recorded_home(request.param, tmp_path / "home")


@pytest.fixture
def latest_home(tmp_path):
    """The home of host 0.4.0, which also has a side conversation."""
    return copy_recorded_home("0.4.0", tmp_path / "home")
