"""The `dsh-custodian` program."""

import sys

# The packages whose imports may be lazy. Other libraries can depend on the side effects of theirs.
_LAZY_IMPORTERS = sys.stdlib_module_names | {"dsh_custodian", "msgspec"}


def main() -> int:
    """Run the command line. From Python 3.15, a module is imported only when the command first uses it."""
    if sys.version_info >= (3, 15):
        sys.set_lazy_imports_filter(lambda importer, _module, _names: importer.partition(".")[0] in _LAZY_IMPORTERS)
        sys.set_lazy_imports("all")
    from dsh_custodian import cli

    return cli.main()


if __name__ == "__main__":
    raise SystemExit(main())
