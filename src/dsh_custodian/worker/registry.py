"""Finding an operation by its declared name, and converting untyped JSON into its request."""

import pkgutil
from functools import cache
from importlib import import_module
from typing import Any

import msgspec
import msgspec.inspect

from dsh_custodian import operations
from dsh_custodian.errors import CustodianError
from dsh_custodian.operations import Operation
from dsh_custodian.retention import operations as retention_operations


@cache
def load_operations() -> dict[str, Operation[Any, Any]]:
    """Return every declared operation, sorted by name."""
    module_names = (f"{operations.__name__}.{module.name}" for module in pkgutil.iter_modules(operations.__path__))
    modules = [*map(import_module, module_names), retention_operations]
    declared = {
        value.name: value for module in modules for value in vars(module).values() if isinstance(value, Operation)
    }
    return dict(sorted(declared.items()))


def find_operation(name: str) -> Operation[Any, Any]:
    if name not in load_operations():
        raise CustodianError("bad-request", "requests.bad-request.operation", name=name)
    return load_operations()[name]


def parse_request[Request: msgspec.Struct](request_type: type[Request], arguments: object) -> Request:
    """Validate the arguments of a page, a model or another process.

    Models often send null for an optional argument, and one value for a list. Both are accepted.
    """
    if not isinstance(arguments, dict):
        raise CustodianError("bad-request", "requests.bad-request.not-an-object")
    fields = {field.name: field for field in msgspec.structs.fields(request_type)}
    if unknown_names := arguments.keys() - fields.keys():
        known_names = list(fields) or ["-"]
        raise CustodianError("bad-request", "requests.bad-request.unknown", name=min(unknown_names), known=known_names)
    values = {
        name: [value] if _is_list_type(fields[name].type) and not isinstance(value, list) else value
        for name, value in arguments.items()
        if value is not None
    }
    try:
        return msgspec.convert(values, request_type)
    except msgspec.ValidationError as error:
        raise CustodianError("bad-request", "requests.bad-request.type", cause=str(error)) from None


def _is_list_type(annotation: object) -> bool:
    info = msgspec.inspect.type_info(annotation)
    if isinstance(info, msgspec.inspect.Metadata):  # a field with a description
        info = info.type
    alternatives = info.types if isinstance(info, msgspec.inspect.UnionType) else (info,)
    return any(isinstance(alternative, msgspec.inspect.ListType) for alternative in alternatives)
