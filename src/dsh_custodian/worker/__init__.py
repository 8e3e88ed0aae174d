"""The Python process beside a running host, and how the plugin and the command line reach it."""
