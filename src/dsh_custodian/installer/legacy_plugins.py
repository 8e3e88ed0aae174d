"""The two JavaScript plugins that this one replaces: finding and disabling them, and copying the janitor's settings.

`install` migrates on every run. A bundle that the host installed migrates once, when its worker first finds a legacy
plugin. If one is enabled after that, the user has enabled it.
"""

import json
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from dsh_custodian.errors import CustodianError
from dsh_custodian.fs.documents import read_document, write_document
from dsh_custodian.home import patches
from dsh_custodian.installer import bundle
from dsh_custodian.installer.profiles import Manifest, Profile, lock_manifest
from dsh_custodian.installer.results import Notice
from dsh_custodian.messages import Message
from dsh_custodian.settings import JanitorSettings

JANITOR_NAME = "cg-shell-janitor"
_NAMES = ("dsh-agent-manager", JANITOR_NAME)

_RECORD_VERSION = 1
_NOTICE_LIFETIME_SECONDS = 14 * 86400


class LegacyPlugin(NamedTuple):
    name: str
    is_enabled: bool
    enabling_bundles: list[str]
    enabling_row_ids: list[str]  # only those in the profile's own patch file
    config: patches.Row


def is_any_mentioned(profile: Profile) -> bool:
    """Return whether a file of `profile` contains a legacy plugin's name, which is cheaper than parsing it."""
    for path in (profile.manifest_path, profile.patch_path, profile.home_patch_path):
        content = path.read_bytes() if path.exists() else b""
        if any(name.encode() in content for name in _NAMES):
            return True
    return False


def find_plugins(profile: Profile, manifest: Manifest) -> list[LegacyPlugin]:
    """Return the legacy plugins that `profile` has, enabled or not."""
    user_patches = profile.read_user_patches()
    return [plugin for name in _NAMES if (plugin := _find_plugin(name, profile, manifest, user_patches))]


def list_enabled_names(profile: Profile, manifest: Manifest) -> list[str]:
    return [plugin.name for plugin in find_plugins(profile, manifest) if plugin.is_enabled]


def _find_plugin(
    name: str, profile: Profile, manifest: Manifest, user_patches: list[patches.Row]
) -> LegacyPlugin | None:
    all_packages = {*manifest.dependencies, *map(str, manifest.bundles)}
    packages = sorted(package for package in all_packages if _refers_to_plugin(package, name))
    user_rows = _find_rows(name, user_patches)
    if not packages and not user_rows:
        return None

    enabled_bundles = [package for package in packages if package in manifest.bundles]
    enabled_row_ids = [row["id"] for row in user_rows if row.get("disabled") is not True]
    profile_rows = patches.compose_rows(patches.read_patches(profile.patch_path))
    return LegacyPlugin(
        name=name,
        is_enabled=bool(enabled_bundles or enabled_row_ids),
        enabling_bundles=enabled_bundles,
        enabling_row_ids=[row_id for row_id in enabled_row_ids if row_id in profile_rows],
        config=_read_config(name, profile, packages, user_patches),
    )


def _read_config(name: str, profile: Profile, packages: list[str], user_patches: list[patches.Row]) -> patches.Row:
    bundle_patches = [patch for package in packages for patch in _read_bundle_patches(profile, package)]
    config: patches.Row = {}
    for row in _find_rows(name, bundle_patches + user_patches):
        if isinstance(row.get("config"), dict):
            config = row["config"]
    return config


def _refers_to_plugin(specifier: object, name: str) -> bool:
    """Return whether `specifier`, a package name with or without a scope, or a module path, is the plugin `name`."""
    return name in re.split(r"[/\\]", re.sub(r"\.[cm]?js$", "", str(specifier)))


def _find_rows(name: str, patch_list: list[patches.Row]) -> list[patches.Row]:
    return [row for row in patches.compose_rows(patch_list).values() if _refers_to_plugin(row.get("name"), name)]


def _read_bundle_patches(profile: Profile, package: str) -> list[patches.Row]:
    """Return the patches that `package` ships, which give its row's id. As in the host, a corrupt bundle has none."""
    directory = profile.get_package_directory(package)
    try:
        declared = json.loads((directory / bundle.MANIFEST_FILE).read_bytes())["dsh"]["bundle"]["patch"]
        file_names = [declared] if isinstance(declared, str) else declared
        return [patch for file_name in file_names for patch in patches.read_patches(directory / file_name)]
    except (FileNotFoundError, ValueError, KeyError, TypeError, CustodianError):
        return []


@dataclass(frozen=True)
class MigrationPlan:
    plugins: list[LegacyPlugin]
    migrated_settings: dict[str, bool | int]
    skipped_keys: list[str]  # of the settings that are not migrated
    skip_reasons: list[Message]


class _MigrationRecord(msgspec.Struct, kw_only=True):
    time_seconds: int = msgspec.field(name="time")
    disabled_names: list[str] = msgspec.field(name="switched_off")
    migrated_settings: dict[str, bool | int] = msgspec.field(name="carried_over")
    skipped_keys: list[str] = msgspec.field(name="left_behind")


