"""Keeps the switches' marks in step with the classes of the open flows. It does no I/O."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from flowtruth.classifier.decision_log import entry
from flowtruth.classifier.judges import Judge
from flowtruth.classifier.ledger import RULE_NS, Ledger
from flowtruth.classifier.policing import Policer
from flowtruth.classifier.policy import POLICED, Policy, Treatment
from flowtruth.classifier.rules import Mark
from flowtruth.classifier.stream.engine import DECISION
from flowtruth.common.classes import UNKNOWN
from flowtruth.flows import features
from flowtruth.flows.meter import Endpoints, Meter, Step
from flowtruth.flows.native import KERNELS, Array, grown, kernel, record
from flowtruth.flows.options import Options
from flowtruth.flows.records import PACKET, Frames

MOST_OPEN_FLOWS = 250_000  # beyond this, flows end after CROWDED_IDLE_SECONDS of silence
CROWDED_IDLE_SECONDS = 1
# Beyond these, a flow's rule is put off, so that a call's does not wait behind a flood's.
MOST_RULED_FLOWS, MOST_UNCONFIRMED_MARKS = 20_000, 500
REALTIME_ALLOWANCE = 2  # real-time flows go on to this many times those limits
RETRY_NS = 250_000_000
NEVER = 0
WAITING = Treatment(UNKNOWN)

FLOW = record(
    renew_ns="i8",  # the first packet from then on makes the flow ask for its rule again
    expires_ns="i8",  # of its rule
    bytes="i8",
    held="i4",  # one more than the verdict
    confidence="f4",
    policed="?",
    deferred="?",
)


@kernel(PACKET, FLOW, int, np.int32)
def find_due(packets: Array, flows: Array, now_ns: int, due: Array) -> int:
    """Count the bytes, and list once each flow whose rule needs attention."""
    found = 0
    for packet in packets:
        flow = flows[packet["slot"]]
        flow["bytes"] += packet["ip_bytes"]
        if NEVER < flow["renew_ns"] <= now_ns:
            flow["renew_ns"], due[found] = NEVER, packet["slot"]
            found += 1
    return found


@kernel(DECISION, FLOW, np.float32, int, DECISION)
def find_news(decisions: Array, flows: Array, floor: Array, unknown: int, news: Array) -> int:
    """List the decisions that change a flow's verdict. A new one needs the confidence `floor`."""
    found = 0
    for decision in decisions:
        flow, verdict = flows[decision["slot"]], decision["verdict"]
        if verdict + 1 != flow["held"] and decision["confidence"] < floor[0]:
            verdict = unknown
        if verdict + 1 != flow["held"]:
            flow["held"], news[found] = verdict + 1, decision
            news[found]["verdict"] = verdict
            found += 1
    return found


