"""Run the demo, tests or benchmarks, or build the bundle. It needs only Python: dependencies are installed into .venv.

python dev.py demo
python dev.py test [--quick | --exhaustive] [pytest's arguments]
python dev.py benchmark [--help]
python dev.py bundle [DIRECTORY]
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent
PYTHON = CHECKOUT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
# The markers of the tests that --quick excludes.
SLOW_MARKERS: tuple[str, ...] = ("slow", "browser", "packaging", "pnpm")


def run_command(*command: object, cwd: Path = CHECKOUT) -> None:
    """Run `command`, and exit with its status if it fails."""
    if status := subprocess.call([str(argument) for argument in command], cwd=cwd):
        sys.exit(status)


def install_checkout(extras: str = "") -> None:
    """Create .venv if it is missing, and install this checkout into it with `extras`, such as "[test]"."""
    if not PYTHON.exists():
        venv.create(CHECKOUT / ".venv", with_pip=True, symlinks=os.name != "nt")
    run_command(PYTHON, "-m", "pip", "install", "--quiet", "--editable", f".{extras}")
    run_command(PYTHON, "-m", "compileall", "-q", "src")


def ensure_program(program: str) -> str | None:
    """Return the path of `program`, or None. If it is missing and apt-get needs no password, install it first."""
    can_install = sys.platform == "linux" and shutil.which("apt-get") and os.geteuid() == 0
    if not shutil.which(program) and can_install:
        run_command("apt-get", "update", "-qq")
        run_command("apt-get", "install", "-qq", "--yes", program)
    return shutil.which(program)


def ensure_browser() -> None:
    if not (os.environ.get("CHROMIUM") or ensure_program("chromium")):
        run_command(PYTHON, "-m", "playwright", "install", "chromium")


def run_demo(arguments: list[str]) -> None:
    install_checkout()
    run_command(PYTHON, "-m", "dsh_custodian", "demo", *arguments)


def run_tests(arguments: list[str]) -> None:
    install_checkout("[test]")
    if "--quick" in arguments:
        arguments.remove("--quick")
        excluded_markers = SLOW_MARKERS
    else:
        excluded_markers = ensure_test_programs()
    selection = ["-m", " and ".join(f"not {marker}" for marker in excluded_markers)] if excluded_markers else []
    run_command(PYTHON, "-m", "pytest", "--numprocesses=auto", "--dist=worksteal", *selection, *arguments)


def ensure_test_programs() -> tuple[str, ...]:
    """Install the programs that the tests need, and return the markers of the tests that still cannot run."""
    ensure_browser()
    ensure_program("git")
    if npm := ensure_program("npm"):
        # Not `npm ci`, which requires the lock file to list pnpm's binaries for every system.
        run_command(npm, "install", "--no-save", "--no-audit", "--no-fund", "--loglevel=error", cwd=CHECKOUT / "plugin")
    elif not os.environ.get("CI"):
        print("npm is not installed, so the tests that need pnpm are left out.")
        return ("pnpm",)
    return ()


def run_benchmarks(arguments: list[str]) -> None:
    install_checkout("[test]")
    ensure_browser()
    if not ensure_program("zstd"):
        sys.exit("Install the zstd program first: the baselines are timed with it.")
    product_environment = CHECKOUT / ".venv" / "product"
    venv.create(product_environment, symlinks=True)
    run_command(PYTHON, "-m", "pip", "--python", product_environment, "install", "--quiet", "--editable", ".")
    run_command(PYTHON, "benchmarks/run.py", *arguments)


def build_bundle(arguments: list[str]) -> None:
    install_checkout("[bundle]")
    run_command(PYTHON, "packaging/build_bundle.py", *(Path(directory).absolute() for directory in arguments))


if __name__ == "__main__":
    if sys.version_info < (3, 12):  # noqa: UP036
        sys.exit("dsh-custodian needs Python 3.12 or newer.")
    tasks = {"demo": run_demo, "test": run_tests, "benchmark": run_benchmarks, "bundle": build_bundle}
    if not (sys.argv[1:] and sys.argv[1] in tasks):
        sys.exit(__doc__)
    tasks[sys.argv[1]](sys.argv[2:])
