"""All code that differs between Windows, macOS and Linux. No other package checks the operating system.

`posix` and `windows` are back ends, each importable only on its own system. Other packages use the remaining modules.
"""
