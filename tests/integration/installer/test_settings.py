"""A bad setting pauses the part that it belongs to, and nothing else."""

from pathlib import Path

import pytest

from dsh_custodian import settings
from support import live
from support.live import wait_until
from support.profiles import make_profile

VALID_SETTINGS = {
    "dryRun": True,
    "idleMinutes": 9,
    "pruneAfterDays": 3650,
    "emptyTrashAfterDays": 1,
    "python": "python3",
}


def test_retention_is_off_until_it_is_set():
    assert settings.parse_configuration({}).retention == (0, 0, 0)
    configuration = settings.parse_configuration(VALID_SETTINGS)
    assert (configuration.retention, configuration.janitor.idle_minutes, configuration.invalid_settings) == (
        (3650, 0, 1),
        9,
        [],
    )


@pytest.mark.parametrize("language", ["en", "zh"])
def test_setting_labels_match_the_form(language):
    form = (Path(__file__).parents[3] / "plugin/client/locale" / language / "settings.ts").read_text(encoding="utf-8")
    for key in settings.JANITOR_DEFAULTS | settings.RETENTION_DEFAULTS:
        assert f"'settings.{key}': '{settings.LABELS[key].render(language)}'" in form


@pytest.mark.parametrize("value", [-1, 3651, 1.5, "7", "七", None, [7], {"days": 7}, float("inf")])
@pytest.mark.parametrize("key", settings.LABELS)
def test_each_bad_value_pauses_its_own_part_and_is_named_by_its_label(key, value):
    valid, configuration = (
        settings.parse_configuration(VALID_SETTINGS),
        settings.parse_configuration(VALID_SETTINGS | {key: value}),
    )
    [bad] = configuration.invalid_settings
    for language in ("en", "zh"):
        assert settings.LABELS[key].render(language) in bad["text"].render(language)
    if key in settings.JANITOR_DEFAULTS:
        assert (configuration.janitor.enabled, configuration.janitor_pause_reason) == (False, bad["text"])
        assert (configuration.retention, configuration.retention_pause_reason) == (valid.retention, None)
    else:
        assert (configuration.retention, configuration.retention_pause_reason) == ((0, 0, 0), bad["text"])
        assert (configuration.janitor, configuration.janitor_pause_reason) == (valid.janitor, None)


@pytest.mark.parametrize(
    ("config", "keys"),
    [
        ("{intervalSeconds: 60.0, idleMinutes: null, enabled: !!js 'true'}", []),
        ("{intervalSeconds: 10, dryrun: true, pruneAfterDays: soon}", ["intervalSeconds", "dryrun", "pruneAfterDays"]),
        ("dryRun", ["config"]),
    ],
)
def test_status_validates_settings_as_the_host_passes_them(root, command, config, keys):
    (make_profile(root) / "cordis.patch.yml").write_text(f"- id: dsh-custodian\n  config: {config}\n")
    command("install")
    [status] = command("status", "--json")["profiles"]
    assert [bad["key"] for bad in status["bad_settings"]] == keys


@pytest.mark.host
@pytest.mark.parametrize(
    ("config", "named"),
    [("{intervalSeconds: 10, pruneAfterDays: [x], python: 5}", '"Interval (seconds)"'), ("7", "`config`")],
)
def test_plugin_stays_up_and_status_says_that_the_janitor_is_paused(root, command, config, named):
    live.prepare_profile(root, plugin=True, patch=f"- id: dsh-custodian\n  config: {config}\n")
    with live.run_host(root, root / "work") as host:
        assert "Total" in host.start("session-1").call_tool("agent_list")
        wait_until(lambda: command("status", "--json")["janitor"]["state"] == "paused")
        assert named in command("status")
