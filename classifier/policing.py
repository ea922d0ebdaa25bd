"""Keeps a real-time queue for the flows that behave, and among those for the ones that came first.

A queue's ceiling protects the other classes from a flood that looks like voice, but not the real
call, which shares that queue with it. So a flow loses its place while it is faster than the queue's
`flow_limit`, or while older flows fill the queue's share of the link.
"""

import numpy as np

from flowtruth.classifier.policy import Policy
from flowtruth.flows.native import Array, grown, kernel, record
from flowtruth.flows.records import PACKET

REVIEW_NS = 100_000_000
MEMORY = 0.75  # of a flow's rate, from one review to the next
NEW_FLOW_SHARE = 0.125  # of `flow_limit`, which a flow is taken to need until it has been measured
ROOM = 0.6  # of a queue's ceiling that is given away; the rest absorbs bursts
READMISSION = 0.8  # of either limit, so that a flow at the edge does not flap
SILENT_RATE = 1000  # bit/s. Below it a flow is left out of reviews until its next packet

FLOW = record(turn="i8", forward="i8", backward="i8", rate="f8", allowed="?")


@kernel(PACKET, np.uint8, np.bool_, FLOW)
def count(packets: Array, marks: Array, awake: Array, flows: Array) -> int:
    for packet in packets:
        slot = packet["slot"]
        if slot < len(marks) and marks[slot]:
            awake[slot] = True
            if packet["direction"] > 0:
                flows[slot]["forward"] += packet["ip_bytes"]
            else:
                flows[slot]["backward"] += packet["ip_bytes"]
    return 0


class Policer:
    def __init__(self, policy: Policy, link_rate: float | None) -> None:
        self._limits = {
            queue.dscp: (queue.flow_limit, queue.ceiling.of(link_rate or np.inf) * ROOM)
            for queue in policy.queues
            if queue.flow_limit
        }
        self._load = dict.fromkeys(self._limits, 0.0)
        self._marks: Array = np.zeros(0, np.uint8)  # what each slot asks for, if that is policed
        self._awake: Array = np.zeros(0, np.bool_)
        self._flows: Array = np.zeros(0, FLOW)
        self._turn = self._reviewed_ns = 0

    def admit(self, slot: int, dscp: int) -> bool:
        """A flow asks for a mark. Returns whether it may have it now."""
        if slot >= len(self._flows):
            arrays = self._marks, self._awake, self._flows
            self._marks, self._awake, self._flows = (grown(a, 2 * slot + 1) for a in arrays)
        if dscp not in self._limits:
            self._marks[slot], self._awake[slot] = 0, False
            return True
        if self._marks[slot] != dscp:
            limit, room = self._limits[dscp]
            rate = limit * NEW_FLOW_SHARE
            allowed = not self._load[dscp] or self._load[dscp] + rate <= room
            self._load[dscp] += rate * allowed
            self._turn += 1
            self._marks[slot], self._awake[slot] = dscp, True
            self._flows[slot] = (self._turn, 0, 0, rate, allowed)
        return bool(self._flows["allowed"][slot])

    def forget(self, slots: Array) -> None:
        slots = slots[slots < len(self._flows)]
        self._marks[slots], self._awake[slots] = 0, False

    def review(self, packets: Array, now_ns: int) -> list[tuple[int, bool]]:
        """Count a batch of packets. Returns the flows that have lost or regained their places."""
        count(packets, self._marks, self._awake, self._flows)
        if 0 <= (elapsed := now_ns - self._reviewed_ns) < REVIEW_NS:
            return []
        self._reviewed_ns = now_ns
        slots = np.flatnonzero(self._awake)
        flows, marks = self._flows.take(slots), self._marks[slots]
        rate = np.maximum(flows["forward"], flows["backward"]) * 8e9 / abs(elapsed)
        flows["rate"] = MEMORY * flows["rate"] + (1 - MEMORY) * rate
        flows["forward"] = flows["backward"] = 0
        allowed = np.zeros(len(flows), bool)
        heard = flows["allowed"] | (rate > 0)  # a flow that may be over gets no new place
        for dscp in self._limits:
            allowed[self._choose(flows, heard & (marks == dscp), dscp)] = True
        changed = allowed != flows["allowed"]
        flows["allowed"] = allowed
        self._flows.put(slots, flows)
        self._awake[slots] = flows["rate"] > SILENT_RATE
        return list(zip(slots[changed].tolist(), allowed[changed].tolist(), strict=True))

    def _choose(self, flows: Array, asking: Array, dscp: int) -> Array:
        """The oldest flow always has room: the queue's ceiling is all that it can take."""
        limit, room = self._limits[dscp]
        margin = np.where(flows["allowed"], 1, READMISSION)
        fit = np.flatnonzero(asking & (flows["rate"] <= limit * margin))
        fit = fit[np.lexsort((flows["turn"][fit], ~flows["allowed"][fit]))]
        load = np.cumsum(flows["rate"][fit])
        chosen = fit[(load <= room * margin[fit]) | (np.arange(len(fit)) == 0)]
        self._load[dscp] = float(flows["rate"][chosen].sum())
        return np.asarray(chosen)
