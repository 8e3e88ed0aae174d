"""The Windows back ends. These modules are importable only on Windows."""
