"""`flowtruth control`: classify and mark in a network that the user built."""

import os
import signal
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from pydantic import Field

from flowtruth.classifier.backoff import ShortBackoff
from flowtruth.classifier.controller import DEFAULT_SOCKET, RYU_APP, OwnController
from flowtruth.classifier.policy import Policy
from flowtruth.classifier.queues import Tree
from flowtruth.classifier.rules import ANSWER_SECONDS, Disconnected, Rules, setup
from flowtruth.common.errors import FlowtruthError, RunError
from flowtruth.common.files import hand_over, make_folder
from flowtruth.common.settings import Rate, Settings

MEND_SECONDS = 0.5
PathLike = str | os.PathLike[str]


class Bottleneck(Settings):
    """The interfaces whose outgoing packets are to wait in the policy's queues."""

    interfaces: Sequence[str]
    rate: Rate = Field(ge=32e3, le=1e12)
    queue: int = Field(200, ge=10, le=1_000_000)
    replace_qdisc: bool = False

    def trees(self, policy: Policy) -> list[Tree]:
        shape = (self.rate, self.queue, policy, self.replace_qdisc)
        return [Tree(name, *shape) for name in dict.fromkeys(self.interfaces)]


def _stop_on_signals(stack: ExitStack) -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        stack.callback(signal.signal, number, signal.signal(number, lambda *_: stop.set()))
    return stop


def _open_log(path: Path) -> IO[str]:
    """It names who talked to whom, so it is its owner's alone."""
    make_folder(path.parent)
    if not path.exists():
        path.touch(0o600)
        hand_over(path)
    return path.open("a")


def _connect(socket: Path, policy: Policy, stack: ExitStack) -> Rules:
    try:
        rules = stack.enter_context(Rules(socket, setup(policy, None)))
        rules.settle(seconds=ANSWER_SECONDS)
    except Disconnected as error:
        raise FlowtruthError(
            f"{error}; start `ryu-manager {RYU_APP} YOUR_APP`, or give --listen PORT"
        ) from None
    except RunError:
        raise FlowtruthError(
            f"the Ryu app at {socket} does not answer; it serves one `control` at a time"
        ) from None
    return rules


def _keep_mending(
    menders: Sequence[Callable[[], str | None]],
    report: Callable[[list[str]], None],
    stack: ExitStack,
) -> None:
    """On a thread, as these run programs. Each returns what it found wrong."""
    done = threading.Event()

    def attempt(mend: Callable[[], str | None]) -> str | None:
        try:
            return mend()
        except Exception as error:  # such as an interface that goes in mid-repair
            return str(error)

    def work() -> None:
        while not done.is_set():
            report(list(filter(None, map(attempt, menders))))
            done.wait(MEND_SECONDS)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    stack.callback(thread.join)
    stack.callback(done.set)


def control(
    interface: str,
    *,
    model: PathLike | None = None,
    policy: Policy | PathLike | None = None,
    bottleneck: Bottleneck | None = None,
    socket: PathLike = DEFAULT_SOCKET,
    listen: int | None = None,
    log: PathLike = "decisions.jsonl",
    metrics: str | None = None,
    show: bool = False,
    stop: threading.Event | None = None,
    on_ready: Callable[[], None] = lambda: None,
) -> None:
    """Classify the packets on `interface`, and mark their flows through the Ryu app.

    It returns when `stop` is set or, without one, on Ctrl-C, and takes its rules and queues away.
    With `listen` it runs the Ryu app itself, on that OpenFlow port of loopback. `metrics` is the
    `[HOST:]PORT` on which to offer Prometheus metrics. Without `show`, what went wrong is given as
    a warning at the end. Needs root.
    """
    if not isinstance(policy, Policy):
        policy = Policy.from_yaml(Path(policy)) if policy else Policy()
    trees = bottleneck.trees(policy) if bottleneck else []
    for tree in trees:
        tree.check()
    with ExitStack() as stack:
        own = stack.enter_context(OwnController(Path(socket), listen)) if listen else None
        # These load while the switches find the controller.
        from flowtruth.classifier import judges
        from flowtruth.classifier.decision_log import DecisionLog
        from flowtruth.classifier.live import Live
        from flowtruth.classifier.marker import Marker
        from flowtruth.classifier.status import Status
        from flowtruth.flows.ring import Ring

        judge = judges.by_model(Path(model) if model else None, policy)
        marker = Marker(judge, policy, bottleneck.rate if bottleneck else None)
        ring = stack.enter_context(Ring(interface, promiscuous=True))
        if own:
            own.wait()
        rules = _connect(Path(socket), policy, stack)
        stop = stop or _stop_on_signals(stack)
        live = Live(ring, marker, DecisionLog(stack.enter_context(_open_log(Path(log)))), rules)
        status = Status(live, policy, [tree.interface for tree in trees])
        if metrics:
            status.serve(metrics, stack)
        menders: list[Callable[[], str | None]] = [ring.mend]
        menders += [stack.enter_context(tree).mend for tree in trees]
        menders.append(stack.enter_context(ShortBackoff(lambda: live.switches)).mend)
        _keep_mending(menders, live.errors.update, stack)
        if show:
            status.show(stack)
        on_ready()
        live.run(stop, status.refresh)
        if not show:
            status.warn_of_trouble()
