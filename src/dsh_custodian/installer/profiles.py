"""The host's profiles: selecting them, their package.json and its lock, and the paths and settings of the plugin."""

import hashlib
import json
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

from dsh_custodian.errors import CustodianError, convert_error
from dsh_custodian.fs import files
from dsh_custodian.home import patches
from dsh_custodian.home.layout import Home
from dsh_custodian.home.patches import make_profile_error
from dsh_custodian.installer import bundle
from dsh_custodian.installer.results import ProfileFailure, RunningPlugin
from dsh_custodian.messages import Message
from dsh_custodian.platform import filesystem
from dsh_custodian.state import hosts

LOCK_TIMEOUT_SECONDS = 15.0
_RETRY_INTERVAL_SECONDS = 0.05
_STAGED_PREFIX = "custodian-lock-"

_WEB_APP_BUNDLE = "@deepseek-ai/dsh-web-app"

# The default profiles, which the host creates on first use. Only the Desktop app may create `desktop`.
_APP_BUNDLE_BY_PROFILE = {
    "acp": "@deepseek-ai/dsh-acp-app",
    "headless": "@deepseek-ai/dsh-headless",
    "sdk": "@deepseek-ai/dsh-sdk-app",
    "web": _WEB_APP_BUNDLE,
}
_PNPM_SETTINGS = b"packages:\n  - .\n\nnodeLinker: hoisted\nautoInstallPeers: false\n"


class Manifest:
    """Edit `dependencies` and `bundles` in place, then call `save`. The file's formatting is preserved."""

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()  # so that a symbolic link is not replaced by a file
        try:
            self._text = path.read_bytes().decode("utf-8-sig")
            self._content = json.loads(self._text)
        except ValueError as error:
            raise make_profile_error(path, error) from error
        match self._content:
            case {"dsh": {"profile": {"bundles": list(bundles)}}}:
                self.bundles: list[str] = bundles
            case _:
                raise make_profile_error(path, Message("install.manifest-shape"))
        self.dependencies: dict[str, str] = self._content.setdefault("dependencies", {})
        if not isinstance(self.dependencies, dict):
            raise make_profile_error(path, Message("install.manifest-shape"))
        self._saved_bytes = self._serialize()

    def disable_bundle(self, package: str) -> None:
        self.bundles[:] = [name for name in self.bundles if name != package]

    def save(self) -> bool:
        """Write the file if its content has changed, and return whether it has."""
        content = self._serialize()
        if content == self._saved_bytes:
            return False
        files.write_atomically(self._path, content)
        self._saved_bytes = content
        return True

    def _serialize(self) -> bytes:
        indent = re.search(r"^[ \t]+", self._text, re.MULTILINE)
        text = json.dumps(self._content, indent=indent[0] if indent else 2, ensure_ascii=False)
        newline = "\r\n" if "\r\n" in self._text else "\n"
        trailing_whitespace = self._text[len(self._text.rstrip()) :]
        return (text.replace("\n", newline) + trailing_whitespace).encode(errors="backslashreplace")


@contextmanager
def lock_manifest(manifest_path: Path) -> Iterator[None]:
    """Hold the host's lock on `manifest_path`. Raise `profile-busy` if it is not free within `LOCK_TIMEOUT_SECONDS`."""
    lock_path = manifest_path.with_name(f"{manifest_path.name}.lock")
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while not _try_acquire(lock_path):
        if time.monotonic() > deadline:
            raise CustodianError("profile-busy", "install.profile-busy", lock=str(lock_path))
        time.sleep(_RETRY_INTERVAL_SECONDS)
    try:
        for staged_path in lock_path.parent.glob(f"{_STAGED_PREFIX}*"):
            if _has_holder_exited(staged_path.name.removeprefix(_STAGED_PREFIX) + "\n"):
                staged_path.unlink()
        yield
    finally:
        filesystem.retry_if_locked(lock_path.unlink)


def _try_acquire(lock_path: Path) -> bool:
    """Try once to take the lock. A stale lock is deleted for the next attempt, under the host's takeover file."""
    if _try_create(lock_path):
        return True
    holder = _read_holder(lock_path)
    digest = hashlib.sha256(holder.encode()).hexdigest()
    takeover_path = lock_path.with_name(f"{lock_path.name}.takeover-{digest[:16]}")
    if _has_holder_exited(holder) and _try_acquire(takeover_path):
        try:
            if _read_holder(lock_path) == holder:
                filesystem.retry_if_locked(lock_path.unlink)
        finally:
            filesystem.retry_if_locked(takeover_path.unlink)
    return False


def _try_create(lock_path: Path) -> bool:
    # The lock must appear with its content. An empty one, left by a kill or a full disk, blocks the host permanently.
    staged_path = lock_path.with_name(f"{_STAGED_PREFIX}{os.getpid()}")
    try:
        with files.create_file(staged_path) as file:
            file.write(f"{os.getpid()}\n".encode())
            files.sync_file(file)
        filesystem.publish_exclusively(staged_path, lock_path)
    except FileExistsError:
        return False
    finally:
        staged_path.unlink(missing_ok=True)
    return True


