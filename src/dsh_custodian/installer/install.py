"""Installing, upgrading and uninstalling. Each step is atomic and idempotent.

The manifest is written last when installing and first when uninstalling, because pnpm fails on a dependency whose
directory is missing.
"""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dsh_custodian import __version__
from dsh_custodian.errors import CustodianError
from dsh_custodian.fs import files
from dsh_custodian.fs.trees import compute_size
from dsh_custodian.home import patches
from dsh_custodian.home.layout import Home
from dsh_custodian.installer import bundle, legacy_plugins
from dsh_custodian.installer.profiles import Manifest, Profile, apply_to_profiles, lock_manifest, select_profiles
from dsh_custodian.installer.results import (
    InstallResult,
    RemainingItem,
    Report,
    RestartAdvice,
    UninstallReport,
    UninstallResult,
)
from dsh_custodian.messages import Message
from dsh_custodian.processes.janitor import LOG_FILE_NAME
from dsh_custodian.state import trash

_UNLOAD_TIMEOUT_SECONDS = 15.0
_POLL_INTERVAL_SECONDS = 0.1


def install_plugin(home: Home, profile_names: Sequence[str] = ()) -> Report[InstallResult]:
    """Install the plugin into the profiles `profile_names`, or into every existing profile if there are none."""
    profiles = select_profiles(home, profile_names, allow_missing_default=True)
    if not profiles:
        raise CustodianError("no-profile", "install.no-profile", home=str(home.root))
    results, failures = apply_to_profiles(profiles, _install_into_profile)
    return {"version": __version__, "profiles": results, "failed": failures}


def _install_into_profile(profile: Profile) -> InstallResult:
    files.make_directory(profile.directory)
    with lock_manifest(profile.manifest_path):
        profile.create_if_default()
        manifest = profile.read_manifest()
        previous_version = profile.read_installed_version()
        plan = legacy_plugins.plan_migration(
            profile, manifest, is_first_install=bundle.NAME not in manifest.dependencies
        )

        wrote_vendored_copy = bundle.write_copy(profile.vendored_directory)
        wrote_loaded_copy = bundle.write_copy(profile.loaded_directory)
        wrote_migration = legacy_plugins.apply_migration(plan, profile, manifest)
        wrote_override = _enable_plugin(profile, manifest)
        wrote_manifest = manifest.save()

        disabled_names = legacy_plugins.record_migration(plan, profile, manifest)
        enabled_names = legacy_plugins.list_enabled_names(profile, manifest)

    has_changed = any((wrote_vendored_copy, wrote_loaded_copy, wrote_migration, wrote_override, wrote_manifest))
    # A running host keeps our old code when its files are replaced, and the timers of a disabled legacy plugin.
    leaves_old_code = (previous_version is not None and wrote_loaded_copy) or bool(disabled_names)
    applies_live = profile.has_live_reload(manifest) and not leaves_old_code
    return {
        "profile": profile.name,
        "previous": previous_version,
        "changed": has_changed,
        "restart": _get_restart_advice(profile, has_pending_change=has_changed and not applies_live),
        "switched_off": disabled_names,
        "still_on": enabled_names,
        "carried_over": plan.migrated_settings,
        "not_carried_over": plan.skip_reasons,
    }


def _enable_plugin(profile: Profile, manifest: Manifest) -> bool:
    """Add the plugin to `manifest`, which the caller saves. Return whether the patch file had to be written too."""
    manifest.dependencies[bundle.NAME] = f"file:vendor/{bundle.NAME}"
    if bundle.NAME not in manifest.bundles:
        manifest.bundles.append(bundle.NAME)
    if not profile.is_plugin_disabled_by_patch():
        return False
    patches.append_patches(profile.patch_path, [{"id": bundle.NAME, "disabled": False}])
    return True


def _get_restart_advice(profile: Profile, *, has_pending_change: bool) -> RestartAdvice:
    if any(has_pending_change or plugin["version"] != __version__ for plugin in profile.list_running_plugins()):
        return "yes"
    return "if-running" if has_pending_change else "no"


def list_remaining_items(home: Home) -> list[RemainingItem]:
    """Return our files and settings that exist. While a profile still has the plugin, return only that profile."""
    profiles = select_profiles(home, [])
    if installed_profiles := [profile for profile in profiles if profile.read_installed_version()]:
        return [
            {"path": str(profile.loaded_directory), "text": Message("remains.profile", profile=profile.name)}
            for profile in installed_profiles
        ]

    texts: dict[Path, Message] = {}
    if entry_count := len(trash.list_entries(home)):
        texts[home.trash] = Message("remains.trash", n=entry_count, size=compute_size(home.trash), path=home.trash)
    if home.state.is_dir():
        texts[home.state] = Message("remains.state", size=compute_size(home.state), path=home.state)
    for path in filter(_has_plugin_row, [home.root / patches.PATCH_FILE, *(one.patch_path for one in profiles)]):
        texts[path] = Message("remains.settings", name=bundle.NAME, path=path)
    for path in sorted(home.root.glob(f"{LOG_FILE_NAME}*")):
        texts[path] = Message("remains.log", path=path)
    # The same directory as in `archive_main.py`, which cannot share code, and in `plugin/host/launch.ts`.
    cache_directory = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), bundle.NAME)
    if cache_directory.is_dir():
        texts[cache_directory] = Message("remains.cache", path=cache_directory)
    return [{"path": str(path), "text": text} for path, text in texts.items()]


def _has_plugin_row(patch_path: Path) -> bool:
    with suppress(CustodianError, OSError):  # an invalid patch file must not fail the uninstall
        return any(row.get("id") == bundle.NAME for row in patches.read_patches(patch_path))
    return False


def uninstall_plugin(home: Home, profile_names: Sequence[str] = ()) -> UninstallReport:
    """Uninstall the plugin from the profiles `profile_names`, or from every profile if there are none."""
    results, failures = apply_to_profiles(select_profiles(home, profile_names), _uninstall_from_profile)
    return {"version": __version__, "profiles": results, "failed": failures, "remaining": list_remaining_items(home)}


def _uninstall_from_profile(profile: Profile) -> UninstallResult:
    with lock_manifest(profile.manifest_path):
        manifest = profile.read_manifest()
        manifest.disable_bundle(bundle.NAME)
        manifest.dependencies.pop(bundle.NAME, None)
        has_changed = manifest.save()
        if has_changed and profile.has_live_reload(manifest):
            _wait_until_unloaded(profile)
        for directory in (profile.loaded_directory, profile.vendored_directory):
            if bundle.delete_copy(directory):
                has_changed = True
                with suppress(OSError):
                    directory.parent.rmdir()  # succeeds only if it is empty
        legacy_plugins.delete_record(profile)  # so that a later installation migrates again
    return {
        "profile": profile.name,
        "changed": has_changed,
        "restart": "yes" if profile.list_running_plugins() else "no",
        "switched_off": _list_disabled_legacy_names(profile, manifest),
    }


def _wait_until_unloaded(profile: Profile) -> None:
    """Wait for running hosts to unload the plugin. If its files go first, the panel's button stays until a restart."""
    deadline = time.monotonic() + _UNLOAD_TIMEOUT_SECONDS
    while profile.list_running_plugins() and time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL_SECONDS)


def _list_disabled_legacy_names(profile: Profile, manifest: Manifest) -> list[str]:
    try:
        return [plugin.name for plugin in legacy_plugins.find_plugins(profile, manifest) if not plugin.is_enabled]
    except CustodianError:
        return []  # an invalid patch file must not fail the uninstall
