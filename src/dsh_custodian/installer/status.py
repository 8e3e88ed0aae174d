"""Reading what a profile has on disk, including its saved settings, and what its running hosts have loaded."""

import os
from collections.abc import Callable
from contextlib import suppress

import msgspec

from dsh_custodian import settings
from dsh_custodian.errors import CustodianError
from dsh_custodian.fs.documents import read_document
from dsh_custodian.home import patches
from dsh_custodian.home.layout import Home
from dsh_custodian.installer import bundle, legacy_plugins
from dsh_custodian.installer.profiles import Profile, select_profiles
from dsh_custodian.installer.results import ProfileStatus, describe_cleanup
from dsh_custodian.messages import Message
from dsh_custodian.settings import RetentionSettings
from dsh_custodian.state import hosts

_INACTIVITY_RECORD_VERSION = 1


class _InactivityRecord(msgspec.Struct):
    """Written by plugin/host/inactivity.ts in a host that lacks a service which the whole plugin needs."""

    host_version: str | None
    missing_services: list[str] = msgspec.field(name="missing")


def get_profile_status(profile: Profile, describe_host_limitations: Callable[[int], list[Message]]) -> ProfileStatus:
    """Return the status of `profile`. `describe_host_limitations` gets the pid of each host that runs the plugin."""
    manifest = profile.read_manifest()
    row = profile.read_plugin_row()
    installed_version = profile.read_installed_version()
    is_enabled = installed_version is not None and bundle.NAME in manifest.bundles and row.get("disabled") is not True
    python_path = bundle.read_python_path(profile.loaded_directory)
    launcher_path = bundle.find_launcher(profile.loaded_directory)
    running_plugins = profile.list_running_plugins()
    needs_restart = any(plugin["version"] != installed_version or not is_enabled for plugin in running_plugins)
    configuration = read_configuration(profile)
    workers = (worker for worker in hosts.list_workers(profile.home) if worker.profile == profile.name)
    next_cleanup_ms = min((worker.next_cleanup for worker in workers if worker.next_cleanup), default=None)
    limitations = [text for plugin in running_plugins for text in describe_host_limitations(plugin["host_pid"])]
    if is_enabled and not running_plugins:
        limitations = _describe_inactivity(profile)
    return {
        "profile": profile.name,
        "installed": installed_version,
        "enabled": is_enabled,
        "python": python_path,
        "python_missing": python_path is not None and not os.path.exists(python_path),
        "launcher": str(launcher_path) if launcher_path else None,
        "running": running_plugins,
        "restart": "yes" if needs_restart else "no",
        "conflicts": legacy_plugins.list_enabled_names(profile, manifest) if is_enabled else [],
        "bad_settings": configuration.invalid_settings if installed_version else [],
        "limitations": limitations,
        "cleanup": describe_cleanup(configuration, next_cleanup_ms) if is_enabled else None,
    }


def read_configuration(profile: Profile) -> settings.Configuration:
    return settings.parse_configuration(_normalize_config(profile.read_plugin_row().get("config")))


def _describe_inactivity(profile: Profile) -> list[Message]:
    path = profile.home.root / bundle.PLUGIN_STATE_DIRECTORY / f"inactive-{profile.name}.json"
    with suppress(OSError, CustodianError):
        record = read_document(path, _InactivityRecord, _INACTIVITY_RECORD_VERSION)
        key = "hosts.inactive-in-version" if record.host_version else "hosts.inactive"
        return [Message(key, version=record.host_version, services=record.missing_services)]
    return []


def _normalize_config(config: object) -> object:
    """Return `config` as the host passes it on: without nulls and `!!js` expressions, and with 60.0 as 60."""
    if config is None or isinstance(config, patches.Expression):
        return {}
    if not isinstance(config, dict):
        return config
    values = {}
    for key, value in config.items():
        if isinstance(value, float) and value.is_integer():
            values[key] = int(value)
        elif value is not None and not isinstance(value, patches.Expression):
            values[key] = value
    return values


def read_saved_rules(home: Home, profile_name: str | None) -> RetentionSettings:
    """Return the rules of `profile_name`, or else those that all profiles with the plugin and any rule agree on."""
    profiles = select_profiles(home, [profile_name] if profile_name is not None else [])
    rules_by_profile = {}
    for profile in profiles:
        if profile_name is None and not profile.read_installed_version():
            continue  # an uninstall leaves the settings behind
        configuration = read_configuration(profile)
        if reason := configuration.retention_pause_reason:
            raise CustodianError("bad-setting", "install.in-profile", profile=profile.name, problem=reason)
        if any(configuration.retention):
            rules_by_profile[profile.name] = configuration.retention
    distinct_rules = set(rules_by_profile.values())
    if len(distinct_rules) > 1:
        raise CustodianError("bad-request", "retention.bad-request.profiles-differ", profiles=list(rules_by_profile))
    return distinct_rules.pop() if distinct_rules else RetentionSettings.parse({})
