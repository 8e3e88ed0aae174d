"""How long the panel and the home page take to show their first rows, against the time with only 20.

Timed in the page, from the click until the frame that shows the first row, on a fresh page each time.
"""

import tempfile
from pathlib import Path
from statistics import median

import floors
from in_host import create_wide_web_home
from report import Figure

from support import rig, synthetic
from support.gui import Gui, launch_chromium, make_web_home

PAGES = "Until the first rows show, in ms"
RUN_COUNT = 3
BASELINE_COUNT = 20
EVENTS_PER_CHILD = 15
TEAMMATE_COUNT = 8

PANEL_BUTTON, PANEL_ROW = ".custodian-trigger", ".custodian-panel fieldset"
HOME_PAGE_BUTTON, HOME_PAGE_ROW = "role=button[name='Custodian' s]", ".custodian-page fieldset"

_OPEN = """([button, row]) => new Promise((done) => {
  const start = performance.now()
  const painted = () => setTimeout(() => done(performance.now() - start))
  const look = () => (document.querySelector(row) ? painted() : requestAnimationFrame(look))
  button.click()
  requestAnimationFrame(look)
})"""
_IDLE = "() => new Promise((done) => requestIdleCallback(() => requestAnimationFrame(() => setTimeout(done))))"


def _measure_opening(gui, button, row):
    element = gui.page.wait_for_selector(button)
    gui.page.evaluate(_IDLE)
    elapsed_ms = gui.page.evaluate(_OPEN, [element, row])
    gui.context.close()
    return elapsed_ms


def _write_conversation(home, children):
    parent = synthetic.Log(home)
    model = synthetic.Log(home, parent.id).grow(10)
    for n in range(children):
        parent.grow(EVENTS_PER_CHILD * n)
        parent.spawn(f"job-{n}", f"mate-{n}" if n < TEAMMATE_COUNT else None, model)
    parent.grow(EVENTS_PER_CHILD * children).save()
    return parent.id


def measure_panel():
    """Yield the panel's opening times, measured after the header button has prefetched the list."""
    with tempfile.TemporaryDirectory() as scratch_directory:
        root = Path(scratch_directory)
        home = synthetic.Home(root, scratch_directory, seed=0, result_lines=165)
        sessions = {
            f"With {children} children": _write_conversation(home, children) for children in (BASELINE_COUNT, 2000)
        }
        make_web_home(root)
        times = {title: [] for title in sessions}
        with rig.run_web_host(root) as url, launch_chromium() as browser:
            gui = Gui(browser, url)
            for title, session in sessions.items():
                gui.call_host_api("session/rename", sessionId=session, title=title)
            gui.context.close()
            for title in [*sessions] * RUN_COUNT:
                gui = Gui(browser, url)
                with gui.page.expect_request_finished(lambda request: "agent-manager/list" in request.url):
                    gui.open_conversation(title)
                times[title].append(_measure_opening(gui, PANEL_BUTTON, PANEL_ROW))
    few, many = (median(runs) for runs in times.values())
    yield Figure(PAGES, "The panel, with 20 children", few)
    yield Figure(PAGES, "The panel, with 2,000", many, 2 * few)


def _measure_home_page_opening(root):
    times = []
    with rig.run_web_host(root) as url, launch_chromium() as browser:
        for _ in range(RUN_COUNT):
            gui = Gui(browser, url)
            # The host fills its own sidebar first, which on a wide home takes seconds.
            gui.page.get_by_role("treeitem").first.wait_for(timeout=120_000)
            times.append(_measure_opening(gui, HOME_PAGE_BUTTON, HOME_PAGE_ROW))
    return median(times)


def measure_home_page(seed):
    with create_wide_web_home(BASELINE_COUNT, seed) as root:
        few = _measure_home_page_opening(root)
    yield Figure(PAGES, "The home page, with 20 conversations", few)
    with create_wide_web_home(5000, seed) as root:
        sessions = median(floors.measure_command(root, "sessions").ms for _ in range(3))
        yield Figure(PAGES, "The home page, with 5,000", _measure_home_page_opening(root), 2 * few + sessions)
