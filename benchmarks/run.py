"""Time the commands, tools, routes and pages on freshly seeded homes, and print Markdown tables.

Needs the test dependencies, the `zstd` program and Chromium, on Linux or macOS. Exits 1 if a budget is missed.
The small and chatty homes have no budgets of their own: the same formulas are shown for comparison.
"""

import argparse
import compileall
import random
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import commands
import floors
import in_host
import janitor
import pages
import real_home
import scaling
import whole_home
from report import Figure, Report

import dsh_custodian
from support import synthetic

HOMES = ("small", "typical", "chatty", "large", "wide-500", "wide-5000")
DEFAULT_HOMES = ("typical", "large", "wide-500", "wide-5000")
WITHOUT_BUDGETS = ("small", "chatty")
PARTS = (
    "commands",
    "tools",
    "routes",
    "whole-home",
    "real-home",
    "scaling",
    "stop-all",
    "host",
    "home-page",
    "panel",
    "janitor",
)
LARGE_CONVERSATION_PARTS = {"commands", "tools", "routes"}
ANY_HOME = "Took"  # the column of a figure that belongs to no home


def measure_large_conversation(preset, args):
    rounds = args.rounds or (3 if preset == "large" else 7)
    with floors.create_seeded_home(preset, args.seed) as (root, home_info):
        if "commands" in args.parts:
            yield from commands.measure_commands(root, home_info, preset, rounds)
        if "tools" in args.parts:
            yield from in_host.measure_tools(root, home_info, rounds)
        if "routes" in args.parts:
            yield from in_host.measure_routes(root, home_info, rounds)


def measure_wide_home(preset, args, costs_by_home):
    is_narrow = preset == "wide-500"
    if "whole-home" in args.parts:
        costs = costs_by_home[preset] = whole_home.measure_runs(preset, args.seed)
        yield from whole_home.make_figures(costs, is_narrow=is_narrow, baseline_costs=costs_by_home.get("wide-500"))
    if "host" in args.parts and is_narrow:
        yield from whole_home.measure_host(args.seed)
    if "home-page" in args.parts and not is_narrow:
        yield from pages.measure_home_page(args.seed)


def collect_figures(args):
    """Yield each figure with the name of its column."""
    costs_by_home = {}
    for preset in (home for home in HOMES if home in args.homes):
        is_wide = preset in synthetic.WIDE_PRESETS
        if is_wide:
            for figure in measure_wide_home(preset, args, costs_by_home):
                yield ANY_HOME if figure.table == pages.PAGES else preset, figure
        if not is_wide and LARGE_CONVERSATION_PARTS.intersection(args.parts):
            yield from ((preset, figure) for figure in measure_large_conversation(preset, args))
    if "real-home" in args.parts:
        yield from ((ANY_HOME, figure) for figure in real_home.measure_doctor(args.seed, args.rounds or 3))
    if "scaling" in args.parts:
        yield from scaling.measure_scaling(args.seed)
    if "stop-all" in args.parts:
        yield from ((ANY_HOME, figure) for figure in in_host.measure_stop_all())
    if "panel" in args.parts:
        yield from ((ANY_HOME, figure) for figure in pages.measure_panel())
    if "janitor" in args.parts:
        for row in janitor.measure_janitor():
            yield ANY_HOME, Figure("The janitor, in ms", row["name"].capitalize(), row["took_ms"], row["budget_ms"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--homes", nargs="*", choices=HOMES, default=DEFAULT_HOMES)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, help="default: 7, and 3 on large")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    args = parser.parse_args()
    # As an installed wheel is, even where PYTHONDONTWRITEBYTECODE is set.
    compileall.compile_dir(Path(dsh_custodian.__file__).parent, quiet=1)
    report, missed, start_time = Report(), [], time.monotonic()
    try:
        for column, figure in collect_figures(args):
            print(
                f"{time.monotonic() - start_time:4.0f} s  {column}: {figure.row}: {figure.format_cell()}",
                file=sys.stderr,
            )
            report.add(column, figure)
            if figure.is_over and column not in WITHOUT_BUDGETS:
                missed.append(f"{figure.row} ({column})")
    finally:
        print(f"Seed {args.seed}.\n\n{report.render_markdown()}\n")
    print(f"Over budget: {'; '.join(missed)}." if missed else "Every budget is met.")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
