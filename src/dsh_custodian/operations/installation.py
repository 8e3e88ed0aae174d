"""Reporting on the plugin's own installation, and disabling the two plugins that it replaces."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from dsh_custodian import __version__, settings
from dsh_custodian.errors import CustodianError
from dsh_custodian.home.layout import Home
from dsh_custodian.home.roots import find_sqlite_back_end
from dsh_custodian.installer import bundle, legacy_plugins
from dsh_custodian.installer.profiles import Profile, apply_to_profiles, select_profiles
from dsh_custodian.installer.results import Notice, ProfileFailure, ProfileStatus
from dsh_custodian.installer.status import get_profile_status
from dsh_custodian.messages import Message
from dsh_custodian.operations import CLI, GUI, declare_operation
from dsh_custodian.processes.janitor_state import read_janitor_state
from dsh_custodian.processes.results import JanitorState
from dsh_custodian.settings import InvalidSetting
from dsh_custodian.state import pending
from dsh_custodian.transaction.consent import Request
from dsh_custodian.transaction.context import Context
from dsh_custodian.transaction.host import describe_missing_capabilities


class AboutResult(TypedDict):
    version: str  # that is running
    installed_version: str | None  # on disk, and so running after the next restart
    python: str
    launcher: str | None  # of the command line
    bad_settings: list[InvalidSetting]
    notices: list[Notice]


class StatusRequest(Request, frozen=True, kw_only=True):
    profiles: list[str] = []  # empty means all


class StatusResult(TypedDict):
    version: str  # of this command
    profiles: list[ProfileStatus]
    failed: list[ProfileFailure]
    limitations: list[Message]  # of the whole home
    janitor: JanitorState


class MigrationResult(TypedDict):
    switched_off: list[str]


@declare_operation("about", callers={GUI}, writes=False, runs_in_host=True)
def describe_plugin(context: Context, request: Request) -> AboutResult:
    """Return the plugin's version, its command line, and what the user should know about it."""
    installation = context.host.get_installation()
    bundle_directory = Path(installation["bundle"])
    launcher_path = bundle.find_launcher(bundle_directory)
    invalid_settings = settings.parse_configuration(installation["settings"]).invalid_settings
    if failure := installation.get("python_setting_failure"):
        cause = Message("errors.verbatim", english=failure["en"], chinese=failure["zh"])
        text = Message("settings.python-passed-over", why=cause, python=sys.executable)
        invalid_settings.append({"key": settings.PYTHON_KEY, "text": text, "pauses": []})
    notices: list[Notice] = []
    with suppress(CustodianError, OSError):  # the profile may be in the middle of a manual edit
        notices = legacy_plugins.list_notices(
            Profile(context.home, installation["profile"]), installation["host_started"]
        )
    limitations = describe_missing_capabilities(context.host.get_missing_capabilities())
    limitations += _describe_home_limitations(context.home)
    notices += [{"id": f"unavailable:{text.render()}", "text": text} for text in limitations]
    return {
        "version": __version__,
        "installed_version": bundle.read_version(bundle_directory),
        "python": sys.executable,
        "launcher": str(launcher_path) if launcher_path else None,
        "bad_settings": invalid_settings,
        "notices": notices,
    }


@declare_operation("status", callers={CLI}, writes=False, runs_in_host=False)
def get_status(context: Context, request: StatusRequest) -> StatusResult:
    """Return what is installed and running in each profile, and what is wrong with it."""

    def describe_host_limitations(host_pid: int) -> list[Message]:
        missing = context.other_hosts.get_missing_capabilities(host_pid) if context.other_hosts else {}
        return describe_missing_capabilities(missing)

    statuses, failures = apply_to_profiles(
        select_profiles(context.home, request.profiles),
        lambda profile: get_profile_status(profile, describe_host_limitations),
    )
    return {
        "version": __version__,
        "profiles": statuses,
        "failed": failures,
        "limitations": _describe_home_limitations(context.home),
        "janitor": read_janitor_state(context.home),
    }


@declare_operation("take-over", callers={GUI}, writes=True, runs_in_host=True, recovers_first=False)
def migrate_legacy_plugins(context: Context, request: Request) -> MigrationResult:
    """Disable the two legacy plugins, once. The plugin calls this whenever it has started a worker."""
    return {
        "switched_off": legacy_plugins.migrate_once(Profile(context.home, context.host.get_installation()["profile"]))
    }


def _describe_home_limitations(home: Home) -> list[Message]:
    database = find_sqlite_back_end(home)
    limitations = [Message("hosts.sqlite-back-end", path=database)] if database else []
    return limitations + pending.list_redaction_notices(home)
