"""The bundle: assembling its files, and writing, reading and deleting its copies in a profile.

It is reproducible: the same inputs give the same bytes.
"""

import gzip
import hashlib
import io
import json
import os
import re
import shutil
import struct
import sys
import tarfile
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

from dsh_custodian import __version__
from dsh_custodian.errors import CustodianError
from dsh_custodian.fs import files
from dsh_custodian.installer import archive_main
from dsh_custodian.installer.archive_main import NATIVE_PACKAGES
from dsh_custodian.platform import filesystem

# Each names both a distribution and a package. Those that rich needs only for Markdown and highlighting are omitted.
LIBRARY_NAMES = (*NATIVE_PACKAGES, "rich", "ruamel.yaml", "shtab")

_UNUSED_FILE_PATTERN = re.compile(r"__pycache__/|^tests/|cffi|\.pyi$|py\.typed$")
_LICENCE_FILE_PATTERN = re.compile(r"LICEN[CS]E|COPYING|NOTICE", re.IGNORECASE)

_ELF_64_LITTLE_ENDIAN_MAGIC = b"\x7fELF\x02\x01"

type FileContents = dict[str, bytes]  # by relative POSIX path


ARCHIVE_FILE = "dsh-custodian.pyz"
LICENCES_FILE = "THIRD-PARTY-LICENSES.txt"

_PACKAGE_DIRECTORY = Path(__file__).parent.parent
_FIXED_MTIME = 499_162_500  # the time that npm gives every file, because some tools reject 0

NAME = "dsh-custodian"  # of the package, and of its row in the host's configuration
MANIFEST_FILE = "package.json"
INTERPRETER_FILE = "interpreter.json"


POSIX_LAUNCHER = "bin/dsh-custodian"
WINDOWS_LAUNCHER = "bin/dsh-custodian.cmd"

# Relative to the home. The launchers and plugin/host/inactivity.ts repeat it.
PLUGIN_STATE_DIRECTORY = Path("agent-manager", "plugin")


@dataclass(frozen=True)
class Library:
    name: str
    version: str
    licence: str
    files: FileContents  # relative to site-packages


def read_library(name: str, search_path: Sequence[str]) -> Library:
    """Read the library `name` from the first directory of `search_path` that has it."""
    distribution = next(iter(metadata.distributions(name=name, path=list(search_path))), None)
    if distribution is None:
        raise CustodianError("missing-library", "install.missing-library", name=name)
    package_path = name.replace(".", "/")
    contents = {}
    for path, content in read_package_files(Path(str(distribution.locate_file(package_path)))).items():
        has_debug_data = name == "zstandard" and content.startswith(_ELF_64_LITTLE_ENDIAN_MAGIC)
        contents[f"{package_path}/{path}"] = strip_debug_data(content) if has_debug_data else content
    return Library(name, distribution.version, _read_licence(distribution), contents)


def read_package_files(directory: Path) -> FileContents:
    """Return the files that the package in `directory` needs at run time."""
    contents = {}
    for path in directory.rglob("*"):
        name = path.relative_to(directory).as_posix()
        if not _UNUSED_FILE_PATTERN.search(name) and path.is_file():
            contents[name] = path.read_bytes()
    return contents


def strip_debug_data(shared_object: bytes) -> bytes:
    """Truncate an ELF shared object after its last segment, which removes 90% of zstandard's.

    The offsets are those of the 64-bit ELF header and its program headers, as in `man 5 elf`.
    """
    (table_offset,) = struct.unpack_from("<Q", shared_object, 0x20)
    entry_size, entry_count = struct.unpack_from("<HH", shared_object, 0x36)
    end_offset = table_offset + entry_count * entry_size
    for index in range(entry_count):
        segment_offset, segment_size = struct.unpack_from("<8xQ16xQ", shared_object, table_offset + index * entry_size)
        end_offset = max(end_offset, segment_offset + segment_size)
    stripped = bytearray(shared_object[:end_offset])
    # Clear the references to the section table, which lay in the removed part. Only debuggers and linkers read it.
    struct.pack_into("<Q", stripped, 0x28, 0)
    struct.pack_into("<HH", stripped, 0x3C, 0, 0)
    return bytes(stripped)


def _read_licence(distribution: metadata.Distribution) -> str:
    return "\n".join(
        file.read_text(encoding="utf-8")
        for file in sorted(distribution.files or [])
        if ".dist-info" in file.parts[0] and _LICENCE_FILE_PATTERN.match(file.name)
    )


@cache
def collect_from_environment() -> Mapping[str, bytes]:
    """Return the files of a bundle for this platform, made from the running code and its libraries."""
    program = Path(sys.argv[0])
    if program.name == ARCHIVE_FILE:  # already running from a bundle, so copy that one
        licences = program.with_name(LICENCES_FILE).read_bytes()
        return _read_plugin_files() | {ARCHIVE_FILE: program.read_bytes(), LICENCES_FILE: licences}
    installed_libraries = [read_library(name, sys.path) for name in LIBRARY_NAMES]
    return collect_from_libraries({archive_main.get_platform_name(): installed_libraries})


def collect_from_libraries(libraries_by_platform: Mapping[str, Sequence[Library]]) -> FileContents:
    """Return the files of a bundle. A platform may list a library several times, once for each Python version."""
    members = {"__main__.py": Path(archive_main.__file__).read_bytes(), archive_main.LOCK_FILE: b""}
    for name, content in read_package_files(_PACKAGE_DIRECTORY).items():
        members[f"{archive_main.COMMON_DIRECTORY}/dsh_custodian/{name}"] = content

    licences: dict[str, str] = {}
    for platform, platform_libraries in libraries_by_platform.items():
        for library in platform_libraries:
            directory = platform if library.name in archive_main.NATIVE_PACKAGES else archive_main.COMMON_DIRECTORY
            for name, content in library.files.items():
                members[f"{directory}/{name}"] = content
            licences[library.name] = f"==== {library.name} {library.version} ====\n\n{library.licence}\n"

    licences_text = "\n".join(licences.values())
    return _read_plugin_files() | {ARCHIVE_FILE: _build_archive(members), LICENCES_FILE: licences_text.encode()}


