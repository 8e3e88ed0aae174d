import sys

collect_ignore_glob = ["test_posix*" if sys.platform == "win32" else "test_windows*"]
