"""Consent covers a list of effects, and their contents.

A plan names everything that it destroys, stops or drops. The user sees the effects of a dry run, and their keys come
back as `agreed`. The change runs only if the plan that is made under the leases has no other effect.

The key of an effect that destroys a session ends with a version of that session's content, so the consent lapses when
the session gains a message. A key without a version agrees to any content.
"""

from collections.abc import Callable, Collection, Iterable
from typing import TypedDict

import msgspec

from dsh_custodian.errors import CustodianError
from dsh_custodian.messages import Message

_VERSION_SEPARATOR = "@v"


class Effect(TypedDict):
    """One line of a question."""

    key: str
    text: Message


class PlanResult(TypedDict):
    """The result of an operation that has a dry run."""

    dry_run: bool
    effects: list[Effect]


class Request(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The base of every request. Unknown fields are refused, so that a misspelt `dry_run` deletes nothing."""


class ConsentRequest(Request, frozen=True, kw_only=True):
    dry_run: bool = False
    agreed: list[str] | None = None  # None if the user wants no question

    def get_agreed_keys(self) -> frozenset[str] | None:
        return None if self.agreed is None else frozenset(self.agreed)


def add_version(key: str, version: str) -> str:
    return f"{key}{_VERSION_SEPARATOR}{version}"


def strip_version(key: str) -> str:
    return key.rpartition(_VERSION_SEPARATOR)[0] or key


def get_keys(effects: Iterable[Effect]) -> list[str]:
    return [effect["key"] for effect in effects]


def require_consent(effects: Iterable[Effect], agreed_keys: Collection[str] | None) -> None:
    """Raise `plan-changed` if any of `effects` is not agreed. None for `agreed_keys` agrees to everything."""
    if agreed_keys is None:
        return
    new_effects = [effect for effect in effects if not is_agreed(effect["key"], agreed_keys)]
    if new_effects:
        raise CustodianError("plan-changed", "transaction.plan-changed", new=[effect["text"] for effect in new_effects])


def is_agreed(key: str, agreed_keys: Collection[str]) -> bool:
    return key in agreed_keys or strip_version(key) in agreed_keys


def run_with_consent[OperationRequest: ConsentRequest, Result: PlanResult](
    run: Callable[[OperationRequest], Result], request: OperationRequest, ask: Callable[[Result, bool], None]
) -> Result:
    """Plan, ask, and run what was agreed. If the plan has grown in the meantime, ask again with the new effects marked.

    `ask` receives the plan and whether this is a repeated question. It returns for a yes, and raises for anything else.
    """
    agreed_keys: list[str] | None = None
    while True:
        plan = run(msgspec.structs.replace(request, dry_run=True))
        if agreed_keys is not None:
            plan["effects"] = _mark_new_effects(plan["effects"], frozenset(agreed_keys))
        if plan["effects"]:
            ask(plan, agreed_keys is not None)
        agreed_keys = get_keys(plan["effects"])
        try:
            return run(msgspec.structs.replace(request, agreed=agreed_keys))
        except CustodianError as error:
            if error.code != "plan-changed":
                raise


def _mark_new_effects(effects: list[Effect], agreed_keys: Collection[str]) -> list[Effect]:
    """Return `effects` with the new ones first and marked."""
    new_effects: list[Effect] = [
        {"key": effect["key"], "text": Message("transaction.new-effect", effect=effect["text"])}
        for effect in effects
        if effect["key"] not in agreed_keys
    ]
    return new_effects + [effect for effect in effects if effect["key"] in agreed_keys]
