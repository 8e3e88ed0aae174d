"""Runs each requested command line in a fork of this process, so that the product is imported only once.

A request is one line of JSON on standard input. The response is one line with the exit status.
"""

import gc
import importlib
import json
import os
import pkgutil
import signal
import sys
import traceback

import dsh_custodian
from dsh_custodian.cli import main
from dsh_custodian.installer.bundle import collect_from_environment

TIMEOUT_SECONDS = 120


def import_product_modules():
    for module in pkgutil.walk_packages(dsh_custodian.__path__, "dsh_custodian."):
        is_for_another_system = "win" in module.name or "macos" in module.name
        if not is_for_another_system and not module.name.endswith("__main__"):
            importlib.import_module(module.name)


def run_request(request):
    """Run the command line with the arguments, environment and standard streams in `request`, and return its status."""
    signal.alarm(TIMEOUT_SECONDS)
    os.dup2(os.open(request["stdin"], os.O_RDONLY), 0)
    os.dup2(os.open(request["stdout"], os.O_WRONLY), 1)
    os.dup2(os.open(request["stderr"], os.O_WRONLY), 2)
    os.environ.clear()
    os.environ.update(request["env"])
    try:
        return main(request["arguments"])
    except SystemExit as exit:
        return exit.code
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()
        sys.stderr.flush()


def serve_requests():
    import_product_modules()
    collect_from_environment()  # cached, so that each `install` need not build the bundle again
    gc.freeze()  # otherwise a garbage collection in a fork would copy every memory page
    for line in sys.stdin:
        child_pid = os.fork()
        if child_pid == 0:
            os._exit(run_request(json.loads(line)))
        _, status = os.waitpid(child_pid, 0)
        print(os.waitstatus_to_exitcode(status), flush=True)


if __name__ == "__main__":
    serve_requests()