def _read_holder(lock_path: Path) -> str:
    try:
        return lock_path.read_bytes().decode(errors="replace")
    except (FileNotFoundError, PermissionError):  # Windows denies access to a file that is being deleted
        return ""


def _has_holder_exited(holder: str) -> bool:
    return re.fullmatch(r"\d{1,9}\n", holder) is not None and not psutil.pid_exists(int(holder))


class Profile(NamedTuple):
    home: Home
    name: str

    @property
    def directory(self) -> Path:
        return self.home.root / "profiles" / self.name

    @property
    def manifest_path(self) -> Path:
        return self.directory / bundle.MANIFEST_FILE

    @property
    def patch_path(self) -> Path:
        return self.directory / patches.PATCH_FILE

    @property
    def home_patch_path(self) -> Path:
        """The patch file that applies to every profile, after the profile's own."""
        return self.home.root / patches.PATCH_FILE

    @property
    def vendored_directory(self) -> Path:
        """The copy of the bundle that the manifest depends on. Without it, pnpm would delete the loaded copy."""
        return self.directory / "vendor" / bundle.NAME

    @property
    def loaded_directory(self) -> Path:
        """The copy of the bundle that the host loads."""
        return self.get_package_directory(bundle.NAME)

    def get_package_directory(self, package: str) -> Path:
        return self.directory / "node_modules" / package

    def read_manifest(self) -> Manifest:
        return Manifest(self.manifest_path)

    def read_user_patches(self) -> list[patches.Row]:
        """Return the user's patches, in the order in which the host applies them."""
        return patches.read_patches(self.patch_path) + patches.read_patches(self.home_patch_path)

    def read_plugin_row(self) -> patches.Row:
        """Return this plugin's configuration row, with the user's patches applied."""
        return _compose_plugin_row(self.read_user_patches())

    def read_installed_version(self) -> str | None:
        return bundle.read_version(self.loaded_directory)

    def is_plugin_disabled_by_patch(self) -> bool:
        return _compose_plugin_row(patches.read_patches(self.patch_path)).get("disabled") is True

    def list_running_plugins(self) -> list[RunningPlugin]:
        return [
            {"host_pid": worker.host_pid, "version": worker.version}
            for worker in hosts.list_workers(self.home)
            if worker.profile == self.name
        ]

    def has_live_reload(self, manifest: Manifest) -> bool:
        """Return whether a running host loads and unloads bundles by itself. It never reloads replaced files."""
        return _WEB_APP_BUNDLE in manifest.bundles and self.name != "desktop"  # unverified for the Desktop app

    def create_if_default(self) -> None:
        """Create a missing default profile as the host would. The manifest, which the host checks for, is last."""
        if self.name not in _APP_BUNDLE_BY_PROFILE or self.manifest_path.exists():
            return
        manifest = {
            "name": f"dsh-profile-{self.name}",
            "private": True,
            "dependencies": {},
            "dsh": {"profile": {"bundles": ["@deepseek-ai/dsh-base", _APP_BUNDLE_BY_PROFILE[self.name]]}},
        }
        contents = {
            self.patch_path: b"[]\n",
            self.directory / "pnpm-workspace.yaml": _PNPM_SETTINGS,
            self.manifest_path: json.dumps(manifest, indent=2).encode() + b"\n",
        }
        for path, content in contents.items():
            if not path.exists():
                files.write_atomically(path, content)


def select_profiles(home: Home, names: Sequence[str], *, allow_missing_default: bool = False) -> list[Profile]:
    """Return the profiles `names`, or every existing one if `names` is empty. Raise `no-profile` for a missing one."""
    existing_names = [
        name for name in files.list_names(home.root / "profiles") if Profile(home, name).manifest_path.is_file()
    ]
    for name in names:
        if name in existing_names or (allow_missing_default and name in _APP_BUNDLE_BY_PROFILE):
            continue
        if name == "desktop":
            raise CustodianError("no-profile", "install.no-profile.desktop", home=str(home.root))
        raise CustodianError(
            "no-profile", "install.no-profile.named", name=name, home=str(home.root), found=existing_names or ["-"]
        )
    return [Profile(home, name) for name in dict.fromkeys(names or existing_names)]


def apply_to_profiles[Result](
    profiles: list[Profile], action: Callable[[Profile], Result]
) -> tuple[list[Result], list[ProfileFailure]]:
    """Return the results and the failures of `action` on `profiles`. One failure does not affect the others."""
    results: list[Result] = []
    failures: list[ProfileFailure] = []
    for profile in profiles:
        try:
            results.append(action(profile))
        except (CustodianError, OSError) as error:
            failures.append({"profile": profile.name, "problem": convert_error(error).to_info()})
    return results, failures


def _compose_plugin_row(user_patches: list[patches.Row]) -> patches.Row:
    bundle_patch: patches.Row = {"insert": [{"id": bundle.NAME, "name": bundle.NAME}]}
    return patches.compose_rows([bundle_patch, *user_patches])[bundle.NAME]
