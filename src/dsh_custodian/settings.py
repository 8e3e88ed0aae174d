"""Validates the plugin's settings. settings.json declares their defaults and ranges, for this module and the plugin.

The plugin's schema accepts any value, because a value that the host rejected would disable the whole plugin, including
the form in which the user could correct it. Values are validated here instead, and an invalid one pauses only the
feature that it configures.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypedDict

import msgspec

from dsh_custodian import text
from dsh_custodian.errors import CustodianError
from dsh_custodian.messages import Message

Feature = Literal["janitor", "retention"]
Defaults = dict[str, bool | int]

PYTHON_KEY = "python"  # the only setting that the plugin reads itself, before a worker exists

_MAX_DISPLAYED_VALUE_LENGTH = 40


class _NumberDeclaration(msgspec.Struct):
    default: int
    min: int
    max: int


class _FeatureDeclaration(msgspec.Struct):
    """The settings of one feature in settings.json, by their keys in the plugin's configuration."""

    numbers: dict[str, _NumberDeclaration]
    switches: dict[str, bool] = {}  # the default of each

    def get_defaults(self) -> Defaults:
        return self.switches | {key: number.default for key, number in self.numbers.items()}


_FEATURES = msgspec.json.decode(
    Path(__file__).with_suffix(".json").read_bytes(), type=dict[Feature, _FeatureDeclaration]
)

JANITOR_DEFAULTS = _FEATURES["janitor"].get_defaults()
RETENTION_DEFAULTS = _FEATURES["retention"].get_defaults()
RANGES = {key: (number.min, number.max) for feature in _FEATURES.values() for key, number in feature.numbers.items()}

# The label of each setting in the settings form.
LABELS = {
    "enabled": Message("settings.label-enabled"),
    "dryRun": Message("settings.label-dryRun"),
    "reapOnStartup": Message("settings.label-reapOnStartup"),
    "intervalSeconds": Message("settings.label-intervalSeconds"),
    "idleMinutes": Message("settings.label-idleMinutes"),
    "pruneAfterDays": Message("settings.label-pruneAfterDays"),
    "deleteArchivedAfterDays": Message("settings.label-deleteArchivedAfterDays"),
    "emptyTrashAfterDays": Message("settings.label-emptyTrashAfterDays"),
}


class JanitorSettings(NamedTuple):
    enabled: bool
    dry_run: bool
    reap_on_startup: bool
    interval_seconds: int
    idle_minutes: int

    @classmethod
    def parse(cls, config: Mapping[str, Any]) -> "JanitorSettings":
        """Return the settings in `config`, with defaults for missing keys. Refuse an unknown key or invalid value."""
        values = _validate_and_fill(config, JANITOR_DEFAULTS)
        return cls(
            enabled=values["enabled"],
            dry_run=values["dryRun"],
            reap_on_startup=values["reapOnStartup"],
            interval_seconds=values["intervalSeconds"],
            idle_minutes=values["idleMinutes"],
        )


class RetentionSettings(NamedTuple):
    """The age thresholds of the retention rules, in whole days. 0 disables a rule."""

    prune_after_days: int
    delete_archived_after_days: int
    empty_trash_after_days: int

    @classmethod
    def parse(cls, config: Mapping[str, Any]) -> "RetentionSettings":
        """Return the settings in `config`, with defaults for missing keys. Refuse an unknown key or invalid value."""
        values = _validate_and_fill(config, RETENTION_DEFAULTS)
        return cls(
            prune_after_days=values["pruneAfterDays"],
            delete_archived_after_days=values["deleteArchivedAfterDays"],
            empty_trash_after_days=values["emptyTrashAfterDays"],
        )


class InvalidSetting(TypedDict):
    key: str
    text: Message  # names the setting by its label, and states the consequence
    pauses: list[Feature]


