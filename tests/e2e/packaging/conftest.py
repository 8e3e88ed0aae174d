import os
import subprocess
import sys
from pathlib import Path

import pytest

from dsh_custodian import __version__

CHECKOUT = Path(__file__).parents[3]

collect_ignore_glob = [] if sys.platform == "win32" else ["test_windows*"]


@pytest.fixture(scope="session")
def build_bundle():
    def build(directory):
        subprocess.run([sys.executable, CHECKOUT / "packaging" / "build_bundle.py", directory], check=True)
        return directory / f"dsh-custodian-{__version__}.tgz"

    return build


@pytest.fixture(scope="session")
def tarball(build_bundle, tmp_path_factory):
    """The bundle for every system. Wine fetches nothing, so there `python dev.py bundle` must have run outside."""
    if "WINEPREFIX" in os.environ and sys.platform == "win32":
        return CHECKOUT / "dist" / f"dsh-custodian-{__version__}.tgz"
    return build_bundle(tmp_path_factory.mktemp("dist"))
