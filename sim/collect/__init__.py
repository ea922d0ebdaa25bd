"""`collect`: browse by a plan, and write what was browsed as labelled data sets."""

import os
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from flowtruth.common.errors import FlowtruthError
from flowtruth.common.progress import progress
from flowtruth.flows.dataset import Dataset
from flowtruth.groundtruth.browser.chromium import find_programs
from flowtruth.groundtruth.browser.plan import Plan
from flowtruth.sim.collect.folder import collecting_in, require_free
from flowtruth.sim.collect.plans import DEMO, Source, load_plan
from flowtruth.sim.requirements import missing
from flowtruth.sim.sites import hosting

PathLike = str | os.PathLike[str]
MOST_RUNS = 10_000
_PROGRAMS = {"setpriv": "util-linux", "unshare": "util-linux", "ip": "iproute2"}
_LAB_PROGRAMS = {"tc": "iproute2", "ethtool": "ethtool"}


@contextmanager
def _stopping_on_signals() -> Iterator[threading.Event]:
    """Ctrl-C, however often it is pressed, ends the browsing and not the labelling."""
    stop, signals = threading.Event(), (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    if threading.current_thread() is not threading.main_thread():
        yield stop
        return

    heeded = [number for number in signals if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in heeded}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _check(plan: Plan, visible: bool) -> None:
    if os.geteuid() != 0:
        raise FlowtruthError("capturing packets needs root; run the same command with sudo")
    if visible and not os.environ.get("DISPLAY"):
        raise FlowtruthError("--visible needs a display, and DISPLAY is not set; try `sudo -E`")
    needed = _PROGRAMS | (_LAB_PROGRAMS | hosting.programs(plan) if plan.is_local else {})
    if absent := missing(needed):
        raise FlowtruthError(
            f"this plan needs {', '.join(absent)}; run `sudo scripts/setup`, "
            f"or install the packages {' '.join(sorted(set(absent.values())))}"
        )


def collect(
    plan: Source,
    out: PathLike,
    *,
    seed: int = 0,
    runs: int = 1,
    visible: bool = False,
    browser: PathLike | None = None,
    driver: PathLike | None = None,
    changes: Mapping[str, object] = {},
) -> list[Dataset]:
    """Play a plan in Chromium, and make `out` a data set, or with `runs` one in it for each seed.

    `plan` is a `Plan`, a YAML or Python file, or "demo". `changes` sets fields by their dotted
    names, as in {"link.loss": "1%"}. Ctrl-C, a crash or a failed step keeps what was collected,
    and the manifest's `settings["problems"]` says what went wrong. Needs root.
    """
    if not 1 <= runs <= MOST_RUNS:
        raise FlowtruthError(f"--runs is {runs}; give 1 to {MOST_RUNS:,}")
    seeds, top = range(seed, seed + runs), Path(out).expanduser().resolve()
    first = load_plan(plan, seed, changes)
    folders = [top / f"seed-{number}" if runs > 1 else top for number in seeds]
    for folder in folders:
        require_free(folder)
    _check(first, visible)
    programs = find_programs(browser, driver)
    from flowtruth.sim.collect.session import Session

    datasets, seconds = [], first.duration
    with _stopping_on_signals() as stop, progress("", seconds and seconds * runs) as task:
        for number, folder in zip(seeds, folders, strict=True):
            one = load_plan(plan, number, changes) if str(plan) == DEMO else first
            task.title = f"Collecting {one.name}, seed {number}"
            with collecting_in(folder, is_private=not one.is_local):
                session = Session(one, number, programs, visible, stop, task)
                session.label(folder, session.record(folder))
            datasets.append(Dataset(folder))
            if stop.is_set():
                break
    return datasets
