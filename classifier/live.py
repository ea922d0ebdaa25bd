"""The live loop: from a ring's packets to marks in the switches. No packet waits for it."""

import select
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress

from flowtruth.classifier.decision_log import DecisionLog
from flowtruth.classifier.marker import Marker
from flowtruth.classifier.rules import ANSWER_SECONDS, Disconnected, Rules
from flowtruth.common.errors import RunError
from flowtruth.flows.ring import Ring

IDLE_MS = 100
RETRY_SECONDS = 0.1
RECONCILE_SECONDS = 1.0  # after a switch has refused a rule


class Live:
    """It outlives the controller, and brings the marks back when that or a switch returns."""

    def __init__(self, ring: Ring, marker: Marker, log: DecisionLog, rules: Rules) -> None:
        self.ring, self.marker, self._log = ring, marker, log
        self.rules: Rules | None = rules
        self.errors: Counter[str] = Counter()
        self._reconnect = rules.anew
        self._connect_at = 0.0
        self._reconcile_at: float | None = None

    @property
    def switches(self) -> frozenset[int]:
        """Those that are connected."""
        rules = self.rules
        return rules.switches if rules else frozenset()

    def run(self, stop: threading.Event, tick: Callable[[], None] = lambda: None) -> None:
        """Until `stop` is set. `tick` is called after each batch."""
        while not stop.is_set():
            self._step(IDLE_MS)
            tick()
        self._step(0)
        if rules := self.rules:
            try:
                rules.send([], setup=None)  # so that the rules are gone when we are
                rules.settle(seconds=ANSWER_SECONDS)
            except RunError as error:
                self.errors[str(error)] += 1
            self._hear(rules)
            rules.close()
        self._record(self._log.unanswered())

    def _step(self, wait_ms: int) -> None:
        rules = self.rules or self._connect()
        poll = select.poll()
        for source in (self.ring, rules) if rules else (self.ring,):
            poll.register(source, select.POLLIN)
        ready = dict(poll.poll(wait_ms))
        update = self.marker.feed(
            self.ring.read(), time.time_ns(), rules.unconfirmed if rules else 0
        )
        if not rules:
            self._log.add(0, update.entries)
            self._record({0: None})
            return
        try:
            if update.marks or update.entries:
                self._log.add(rules.next_request, update.entries)
                rules.send(update.marks)
            if rules.fileno() in ready:
                rules.receive()
        except Disconnected as error:
            self.errors[str(error)] += 1
            self.rules = None
            rules.close()
            self._record(self._log.unanswered() | rules.answers)
        self._hear(rules)

    def _connect(self) -> Rules | None:
        if time.monotonic() >= self._connect_at:
            self._connect_at = time.monotonic() + RETRY_SECONDS
            with suppress(Disconnected):
                self.rules = self._reconnect()
        return self.rules

    def _record(self, answers: Mapping[int, int | None]) -> None:
        """A full disk does not stop the marking."""
        try:
            self._log.confirm(answers)
        except OSError as error:
            self.errors[f"decisions were not logged: {error.strerror}"] += 1

    def _hear(self, rules: Rules) -> None:
        if rules.answers:
            self._record(rules.answers)
            rules.answers.clear()
        if rules.errors:
            self.errors.update(rules.errors)
            rules.errors.clear()
            self._reconcile_at = self._reconcile_at or time.monotonic() + RECONCILE_SECONDS
        if rules.fresh_switches or (self._reconcile_at and time.monotonic() > self._reconcile_at):
            rules.fresh_switches.clear()
            self._reconcile_at = None
            self.marker.forget_rules()