def build_tarball(contents: Mapping[str, bytes]) -> bytes:
    """Return `contents` as the gzipped tarball that `dsh plugin add` and `npm publish` accept."""
    output = io.BytesIO()
    with (
        gzip.GzipFile(fileobj=output, mode="wb", compresslevel=6, mtime=0) as gzip_file,
        tarfile.open(fileobj=gzip_file, mode="w") as tarball,
    ):
        for name, content in sorted(contents.items()):
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(content)
            member.mtime = _FIXED_MTIME
            member.mode = 0o755 if name == POSIX_LAUNCHER else 0o644
            tarball.addfile(member, io.BytesIO(content))
    return output.getvalue()


def _read_plugin_files() -> FileContents:
    contents = read_package_files(_PACKAGE_DIRECTORY / "plugin")
    # cmd.exe misreads labels in a file without CRLF line endings, and Git may have checked it out with either kind.
    contents[WINDOWS_LAUNCHER] = b"\r\n".join(contents[WINDOWS_LAUNCHER].splitlines()) + b"\r\n"
    return contents


def _build_archive(members: FileContents) -> bytes:
    """Return `members` as a zip file. It is uncompressed, since the tarball is compressed and `install` is faster."""
    output = io.BytesIO()
    digest = hashlib.sha256()
    with zipfile.ZipFile(output, "w") as archive:
        for name, content in sorted(members.items()):
            member = zipfile.ZipInfo(name)
            member.create_system = 0  # the default depends on the operating system
            archive.writestr(member, content)
            digest.update(f"{name}\0{len(content)}\0".encode() + content)
        archive.comment = f"{__version__}-{digest.hexdigest()[:16]}".encode()  # names the directory to unpack into
    return output.getvalue()


def write_copy(directory: Path) -> bool:
    """Make `directory` a copy of the bundle that runs on this Python. Return whether any file was written.

    Files are replaced one by one, so the directory is never missing and nothing is written through pnpm's hard links.
    The manifest is written last, so its version implies that the other files are complete.
    """
    if files.is_link_path(directory):
        directory.unlink()  # made by `dsh plugin add DIR`; the link's target belongs to the user
    contents = dict(collect_from_environment())
    contents[INTERPRETER_FILE] = json.dumps({"python": _get_base_python()}).encode()
    contents[MANIFEST_FILE] = contents.pop(MANIFEST_FILE)

    has_changed = False
    for name, content in contents.items():
        path = directory / name
        if not path.is_file() or path.read_bytes() != content:
            files.write_atomically(path, content)
            has_changed = True
        if name == POSIX_LAUNCHER and not os.access(path, os.X_OK):
            path.chmod(0o700)

    for path in list(directory.rglob("*")):
        if path.is_file() and path.relative_to(directory).as_posix() not in contents:
            filesystem.retry_if_locked(path.unlink)
    return has_changed


def delete_copy(directory: Path) -> bool:
    """Delete the copy in `directory`. Return whether it existed."""
    if files.is_link_path(directory):
        directory.unlink()
    elif directory.exists():
        filesystem.retry_if_locked(lambda: shutil.rmtree(directory))
    else:
        return False
    return True


def read_version(directory: Path) -> str | None:
    """Return the version of the copy in `directory`, or None if it is missing or corrupt."""
    return _read_field(directory / MANIFEST_FILE, "version")


def read_python_path(directory: Path) -> str | None:
    """Return the interpreter that `install` recorded in the copy in `directory`, if any."""
    return _read_field(directory / INTERPRETER_FILE, "python")


def write_tarball(output_directory: Path) -> Path:
    """Write the tarball for `dsh plugin add`. It records no interpreter, since it may be used on another machine."""
    tarball = output_directory / f"{NAME}-{__version__}.tgz"
    files.write_atomically(tarball, build_tarball(collect_from_environment()))
    return tarball


def _get_base_python() -> str:
    """Return the interpreter that this virtual environment was created from, which outlives the environment."""
    base_executable: str = getattr(sys, "_base_executable", sys.executable)
    return base_executable


def _read_field(path: Path, key: str) -> str | None:
    try:
        return str(json.loads(path.read_bytes())[key])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def find_launcher(bundle_directory: Path) -> Path | None:
    """Return the launcher for this operating system. Bundles before 0.2.0 have none."""
    path = bundle_directory / (POSIX_LAUNCHER + filesystem.SCRIPT_SUFFIX)
    return path if path.is_file() else None


def record_python(home_root: Path) -> None:
    """Record `sys.executable` for the launchers, since only a running host knows the Desktop app's Python."""
    encoded_paths = [os.fsencode(sys.executable)]
    # cmd.exe reads the file in the console's code page: UTF-8, or the OEM code page, whose codec only Windows has.
    with suppress(LookupError, UnicodeEncodeError):
        encoded_paths.append(sys.executable.encode("oem"))
    content = b"".join(encoded_path + os.linesep.encode() for encoded_path in dict.fromkeys(encoded_paths))

    path = home_root / PLUGIN_STATE_DIRECTORY / "python.txt"
    with suppress(OSError):  # a full disk must not prevent the worker from starting
        if not path.exists() or path.read_bytes() != content:
            files.write_atomically(path, content)
