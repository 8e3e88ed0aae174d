"""System-specific queries of the command line: the display language, and the detection of a closed pipe."""

import errno
import sys

if sys.platform == "win32":
    from dsh_custodian.platform.windows import api

_PRIMARY_LANGUAGE_MASK = 0x3FF  # the other bits of a Windows language id are the region
_LANG_CHINESE = 0x04


def get_display_language() -> str:
    """Return "zh" if Windows' display language is Chinese, otherwise "".

    Other systems always get "", because they declare their language in the environment.
    """
    if sys.platform == "win32" and api.get_ui_language() & _PRIMARY_LANGUAGE_MASK == _LANG_CHINESE:
        return "zh"
    return ""


def is_closed_pipe(error: OSError) -> bool:
    """Return whether `error`, raised by a write, means that the reader has closed the pipe."""
    return isinstance(error, BrokenPipeError) or (sys.platform == "win32" and error.errno == errno.EINVAL)
