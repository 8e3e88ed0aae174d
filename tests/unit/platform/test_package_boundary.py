"""System-specific code stays inside the `platform` package."""

import re
from pathlib import Path

import dsh_custodian

SYSTEM_CHECK = re.compile(r"sys\.platform|os\.name\b|import (ctypes|msvcrt|fcntl|resource|winreg)\b")
PRIVATE_MKDIR = re.compile(r"mkdir\(.*0o700|makedirs\(.*0o700")


def iter_sources_outside_platform():
    package = Path(dsh_custodian.__file__).parent
    for path in sorted(package.rglob("*.py")):
        # The archive's entry point is exempt, because it runs before the package is importable.
        if path.relative_to(package).parts[0] != "platform" and path.name != "archive_main.py":
            yield path.relative_to(package).as_posix(), path.read_text(encoding="utf-8")


def test_only_the_platform_package_checks_the_operating_system():
    assert [name for name, source in iter_sources_outside_platform() if SYSTEM_CHECK.search(source)] == []


def test_only_the_platform_package_sets_directory_permissions():
    assert [name for name, source in iter_sources_outside_platform() if PRIVATE_MKDIR.search(source)] == []
