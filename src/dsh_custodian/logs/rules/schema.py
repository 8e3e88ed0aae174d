"""Combinators for rules that validate a JSON value and coerce it to a schema.

A rule returns its argument itself if that is valid. Otherwise it records a defect and returns a repaired copy, or it
raises `SchemaError`, which an enclosing rule may handle.

Rules run in Python, which is slow for the many rows that are valid. So a rule can also have a valid type: a msgspec
type, composed by the same combinators, that matches only values which the rule returns unchanged. It need not match
all of them. A value that matches it can skip the rule.
"""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, Union
from weakref import WeakKeyDictionary

import msgspec

from dsh_custodian.logs.rules.defects import DefectKind, DefectLog

Rule = Callable[[Any, DefectLog], Any]
MISSING = object()  # the value that a rule receives for an absent required field


class _Tag(NamedTuple):
    """The field and the value by which a union selects one of its object types."""

    field: str
    value: str


# Each returns the valid type of its rule, or None. Types are built on demand, since a log uses few of the rules.
_type_builders: WeakKeyDictionary[Rule, Callable[[_Tag | None], Any]] = WeakKeyDictionary()


class SchemaError(Exception):
    """The value violates the rule, and the rule has no repair for it."""


class OptionalField(NamedTuple):
    """A field that may be absent. If it violates `rule`, it is removed, which is a defect of `kind`."""

    rule: Rule
    kind: DefectKind = DefectKind.BAD_VALUE


def build_valid_type(rule: Rule, tag: _Tag | None = None) -> Any:
    """Return the valid type of `rule`, or None if it has none. With `tag`, the type is a member of a tagged union."""
    build_type = _type_builders.get(rule)
    return build_type(tag) if build_type else None


def matches_type(value: Any, valid_type: Any) -> bool:
    if valid_type is None:
        return False
    try:
        msgspec.convert(value, valid_type)
    except ValueError:
        return False
    return True


def is_valid(value: Any, rule: Rule) -> bool:
    """Return whether `rule` leaves `value` unchanged."""
    try:
        return rule(value, DefectLog()) is value
    except SchemaError:
        return False


def typed_like(rule: Rule, stricter_rule: Rule) -> Rule:
    """Return `rule` with the valid type of `stricter_rule`. It must leave unchanged every value that that one does."""
    _type_builders[rule] = lambda tag: build_valid_type(stricter_rule, tag)
    return rule


def satisfying(predicate: Callable[[Any], bool], valid_type: Any = None) -> Rule:
    """Return a rule that accepts the values for which `predicate` is true."""

    def check(value: Any, defects: DefectLog) -> Any:
        if not predicate(value):
            raise SchemaError
        return value

    _type_builders[check] = lambda tag: None if tag else valid_type
    return check


def _integer_from(minimum: int) -> Rule:
    """Return a rule for the integers from `minimum` up that JavaScript represents exactly."""
    valid_type = Annotated[int, msgspec.Meta(ge=minimum, lt=2**53)]
    return satisfying(lambda value: type(value) is int and minimum <= value < 2**53, valid_type)


ANY = satisfying(lambda value: value is not MISSING)
_type_builders[ANY] = lambda tag: _build_struct({}, tag, is_closed=False) if tag else Any
NOTHING = satisfying(lambda value: False)
STRING = satisfying(lambda value: type(value) is str, str)
NONEMPTY = satisfying(lambda value: type(value) is str and value != "", Annotated[str, msgspec.Meta(min_length=1)])
BOOLEAN = satisfying(lambda value: type(value) is bool, bool)
TRUE = satisfying(lambda value: value is True, Literal[True])
INTEGER = _integer_from(1 - 2**53)
COUNT = _integer_from(0)
POSITIVE = _integer_from(1)
NUMBER = satisfying(lambda value: type(value) in (int, float))
NONNEGATIVE = satisfying(lambda value: type(value) in (int, float) and value >= 0)
COUNT_OR_NULL = satisfying(
    lambda value: value is None or (type(value) is int and value >= 0), Annotated[int, msgspec.Meta(ge=0)]
)
OBJECT = satisfying(lambda value: isinstance(value, dict), dict)
ARRAY = satisfying(lambda value: type(value) is list, list)


def one_of(*allowed: str | int) -> Rule:
    return satisfying(lambda value: type(value) is not bool and value in allowed, Literal[allowed])


def with_default(rule: Rule, default: object, kind: DefectKind = DefectKind.BAD_VALUE) -> Rule:
    """Return a rule that replaces a missing or invalid value by `default`, and records a defect of `kind`."""

    def coerce(value: Any, defects: DefectLog) -> Any:
        try:
            return rule(value, defects)
        except SchemaError:
            defects.add(kind)
            return default

    return typed_like(coerce, rule)


