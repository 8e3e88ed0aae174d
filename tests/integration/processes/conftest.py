import sys

from support.process_fixtures import home, run_cli  # noqa: F401

collect_ignore_glob = ["test_posix*" if sys.platform == "win32" else "test_windows*"]
