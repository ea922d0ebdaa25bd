"""Opens a plan's tabs in one browser, and takes turns at their steps."""

import heapq
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from selenium.common import NoSuchWindowException, WebDriverException
from selenium.webdriver.remote.file_detector import UselessFileDetector
from urllib3.exceptions import HTTPError

from flowtruth.common.system import wait_until
from flowtruth.groundtruth.browser.chromium import Chromium
from flowtruth.groundtruth.browser.failures import describe
from flowtruth.groundtruth.browser.plan import Browsing
from flowtruth.groundtruth.browser.steps import Visitor

TICK_SECONDS = 0.05
LINGER_SECONDS = 1.0  # for the answers to the last steps


@dataclass
class Outcome:
    ended: Literal["finished", "interrupted", "crashed"] = "finished"
    problems: list[str] = field(default_factory=list)


def open_tabs(browser: Chromium, plan: Browsing, seed: int, folder: Path) -> list[Visitor]:
    """Tabs in contexts of their own share no connection. A lone tab keeps the default context."""
    tools, first = browser.tools, browser.driver.current_window_handle
    browser.driver.file_detector = UselessFileDetector()
    separate = plan.contexts == "separate" and len(plan.tabs) > 1
    visitors: list[Visitor] = []
    for tab in plan.tabs:
        target = first
        if separate or visitors:
            context = tools.ask("Target.createBrowserContext") if separate else {}
            made = tools.ask("Target.createTarget", url="about:blank", newWindow=True, **context)
            target = made["targetId"]
        browser.witness.note("tab", name=tab.name, target=target)
        visitors.append(Visitor(browser, tab, target, seed, plan.patience, folder))
    if separate:
        tools.ask("Target.closeTarget", targetId=first)
    targets = {visitor.target for visitor in visitors}
    wait_until(lambda: targets <= browser.witness.sessions.keys(), "the tabs to open")
    return visitors


def _complaint(error: Exception) -> str:
    if isinstance(error, HTTPError):
        return "chromedriver does not answer"
    text = error.msg if isinstance(error, WebDriverException) else describe(error)
    return (text or "").partition("\n")[0].split("; For documentation")[0] or type(error).__name__


def drive(
    browser: Chromium,
    visitors: list[Visitor],
    seconds: float | None,
    interrupted: Callable[[], bool],
    watched: bool = False,
) -> Outcome:
    """Play for `seconds`, or else to the last step, or if `watched` until the windows close."""
    outcome, now = Outcome(), time.monotonic()
    deadline = now + (math.inf if seconds is None else seconds)
    visits = [visitor.visit(endless=seconds is not None) for visitor in visitors]
    turns, current = [(now, number) for number in range(len(visits))], None
    while (now := time.monotonic()) < deadline:
        if interrupted():
            outcome.ended = "interrupted"
            break
        if browser.tools.gone.is_set() or not browser.witness.pages:
            outcome.ended = "finished" if watched and not browser.witness.pages else "crashed"
            break
        if not turns and not watched and (seconds is None or len(outcome.problems) == len(visits)):
            deadline = min(deadline, now + LINGER_SECONDS)
        if not turns or turns[0][0] > now:
            time.sleep(min(TICK_SECONDS, turns[0][0] - now if turns else math.inf))
            continue
        number = heapq.heappop(turns)[1]
        try:
            if current != number:
                browser.driver.switch_to.window(visitors[number].target)
            current = number
            if (pause := next(visits[number], None)) is not None:
                heapq.heappush(turns, (time.monotonic() + pause, number))
        except Exception as error:
            current = None
            was_closed = watched and isinstance(error, NoSuchWindowException)
            if not (was_closed or browser.tools.gone.wait(TICK_SECONDS)):
                outcome.problems.append(f"tab {visitors[number].tab.name}: {_complaint(error)}")
    if outcome.ended == "crashed":
        outcome.problems.append("the browser crashed; what it had done until then is kept")
    return outcome
