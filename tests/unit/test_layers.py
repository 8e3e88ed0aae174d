"""Imports point one way: from the entry points through the operations to the log format."""

import ast
from pathlib import Path

import dsh_custodian

PACKAGE_DIRECTORY = Path(dsh_custodian.__file__).parent
# From lowest to highest, as in docs/contributing/architecture.md.
LAYERS = [
    {"__init__", "text"},
    {"messages"},
    {"errors"},
    {"platform", "settings"},
    {"fs"},
    {"logs"},
    {"home"},
    {"state"},
    {"processes", "sample"},
    {"transaction"},
    {"planning"},
    {"doctor", "installer"},
    {"operations"},
    {"retention"},
    {"worker"},
    {"cli"},
    {"__main__"},
]


def list_imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_package_imports_only_from_lower_layers():
    layer_indexes = {name: index for index, names in enumerate(LAYERS) for name in names} | {"__version__": 0}
    violations = []
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        importer = path.relative_to(PACKAGE_DIRECTORY).parts[0].removesuffix(".py")
        imported = {name.split(".")[1] for name in list_imports(path) if name.startswith("dsh_custodian.")} - {importer}
        violations += [f"{path} imports {name}" for name in imported if layer_indexes[name] >= layer_indexes[importer]]

    assert violations == []


def test_no_operation_module_imports_another():
    paths = list((PACKAGE_DIRECTORY / "operations").glob("*.py"))
    prefixes = tuple(f"dsh_custodian.operations.{path.stem}." for path in paths)

    assert len(paths) > 1
    assert [(path.name, name) for path in paths for name in list_imports(path) if f"{name}.".startswith(prefixes)] == []
