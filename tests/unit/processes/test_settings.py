import pytest

from dsh_custodian.errors import CustodianError
from dsh_custodian.settings import JanitorSettings


def test_parse_applies_defaults_and_accepts_range_limits():
    assert JanitorSettings.parse({}) == JanitorSettings(
        enabled=True, dry_run=False, interval_seconds=180, idle_minutes=5, reap_on_startup=True
    )
    config = {"reapOnStartup": False, "idleMinutes": 1440, "intervalSeconds": 30, "dryRun": True}
    assert JanitorSettings.parse(config) == JanitorSettings(True, True, False, 30, 1440)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("intervalSeconds", 29),
        ("intervalSeconds", 3601),
        ("intervalSeconds", "60"),
        ("idleMinutes", 0),
        ("idleMinutes", 1.5),
        ("idleMinutes", True),
        ("enabled", 1),
        ("dryRun", None),
        ("dryrun", True),
    ],
)
def test_parse_refuses_an_invalid_value_and_names_its_key(key, value):
    with pytest.raises(CustodianError) as refused:
        JanitorSettings.parse({key: value})
    assert refused.value.text.render().startswith(key)
    assert refused.value.text.render("zh").startswith(key)


def test_janitor_command_refuses_an_invalid_value(run_cli):
    assert "idleMinutes must be a whole number from 1 to 1440" in run_cli("janitor", "--idle-minutes", 0, status=1)
