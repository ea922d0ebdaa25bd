"""Keeps the switches' marks in step with the classes of the open flows. It does no I/O."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from flowtruth.classifier import actions
from flowtruth.classifier.actions import ACTION, FLOW, NEVER, PUT, REMOVE, STATE, TREATMENT
from flowtruth.classifier.decision_log import entry
from flowtruth.classifier.judges import Judge
from flowtruth.classifier.ledger import Ledger
from flowtruth.classifier.policing import Policer
from flowtruth.classifier.policy import POLICED, Policy, Treatment
from flowtruth.classifier.rules import Mark
from flowtruth.common.classes import UNKNOWN
from flowtruth.flows import features
from flowtruth.flows.meter import Endpoints, Meter, Step
from flowtruth.flows.native import KERNELS, Array, Kernel, grown
from flowtruth.flows.options import Options
from flowtruth.flows.records import Frames

MOST_OPEN_FLOWS = 250_000  # beyond this, flows end after CROWDED_IDLE_SECONDS of silence
CROWDED_IDLE_SECONDS = 1
CROWDED_SWEEP_NS = 250_000_000
# Beyond these, a flow's rule is put off, so that a call's does not wait behind a flood's.
MOST_RULED_FLOWS, MOST_UNCONFIRMED_MARKS = 20_000, 500
REALTIME_ALLOWANCE = 2  # real-time flows go on to this many times those limits
WAITING = Treatment(UNKNOWN)


def load_kernels() -> None:
    """So that no packet waits for the compiler. Live traffic needs no feature set of the tables."""
    for each in KERNELS:
        if not each.function.__module__.startswith(features.__name__):
            _ = each.code


def _as_record(treatment: Treatment, policy: Policy) -> tuple[int, int, int, bool]:
    scale = REALTIME_ALLOWANCE if policy.is_realtime(treatment.qos_class) else 1
    limits = scale * MOST_RULED_FLOWS, scale * MOST_UNCONFIRMED_MARKS
    return *limits, treatment.dscp, treatment.needs_rule


@dataclass
class Update:
    """What one batch of packets leads to."""

    now_ns: int
    unconfirmed: int  # earlier marks
    marks: list[Mark] = field(default_factory=list)  # in order
    entries: list[dict[str, Any]] = field(default_factory=list)  # for the decision log

    @property
    def backlog(self) -> int:
        return self.unconfirmed + len(self.marks)


class Marker:
    def __init__(
        self,
        judge: Judge,
        policy: Policy,
        link_rate: float | None = None,
        switch_of: Mapping[str, int] = {},
    ) -> None:
        self._engine, self._meter = judge.engine, Meter(table=False)
        self._policer, self._ledger = Policer(policy, link_rate), Ledger(switch_of)
        self._treatments = [
            treatment
            for wanted in judge.treatments
            for treatment in (wanted, Treatment(UNKNOWN, policy.dscp(POLICED), wanted.meter))
        ]
        self._table = np.array([_as_record(each, policy) for each in self._treatments], TREATMENT)
        self._state = np.zeros(1, STATE)
        self._state["floor"] = policy.confidence_floor
        self._crowded_ns = self._ended = 0
        self.verdicts = judge.engine.classes
        self.flows: Array = np.zeros(0, FLOW)
        self.packets = self.decisions = 0
        load_kernels()

    @property
    def open(self) -> int:
        return self._meter.begun - self._ended

    @property
    def ruled(self) -> int:
        return len(self._ledger)

    @property
    def deferred(self) -> int:
        """How often a flow has had to wait for its rule."""
        return int(self._state["deferred"][0])

    def feed(self, frames: Frames, now_ns: int, unconfirmed: int = 0) -> Update:
        """`unconfirmed` is how many earlier marks the switches have yet to confirm."""
        update = Update(now_ns, unconfirmed)
        self._take(self._meter.feed(frames) if len(frames) else self._meter.advance(now_ns), update)
        if self.open > MOST_OPEN_FLOWS and abs(now_ns - self._crowded_ns) > CROWDED_SWEEP_NS:
            self._crowded_ns = now_ns
            early_ns = int((Options.idle_timeout - CROWDED_IDLE_SECONDS) * 1e9)
            self._take(self._meter.advance(now_ns + early_ns), update)
        update.marks += self._ledger.tidy(now_ns, MOST_UNCONFIRMED_MARKS // 2 - update.backlog)
        self.decisions += len(update.entries)
        return update

    def forget_rules(self) -> None:
        """A switch has lost its rules, or refused one. Each flow's next packet asks again."""
        self.flows["renew_ns"][self.flows["renew_ns"] != NEVER] = NEVER + 1

    def describe(self, slot: int) -> tuple[Endpoints, str, Treatment]:
        """A flow's ends, its verdict, and what is done with it."""
        flow = self.flows[slot]
        treatment = WAITING if flow["deferred"] else self._treatments[actions.treatment_of(flow)]
        return self._meter.endpoints(slot), self.verdicts[flow["held"] - 1], treatment

    def _take(self, step: Step, update: Update) -> None:
        policer = self._policer
        if len(self.flows) < self._meter.capacity:
            self.flows = grown(self.flows, self._meter.capacity)
            policer.reserve(self._meter.capacity)
        if len(packets := step.packets):
            self.packets += len(packets)
            self._act(update, actions.on_packets, packets)
            decisions = np.ascontiguousarray(self._engine.feed(packets))
            self._act(update, actions.on_decisions, decisions, policer.places, policer.queues)
            policer.count(packets)
        if len(ended := step.ended):
            for slot in ended[self.flows["expires_ns"][ended] > update.now_ns].tolist():
                self._ledger.release(slot, self._meter.endpoints(slot))
            self.flows[ended] = np.zeros(1, FLOW)
            policer.forget(ended)
            self._ended += len(ended)
        self._act(update, actions.on_policing, policer.review(update.now_ns))

    def _act(self, update: Update, work_out: Kernel, events: Array, *more: Array) -> None:
        """Turn the actions that the events lead to into marks and entries."""
        if not len(events):
            return
        state, found = self._state[0], np.empty(len(events), ACTION)
        state["now_ns"], state["actions"] = update.now_ns, 0
        state["rules"], state["marks"] = len(self._ledger), update.backlog
        work_out(events, *more, self.flows, self._table, self._state, found)
        for slot, change, index, news_ns, confidence, waits in found[: state["actions"]].tolist():
            ends, treatment = self._meter.endpoints(slot), self._treatments[index]
            if change == PUT:
                update.marks += self._ledger.put(slot, ends, treatment, update.now_ns)
            elif change == REMOVE:
                update.marks += self._ledger.remove(ends)
            if news_ns != NEVER:
                verdict, done = self.verdicts[index // 2], WAITING if waits else treatment
                update.entries.append(entry(news_ns, ends, verdict, done, confidence))
