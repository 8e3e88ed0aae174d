"""A fake PowerShell that lets the Windows host run commands under Wine, where the real one starts but runs nothing."""

import io
import json
import sys
import zipfile
from importlib.resources import files

PYTHON_PREFIX = "#python "

_SHELL_SCRIPT = f"import sys; exec(sys.argv[-1].partition({PYTHON_PREFIX!r})[2])"


def create_fake_shell(directory):
    """Write a pwsh.exe that runs the text after PYTHON_PREFIX as Python. Return the profile patch that selects it."""
    script = io.BytesIO()
    with zipfile.ZipFile(script, "w") as archive:
        archive.writestr("__main__.py", _SHELL_SCRIPT)
    shell = directory / "pwsh.exe"
    launcher = files("pip._vendor.distlib").joinpath("t64.exe").read_bytes()
    shell.write_bytes(launcher + f'#!"{sys._base_executable}"\n'.encode() + script.getvalue())
    return f"- id: pwsh-sandbox\n  config: {json.dumps({'pwshPath': str(shell)})}\n"