class Configuration(NamedTuple):
    """All settings of the plugin. A feature that an invalid setting has paused gets settings that disable it."""

    janitor: JanitorSettings
    retention: RetentionSettings
    janitor_pause_reason: Message | None
    retention_pause_reason: Message | None
    invalid_settings: list[InvalidSetting]


def parse_configuration(config: object) -> Configuration:
    """Parse the plugin's `config` as the user wrote it. Invalid settings are reported in the result, never raised."""
    invalid_settings = _find_invalid_settings(config)
    janitor_pause_reason = _get_pause_reason("janitor", invalid_settings)
    retention_pause_reason = _get_pause_reason("retention", invalid_settings)
    janitor_config = {"enabled": False} if janitor_pause_reason else _select_keys(config, JANITOR_DEFAULTS)
    retention_config = {} if retention_pause_reason else _select_keys(config, RETENTION_DEFAULTS)
    return Configuration(
        JanitorSettings.parse(janitor_config),
        RetentionSettings.parse(retention_config),
        janitor_pause_reason,
        retention_pause_reason,
        invalid_settings,
    )


def _find_invalid_settings(config: object) -> list[InvalidSetting]:
    if not isinstance(config, dict):
        return [{"key": "config", "text": Message("settings.not-a-mapping"), "pauses": ["janitor", "retention"]}]
    invalid_settings: list[InvalidSetting] = []
    for key, value in config.items():
        if key == PYTHON_KEY:
            continue
        if key not in LABELS:
            message = Message("settings.ignored", key=_format_value(key), known=[*LABELS, PYTHON_KEY])
            invalid_settings.append({"key": str(key), "text": message, "pauses": []})
        elif not _is_valid_value(key, value):
            invalid_settings.append(_describe_invalid_value(key, value))
    return invalid_settings


def _describe_invalid_value(key: str, value: object) -> InvalidSetting:
    params = {"label": LABELS[key], "key": key, "expected": _describe_expected(key), "value": _format_value(value)}
    if key in JANITOR_DEFAULTS:
        return {"key": key, "text": Message("settings.pauses-janitor", **params), "pauses": ["janitor"]}
    return {"key": key, "text": Message("settings.pauses-retention", **params), "pauses": ["retention"]}


def _get_pause_reason(feature: Feature, invalid_settings: list[InvalidSetting]) -> Message | None:
    """Return the message of the first invalid setting that pauses `feature`, or None if none does."""
    for setting in invalid_settings:
        if feature in setting["pauses"]:
            return setting["text"]
    return None


def _select_keys(config: object, defaults: Defaults) -> dict[str, Any]:
    assert isinstance(config, dict), "a config that is not a dict must have paused every feature"
    return {key: value for key, value in config.items() if key in defaults}


def _validate_and_fill(config: Mapping[str, Any], defaults: Defaults) -> dict[str, Any]:
    """Return `defaults` updated with `config`. Refuse a key that `defaults` lacks, and an invalid value."""
    for key, value in config.items():
        if key not in defaults:
            raise CustodianError("bad-setting", "settings.bad-setting.unknown", key=key, known=list(defaults))
        if not _is_valid_value(key, value):
            raise CustodianError(
                "bad-setting",
                "settings.bad-setting",
                key=key,
                expected=_describe_expected(key),
                value=_format_value(value),
            )
    return {**defaults, **config}


def _is_valid_value(key: str, value: object) -> bool:
    if key not in RANGES:
        return type(value) is bool
    minimum, maximum = RANGES[key]
    return type(value) is int and minimum <= value <= maximum


def _describe_expected(key: str) -> Message:
    """Return the message that says which values the setting `key` accepts."""
    if key not in RANGES:
        return Message("settings.switch")
    minimum, maximum = RANGES[key]
    return Message("settings.whole-number", minimum=minimum, maximum=maximum)


def _format_value(value: object) -> str:
    """Return `value` as JSON, truncated for use in a message."""
    encoded = json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)
    return text.truncate_text(encoded, _MAX_DISPLAYED_VALUE_LENGTH)