def load_kernels() -> None:
    """So that no packet waits for the compiler. Live traffic needs no feature set of the tables."""
    for each in KERNELS:
        if not each.function.__module__.startswith(features.__name__):
            _ = each.code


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
        self._engine, self._treatments = judge.engine, judge.treatments
        self._demoted = [
            Treatment(UNKNOWN, policy.dscp(POLICED), t.meter) for t in judge.treatments
        ]
        self._realtime = {t for t in judge.treatments if policy.is_realtime(t.qos_class)}
        self._floor = np.array([policy.confidence_floor], np.float32)
        self._meter, self._policer = Meter(table=False), Policer(policy, link_rate)
        self._ledger = Ledger(switch_of)
        self._crowded_ns = self._ended = 0
        self.verdicts = judge.engine.classes
        self.flows: Array = np.zeros(0, FLOW)
        self.packets = self.decisions = self.deferred = 0
        load_kernels()

    @property
    def open(self) -> int:
        return self._meter.begun - self._ended

    @property
    def ruled(self) -> int:
        return len(self._ledger)

    def feed(self, frames: Frames, now_ns: int, unconfirmed: int = 0) -> Update:
        """`unconfirmed` is how many earlier marks the switches have yet to confirm."""
        update = Update(now_ns, unconfirmed)
        self._take(self._meter.feed(frames) if len(frames) else self._meter.advance(now_ns), update)
        if self.open > MOST_OPEN_FLOWS and abs(now_ns - self._crowded_ns) > RETRY_NS:
            self._crowded_ns = now_ns
            early_ns = int((Options.idle_timeout - CROWDED_IDLE_SECONDS) * 1e9)
            self._take(self._meter.advance(now_ns + early_ns), update)
        update.marks += self._ledger.tidy(now_ns, MOST_UNCONFIRMED_MARKS // 2 - update.backlog)
        return update

    def forget_rules(self) -> None:
        """A switch has lost its rules, or refused one. Each flow's next packet asks again."""
        self.flows["renew_ns"][self.flows["renew_ns"] != NEVER] = NEVER + 1

    def describe(self, slot: int) -> tuple[Endpoints, str, Treatment]:
        """A flow's ends, its verdict, and what is done with it."""
        _, _, _, held, _, policed, deferred = self.flows[slot].item()
        treatment = WAITING if deferred else self._wanted(held, policed)
        return self._meter.endpoints(slot), self.verdicts[held - 1], treatment

    def _wanted(self, held: int, policed: bool) -> Treatment:
        return (self._demoted if policed else self._treatments)[held - 1]

    def _take(self, step: Step, update: Update) -> None:
        if len(self.flows) < self._meter.capacity:
            self.flows = grown(self.flows, self._meter.capacity)
        packets, now_ns = step.packets, update.now_ns
        if len(packets):
            self.packets += len(packets)
            due = np.empty(len(packets), np.int32)
            for slot in due[: find_due(packets, self.flows, now_ns, due)].tolist():
                self._act(slot, update)
            self._decide(np.ascontiguousarray(self._engine.feed(packets)), update)
        if len(ended := step.ended):
            for slot in ended[self.flows["expires_ns"][ended] > now_ns].tolist():
                self._ledger.release(slot, self._meter.endpoints(slot))
            self.flows[ended] = np.zeros(1, FLOW)
            self._policer.forget(ended)
            self._ended += len(ended)
        for slot, allowed in self._policer.review(packets, now_ns):
            self.flows["policed"][slot] = not allowed
            self._act(slot, update, changed_ns=now_ns)

    def _decide(self, decisions: Array, update: Update) -> None:
        if not len(decisions):
            return
        news, unknown = np.empty(len(decisions), DECISION), len(self.verdicts) - 1
        if not (found := find_news(decisions, self.flows, self._floor, unknown, news)):
            return
        columns = (
            news[key][:found].tolist() for key in ("slot", "time_ns", "verdict", "confidence")
        )
        for slot, time_ns, verdict, confidence in zip(*columns, strict=True):
            flow = self.flows[slot]
            flow["held"], flow["confidence"] = verdict + 1, confidence
            flow["policed"] = not self._policer.admit(slot, self._treatments[verdict].dscp)
            self._act(slot, update, changed_ns=time_ns)

    def _has_room(self, treatment: Treatment, is_new: bool, update: Update) -> bool:
        scale = REALTIME_ALLOWANCE if treatment in self._realtime else 1
        is_full = is_new and len(self._ledger) >= scale * MOST_RULED_FLOWS
        return not is_full and update.backlog < scale * MOST_UNCONFIRMED_MARKS

    def _act(self, slot: int, update: Update, changed_ns: int = 0) -> None:
        """Bring a flow's rule up to date, and log any change. A wrong rule never waits."""
        _, expires_ns, octets, held, confidence, policed, was_deferred = self.flows[slot].item()
        now_ns, ends = update.now_ns, self._meter.endpoints(slot)
        wanted, ruled, deferred = self._wanted(held, policed), expires_ns > now_ns, False
        if not wanted.needs_rule:
            update.marks += self._ledger.remove(ends) if ruled else []
            renew_ns = expires_ns = NEVER
        elif (ruled and changed_ns) or self._has_room(wanted, not ruled, update):
            update.marks += self._ledger.put(slot, ends, wanted, now_ns)
            renew_ns, expires_ns = now_ns + RULE_NS // 2, now_ns + RULE_NS
        else:
            renew_ns, deferred = now_ns + RETRY_NS, not ruled
            self.deferred += deferred and not was_deferred
        self.flows[slot] = renew_ns, expires_ns, octets, held, confidence, policed, deferred
        if changed_ns or deferred != was_deferred:
            decided = self.verdicts[held - 1], WAITING if deferred else wanted, confidence
            update.entries.append(entry(changed_ns or now_ns, ends, *decided))
            self.decisions += 1