def plan_migration(profile: Profile, manifest: Manifest, *, is_first_install: bool) -> MigrationPlan:
    """Return the legacy plugins of `profile`, and which of the janitor's non-default settings can be copied."""
    plugins = find_plugins(profile, manifest)
    legacy_config: patches.Row = {}
    for plugin in plugins:
        # An upgrade skips a disabled janitor, or it would bring back settings that the user has since reset.
        if plugin.name == JANITOR_NAME and (is_first_install or plugin.is_enabled):
            legacy_config = plugin.config

    migrated_settings: dict[str, bool | int] = {}
    skipped_keys, skip_reasons = [], []
    for key, value in legacy_config.items():
        try:
            if JanitorSettings.parse({key: value}) != JanitorSettings.parse({}):
                migrated_settings[key] = value
        except CustodianError as error:
            skipped_keys.append(str(key))
            skip_reasons.append(error.text)

    if migrated_settings and profile.read_plugin_row().get("config"):
        keys = list(migrated_settings)
        conflict_reason = Message("install.has-settings", keys=keys)
        return MigrationPlan(plugins, {}, [*keys, *skipped_keys], [conflict_reason, *skip_reasons])
    return MigrationPlan(plugins, migrated_settings, skipped_keys, skip_reasons)


def apply_migration(plan: MigrationPlan, profile: Profile, manifest: Manifest) -> bool:
    """Append to the patch file, and edit `manifest`, which the caller saves. Return whether a patch was appended."""
    new_patches: list[patches.Row] = []
    for plugin in plan.plugins:
        new_patches += [{"id": row_id, "disabled": True} for row_id in plugin.enabling_row_ids]
        for package in plugin.enabling_bundles:
            manifest.disable_bundle(package)
    if plan.migrated_settings:
        new_patches.append({"id": bundle.NAME, "config": plan.migrated_settings})
    if new_patches:
        patches.append_patches(profile.patch_path, new_patches)
    return bool(new_patches)


def record_migration(plan: MigrationPlan, profile: Profile, manifest: Manifest) -> list[str]:
    """Record that `plan` was applied, and return the plugins that it disabled. A no-op keeps an earlier record."""
    enabled_names = list_enabled_names(profile, manifest)
    disabled_names = [plugin.name for plugin in plan.plugins if plugin.is_enabled and plugin.name not in enabled_names]
    path = _get_record_path(profile)
    if disabled_names or plan.migrated_settings or (plan.plugins and not path.exists()):
        record = _MigrationRecord(
            time_seconds=int(time.time()),
            disabled_names=disabled_names,
            migrated_settings=plan.migrated_settings,
            skipped_keys=plan.skipped_keys,
        )
        write_document(path, _RECORD_VERSION, record)
    return disabled_names


def migrate_once(profile: Profile) -> list[str]:
    """Migrate `profile` unless it has a migration record. Return the plugins that were disabled."""
    if _get_record_path(profile).exists() or not is_any_mentioned(profile):
        return []
    with lock_manifest(profile.manifest_path):
        manifest = profile.read_manifest()
        # Version 0.1.1 wrote no record, but left a row wherever it migrated settings.
        is_first_install = all(patch.get("id") != bundle.NAME for patch in profile.read_user_patches())
        plan = plan_migration(profile, manifest, is_first_install=is_first_install)
        apply_migration(plan, profile, manifest)
        manifest.save()
        return record_migration(plan, profile, manifest)


def delete_record(profile: Profile) -> None:
    _get_record_path(profile).unlink(missing_ok=True)


def list_notices(profile: Profile, host_start_seconds: float) -> list[Notice]:
    """Return notices about a recent migration, and about each legacy plugin that is still enabled."""
    notices: list[Notice] = []
    if record := _read_recent_record(profile):
        for index, text in enumerate(_describe_record(record, host_start_seconds)):
            notices.append({"id": f"take-over:{record.time_seconds}:{index}", "text": text})
    if is_any_mentioned(profile):
        for name in list_enabled_names(profile, profile.read_manifest()):
            notices.append({"id": f"conflict:{name}", "text": Message("install.conflict", name=name)})
    return notices


def _describe_record(record: _MigrationRecord, host_start_seconds: float) -> list[Message]:
    texts = [Message("install.switched-off", name=name) for name in record.disabled_names]
    for key, value in record.migrated_settings.items():
        texts.append(Message("install.carried-over", key=key, value=json.dumps(value)))
    if record.skipped_keys:
        texts.append(Message("install.left-behind", keys=record.skipped_keys))
    # A legacy plugin's timers can keep running in the host that had loaded it.
    if record.disabled_names and int(host_start_seconds) <= record.time_seconds:
        texts.append(Message("install.restart-yes", how=Message("install.how-to-quit")))
    return texts


def _read_recent_record(profile: Profile) -> _MigrationRecord | None:
    """Return None for an old, corrupt or newer record. Such a record still prevents a second migration."""
    try:
        record = read_document(_get_record_path(profile), _MigrationRecord, _RECORD_VERSION)
    except (OSError, CustodianError):
        return None
    return record if time.time() - record.time_seconds < _NOTICE_LIFETIME_SECONDS else None


def _get_record_path(profile: Profile) -> Path:
    return profile.home.root / bundle.PLUGIN_STATE_DIRECTORY / f"take-over-{profile.name}.json"