def all_of(*rules: Rule) -> Rule:
    """Return a rule that applies each of `rules` to the result of the previous one."""

    def coerce(value: Any, defects: DefectLog) -> Any:
        for rule in rules:
            value = rule(value, defects)
        return value

    return coerce


def list_of(rule: Rule, *, min_length: int = 0, max_length: int | None = None) -> Rule:
    def coerce(members: Any, defects: DefectLog) -> Any:
        if type(members) is not list or len(members) < min_length or (max_length and len(members) > max_length):
            raise SchemaError
        result = members
        for index, member in enumerate(members):
            coerced = rule(member, defects)
            if coerced is not member:
                if result is members:
                    result = list(members)
                result[index] = coerced
        return result

    def build_type(tag: _Tag | None) -> Any:
        member_type = None if tag else build_valid_type(rule)
        length = msgspec.Meta(min_length=min_length, max_length=max_length)
        return member_type and Annotated[list[member_type], length]  # type: ignore[valid-type]

    _type_builders[coerce] = build_type
    return coerce


def tagged_by(field: str, rules: Mapping[str, Rule], other: Rule | None = None) -> Rule:
    """Return a rule for an object whose `field` selects one of `rules`, or else `other`."""

    def coerce(value: Any, defects: DefectLog) -> Any:
        tag = value.get(field) if isinstance(value, dict) else None
        rule = rules.get(tag, other) if type(tag) is str and tag else None
        if rule is None:
            raise SchemaError
        return rule(value, defects)

    def build_type(tag: _Tag | None) -> Any:
        member_types = [build_valid_type(rule, _Tag(field, value)) for value, rule in rules.items() if not tag]
        structs = tuple(filter(None, member_types))
        return Union[structs] if len(structs) > 1 else None  # noqa: UP007  # outside a union, msgspec requires no tag

    _type_builders[coerce] = build_type
    return coerce


def closed_object(**fields: Rule | OptionalField) -> Rule:
    """Return a rule for an object with `fields`, which removes any other field."""
    return _build_object_rule(fields, is_closed=True)


def open_object(**fields: Rule | OptionalField) -> Rule:
    """Return a rule for an object with `fields`, which allows other fields."""
    return _build_object_rule(fields, is_closed=False)


def _build_object_rule(fields: Mapping[str, Rule | OptionalField], *, is_closed: bool) -> Rule:
    required = [(name, rule) for name, rule in fields.items() if not isinstance(rule, OptionalField)]
    optional = [(name, *rule) for name, rule in fields.items() if isinstance(rule, OptionalField)]
    field_names = frozenset(fields)

    def coerce(value: Any, defects: DefectLog) -> Any:
        if not isinstance(value, dict):
            raise SchemaError
        result = value
        for name, rule in required:
            member = value.get(name, MISSING)
            coerced = rule(member, defects)
            if coerced is not member:
                result = result | {name: coerced}
        for name, rule, kind in optional:
            if name not in value:
                continue
            try:
                coerced = rule(value[name], defects)
            except SchemaError:
                defects.add(kind)
                result = omit_keys(result, name)
                continue
            if coerced is not value[name]:
                result = result | {name: coerced}
        if is_closed and not field_names.issuperset(value):
            extra_names = sorted(value.keys() - field_names)
            defects.add(DefectKind.EXTRA_FIELD, *extra_names)
            result = omit_keys(result, *extra_names)
        return result

    _type_builders[coerce] = lambda tag: _build_struct(fields, tag, is_closed=is_closed)
    return coerce


def _build_struct(fields: Mapping[str, Rule | OptionalField], tag: _Tag | None, *, is_closed: bool) -> Any:
    """Return the valid type of an object, or None if a required field has none. Such an optional one must be absent."""
    struct_fields: list[Any] = []
    for name, rule in fields.items():
        if isinstance(rule, OptionalField):
            struct_fields.append((name, build_valid_type(rule.rule) or msgspec.UnsetType, msgspec.UNSET))
        elif tag and name == tag.field:
            if not matches_type(tag.value, build_valid_type(rule)):
                return None
        elif field_type := build_valid_type(rule):
            struct_fields.append((name, field_type))
        else:
            return None
    tag_field, tag_value = tag or (None, None)
    return msgspec.defstruct(
        "Valid", struct_fields, kw_only=True, forbid_unknown_fields=is_closed, tag_field=tag_field, tag=tag_value
    )


def omit_keys(value: dict[str, Any], *keys: str) -> dict[str, Any]:
    """Return a copy of `value` without `keys`."""
    return {key: member for key, member in value.items() if key not in keys}
