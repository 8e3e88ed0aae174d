from support.process_fixtures import home, run_cli  # noqa: F401
