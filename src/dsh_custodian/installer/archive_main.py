"""The `__main__.py` of dsh-custodian.pyz, the archive that contains this product and its libraries.

    python dsh-custodian.pyz worker    run the worker, as the plugin does
    python dsh-custodian.pyz probe     report by the exit status whether this Python is usable
    python dsh-custodian.pyz ...       run the command line

Native modules cannot be loaded from an archive, so it is unpacked into a directory named after its content hash.
A running worker therefore holds no file of the plugin, which can be replaced or deleted at any time, even on Windows.

This file runs before the product is importable, and on any Python. It uses only the standard library, and no syntax
that an old Python 3 would reject before reaching the version check.
"""

from __future__ import annotations

import os
import shutil
import sys
import sysconfig
import time
import zipfile
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import BinaryIO, NoReturn

COMMON_DIRECTORY = "common"  # the archive's directory for platform-independent files
LOCK_FILE = "common/in-use"  # an empty file that each running process keeps open
NATIVE_PACKAGES = ("msgspec", "psutil", "zstandard")

# plugin/host/errors.ts has a message for each of these.
EXIT_PYTHON_TOO_OLD = 90
EXIT_MISSING_LIBRARIES = 91
EXIT_CANNOT_UNPACK = 92

_MIN_UNUSED_AGE_SECONDS = 24 * 3600  # another process may still be unpacking into a newer directory


def get_platform_name() -> str:
    """Return the name of the archive's directory that has the native libraries for this Python."""
    if sys.platform == "win32":
        return sysconfig.get_platform()  # on ARM, Python's architecture may differ from that of Windows
    return f"{sys.platform}-{os.uname().machine}"


def main() -> None:
    if sys.version_info < (3, 12):  # noqa: UP036
        _exit_with_error(EXIT_PYTHON_TOO_OLD, f"Python {sys.version.split()[0]} < 3.12")
    if sys.pycache_prefix:
        os.environ["PYTHONPYCACHEPREFIX"] = sys.pycache_prefix  # child processes do not inherit `-X pycache_prefix`
    archive = Path(os.path.abspath(sys.argv[0]))
    unpacked_directory = _unpack_into_cache(archive)
    with _mark_in_use(unpacked_directory):
        sys.path[0] = str(unpacked_directory / COMMON_DIRECTORY)
        _import_native_packages(unpacked_directory / get_platform_name())
        if sys.argv[1:] == ["worker"]:
            import_module("dsh_custodian.installer.bundle").record_python(home_root=Path.cwd())
            import_module("dsh_custodian.worker.main").serve()
        elif sys.argv[1:] != ["probe"]:
            _set_default_home(archive)
            sys.exit(import_module("dsh_custodian.__main__").main())


def _exit_with_error(exit_status: int, cause: object) -> NoReturn:
    print(f"dsh-custodian: {cause}", file=sys.stderr)
    sys.exit(exit_status)


def _unpack_into_cache(archive: Path) -> Path:
    """Unpack into the user's cache directory or, if that fails, into `node_modules/.cache`. Return the directory."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    first_error = None
    for cache_directory in (Path(user_cache), archive.parent.parent / ".cache"):
        if not cache_directory.is_absolute():
            continue
        try:
            return _unpack_archive(archive, cache_directory / "dsh-custodian" / "unpacked")
        except (OSError, zipfile.BadZipFile) as error:
            first_error = first_error or error
    _exit_with_error(EXIT_CANNOT_UNPACK, first_error)


def _unpack_archive(archive: Path, parent_directory: Path) -> Path:
    """Write the files that are missing or truncated, which also repairs an interrupted or partly deleted copy."""
    needed_prefixes = (f"{COMMON_DIRECTORY}/", f"{get_platform_name()}/")
    with zipfile.ZipFile(archive) as zip_file:
        directory = parent_directory / zip_file.comment.decode()
        is_new = not directory.exists()
        for member in zip_file.infolist():
            target = directory / member.filename
            if member.filename.startswith(needed_prefixes) and not _has_size(target, member.file_size):
                _write_atomically(target, zip_file.read(member))
    if is_new:
        _delete_unused_builds(parent_directory)
    return directory


def _has_size(path: Path, size: int) -> bool:
    try:
        return path.stat().st_size == size
    except FileNotFoundError:
        return False


def _write_atomically(target: Path, content: bytes) -> None:
    """Write `target`, which another process may be writing too, or may already have loaded."""
    target.parent.mkdir(parents=True, exist_ok=True)
    staged_path = target.with_name(f"{target.name}.{os.getpid()}.draft")
    try:
        staged_path.write_bytes(content)
        os.replace(staged_path, target)
    except OSError:
        staged_path.unlink(missing_ok=True)
        if not _has_size(target, len(content)):
            raise


def _mark_in_use(directory: Path) -> BinaryIO:
    """Protect `directory` from `_delete_unused_builds` for as long as the returned file is open."""
    file = open(directory / LOCK_FILE, "rb")  # noqa: SIM115
    with suppress(OSError):  # a file system without locks, on which nothing is deleted either
        _lock_file(file, exclusive=False)
    return file


def _lock_file(file: BinaryIO, *, exclusive: bool) -> None:
    """Take a non-blocking `flock`. Windows needs none, because it refuses to delete an open file."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)


def _delete_unused_builds(parent_directory: Path) -> None:
    """Delete each unpacked build that no process is running, and its bytecode."""
    for directory in list(parent_directory.iterdir()):
        with suppress(OSError):
            if time.time() - directory.stat().st_mtime < _MIN_UNUSED_AGE_SECONDS:
                continue
            with suppress(FileNotFoundError), open(directory / LOCK_FILE, "rb") as file:
                _lock_file(file, exclusive=True)
            (directory / LOCK_FILE).unlink(missing_ok=True)
            shutil.rmtree(directory)
            if sys.pycache_prefix:  # which mirrors the source's absolute path
                shutil.rmtree(Path(sys.pycache_prefix, *directory.parts[1:]))


def _import_native_packages(bundled_directory: Path) -> None:
    """Import the bundled native packages, or else those installed in this Python, as on an unlisted platform."""
    sys.path.insert(1, str(bundled_directory))
    error = _try_native_imports()
    if error is None:
        return
    sys.path.remove(str(bundled_directory))
    for name in list(sys.modules):
        if name.partition(".")[0] in NATIVE_PACKAGES:
            del sys.modules[name]
    if _try_native_imports() is not None:
        _exit_with_error(EXIT_MISSING_LIBRARIES, " ".join(str(error).split()))


def _try_native_imports() -> Exception | None:
    try:
        for name in NATIVE_PACKAGES:
            import_module(name)
    except (ImportError, OSError) as error:
        return error
    return None


def _set_default_home(archive: Path) -> None:
    """Default `DSH_HOME` to HOME if `archive` is in HOME/profiles/NAME/node_modules/dsh-custodian."""
    parents = archive.parents
    if len(parents) > 4 and parents[3].name == "profiles" and not os.environ.get("DSH_HOME", "").strip():
        os.environ["DSH_HOME"] = str(parents[4])


if __name__ == "__main__":
    main()
