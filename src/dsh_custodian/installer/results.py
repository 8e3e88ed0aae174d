"""The results of `install`, `uninstall` and `status`. Their keys are the documented `--json` output."""

from typing import Literal, TypedDict

from dsh_custodian.errors import ErrorInfo
from dsh_custodian.messages import Message
from dsh_custodian.settings import Configuration, InvalidSetting
from dsh_custodian.state.paths import get_time_ms

# `if-running` exists because a host without the plugin writes no presence file.
RestartAdvice = Literal["no", "yes", "if-running"]


class CleanupDays(TypedDict):
    """The setting of each rule. 0 is off."""

    prune_after_days: int
    delete_archived_after_days: int
    empty_trash_after_days: int


class CleanupStatus(TypedDict):
    days: CleanupDays
    rules: list[Message]  # one for each rule that is on
    next_run: int | None  # in milliseconds since the epoch; None if no rule is on or no host runs the plugin
    text: Message  # whether it is on, and when it runs next


def describe_cleanup(configuration: Configuration, next_run_ms: int | None) -> CleanupStatus:
    settings = configuration.retention
    all_rules = [
        Message("retention.rule-prune", days=settings.prune_after_days),
        Message("retention.rule-delete", days=settings.delete_archived_after_days),
        Message("retention.rule-empty", days=settings.empty_trash_after_days),
    ]
    rules = [rule for rule in all_rules if rule.params["days"]]
    if not rules:
        text = Message("retention.state-paused" if configuration.retention_pause_reason else "retention.state-off")
    elif next_run_ms is None:
        text = Message("retention.state-no-host")
    elif (remaining_ms := next_run_ms - get_time_ms()) > 0:
        text = Message("retention.state-scheduled", seconds=remaining_ms / 1000)
    else:
        text = Message("retention.state-due")
    days: CleanupDays = {
        "prune_after_days": settings.prune_after_days,
        "delete_archived_after_days": settings.delete_archived_after_days,
        "empty_trash_after_days": settings.empty_trash_after_days,
    }
    return {"days": days, "rules": rules, "next_run": next_run_ms if rules else None, "text": text}


class ProfileFailure(TypedDict):
    profile: str
    problem: ErrorInfo


class Report[Result](TypedDict):
    version: str  # of this command
    profiles: list[Result]
    failed: list[ProfileFailure]


class InstallResult(TypedDict):
    profile: str
    previous: str | None  # the version that was installed before
    changed: bool
    restart: RestartAdvice
    switched_off: list[str]  # legacy plugins that this run disabled
    still_on: list[str]  # legacy plugins enabled by the home's patch file, which a profile cannot override
    carried_over: dict[str, bool | int]  # settings migrated from cg-shell-janitor
    not_carried_over: list[Message]  # the reason for each setting that was not migrated


class UninstallResult(TypedDict):
    profile: str
    changed: bool
    restart: RestartAdvice
    switched_off: list[str]  # legacy plugins that are installed but disabled


class RemainingItem(TypedDict):
    path: str
    text: Message  # what it is, and how to remove it


class UninstallReport(Report[UninstallResult]):
    remaining: list[RemainingItem]


class RunningPlugin(TypedDict):
    host_pid: int
    version: str


class ProfileStatus(TypedDict):
    profile: str
    installed: str | None
    enabled: bool
    python: str | None  # as recorded by `install`
    python_missing: bool
    launcher: str | None  # of the bundle's command line
    running: list[RunningPlugin]
    restart: RestartAdvice
    conflicts: list[str]  # legacy plugins that are enabled together with this one
    bad_settings: list[InvalidSetting]
    limitations: list[Message]  # why the plugin is inactive, or which features its host does not support
    cleanup: CleanupStatus | None  # None unless the plugin is installed and enabled


class Notice(TypedDict):
    id: str  # stable, so that a page can remember that the notice was dismissed
    text: Message


class PackResult(TypedDict):
    version: str
    tarball: str
