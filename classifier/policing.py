"""Keeps a real-time queue for the flows that behave, and among those for the ones that came first.

A queue's ceiling protects the other classes from a flood that looks like voice, but not the real
call, which shares that queue with it. So a flow loses its place while it is faster than the queue's
`flow_limit`, or while older flows fill the queue's share of the link.
"""

import numpy as np

from flowtruth.classifier.policy import Policy
from flowtruth.flows.native import Array, Record, grown, kernel, record
from flowtruth.flows.records import PACKET

REVIEW_NS = 100_000_000
MEMORY = 0.75  # of a flow's rate, from one review to the next
NEW_FLOW_SHARE = 0.125  # of `flow_limit`, which a flow is taken to need until it has been measured
ROOM = 0.6  # of a queue's ceiling that is given away; the rest absorbs bursts
READMISSION = 0.8  # of either limit, so that a flow at the edge does not flap
SILENT_RATE = 1000  # bit/s. Below it a flow is left out of reviews until its next packet

PLACE = record(turn="i8", forward="f4", backward="f4", rate="f4", dscp="u1", allowed="?", awake="?")
QUEUE = record(limit="f8", room="f8", load="f8", turns="i8")  # one for each DSCP
NO_SLOTS = np.zeros(0, np.int64)


def admit(place: Record, dscp: int, queues: Array) -> bool:
    """Kernel code: a flow asks for a mark. Returns whether it may have it now."""
    queue = queues[dscp]
    if queue["limit"] == 0:
        place["dscp"], place["awake"] = 0, False
        return True
    if place["dscp"] != dscp:
        rate = queue["limit"] * NEW_FLOW_SHARE
        place["allowed"] = queue["load"] == 0 or queue["load"] + rate <= queue["room"]
        queue["load"] += rate if place["allowed"] else 0
        queue["turns"] += 1
        place["turn"], place["rate"], place["dscp"] = queue["turns"], rate, dscp
        place["forward"], place["backward"], place["awake"] = 0, 0, True
    return bool(place["allowed"])


@kernel(PACKET, PLACE)
def count(packets: Array, places: Array) -> int:
    for packet in packets:
        place = places[packet["slot"]]
        if place["dscp"]:
            place["awake"] = True
            if packet["direction"] > 0:
                place["forward"] += packet["ip_bytes"]
            else:
                place["backward"] += packet["ip_bytes"]
    return 0


class Policer:
    def __init__(self, policy: Policy, link_rate: float | None) -> None:
        self.places: Array = np.zeros(0, PLACE)
        self.queues: Array = np.zeros(64, QUEUE)
        for queue in policy.queues:
            room = queue.ceiling.of(link_rate or np.inf) * ROOM
            self.queues[queue.dscp] = queue.flow_limit or 0, room, 0, 0
        self._policed = np.flatnonzero(self.queues["limit"]).tolist()
        self._reviewed_ns = 0

    def reserve(self, slots: int) -> None:
        self.places = grown(self.places, slots)

    def count(self, packets: Array) -> None:
        count(packets, self.places)

    def forget(self, slots: Array) -> None:
        self.places[slots] = np.zeros(1, PLACE)

    def review(self, now_ns: int) -> Array:
        """The slots of the flows that have lost or regained their places."""
        if 0 <= (elapsed := now_ns - self._reviewed_ns) < REVIEW_NS:
            return NO_SLOTS
        self._reviewed_ns = now_ns
        slots = np.flatnonzero(self.places["awake"])
        places = self.places.take(slots)
        rate = np.maximum(places["forward"], places["backward"]) * (8e9 / abs(elapsed))
        places["rate"] = MEMORY * places["rate"] + (1 - MEMORY) * rate
        places["forward"] = places["backward"] = 0
        places["awake"] = places["rate"] > SILENT_RATE
        allowed = np.zeros(len(places), bool)
        heard = places["allowed"] | (rate > 0)  # a flow that may be over gets no new place
        for dscp in self._policed:
            allowed[_choose(places, heard & (places["dscp"] == dscp), self.queues[dscp])] = True
        changed = allowed != places["allowed"]
        places["allowed"] = allowed
        self.places.put(slots, places)
        return np.asarray(slots[changed])


def _choose(places: Array, asking: Array, queue: Record) -> Array:
    """The oldest flow always has room: the queue's ceiling is all that it can take."""
    fit = np.flatnonzero(asking)
    rate, allowed = places["rate"][fit], places["allowed"][fit]
    margin = np.where(allowed, 1, READMISSION)
    order = np.lexsort((places["turn"][fit], ~allowed))
    order = order[rate[order] <= queue["limit"] * margin[order]]
    has_room = np.cumsum(rate[order]) <= queue["room"] * margin[order]
    has_room[:1] = True
    queue["load"] = rate[order[has_room]].sum()
    return np.asarray(fit[order[has_room]])
