"""Kernels that work out which flows' rules must change, and which must wait for theirs."""

import numpy as np

from flowtruth.classifier.ledger import RULE_NS
from flowtruth.classifier.policing import PLACE, QUEUE, admit
from flowtruth.classifier.stream.engine import DECISION
from flowtruth.flows.native import Array, Record, kernel, record
from flowtruth.flows.records import PACKET

RETRY_NS = 250_000_000
NEVER = 0
KEEP, PUT, REMOVE = range(3)
MARKS_A_FLOW = 2

FLOW = record(
    renew_ns="i8",  # the first packet from then on makes the flow ask for its rule again
    expires_ns="i8",  # of its rule
    bytes="i8",
    confidence="f4",
    held="i4",  # one more than the verdict
    policed="?",
    deferred="?",
)
# There are two for each verdict, the second for when it is policed. Past either limit it waits.
TREATMENT = record(most_rules="i8", most_marks="i8", dscp="u1", needs_rule="?")
STATE = record(now_ns="i8", rules="i8", marks="i8", actions="i8", deferred="i8", floor="f4")
ACTION = record(
    slot="i4",
    change="u1",
    treatment="i4",
    news_ns="i8",  # when its class or mark changed, or NEVER
    confidence="f4",
    deferred="?",
)


def treatment_of(flow: Record) -> int:
    return 2 * (flow["held"] - 1) + (1 if flow["policed"] else 0)  # type: ignore[no-any-return]


def change_rule(flow: Record, wanted: Record, is_news: bool, state: Record) -> int:
    """A rule that has become wrong never waits."""
    now_ns = state["now_ns"]
    ruled = flow["expires_ns"] > now_ns
    flow["deferred"] = False
    if not wanted["needs_rule"]:
        flow["renew_ns"] = flow["expires_ns"] = NEVER
        return REMOVE if ruled else KEEP
    fits = ruled or state["rules"] < wanted["most_rules"]
    if (ruled and is_news) or (fits and state["marks"] < wanted["most_marks"]):
        flow["renew_ns"], flow["expires_ns"] = now_ns + RULE_NS // 2, now_ns + RULE_NS
        state["rules"] += 0 if ruled else 1
        return PUT
    flow["renew_ns"], flow["deferred"] = now_ns + RETRY_NS, not ruled
    return KEEP


def act(
    slot: int, news_ns: int, flows: Array, treatments: Array, state: Record, actions: Array
) -> None:
    flow = flows[slot]
    was_deferred, treatment = flow["deferred"], treatment_of(flow)
    change = change_rule(flow, treatments[treatment], news_ns != NEVER, state)
    state["marks"] += 0 if change == KEEP else MARKS_A_FLOW
    if flow["deferred"] != was_deferred:
        state["deferred"] += 0 if was_deferred else 1
        news_ns = state["now_ns"] if news_ns == NEVER else news_ns
    if change != KEEP or news_ns != NEVER:
        action = actions[state["actions"]]
        action["slot"], action["change"], action["treatment"] = slot, change, treatment
        action["news_ns"], action["confidence"] = news_ns, flow["confidence"]
        action["deferred"] = flow["deferred"]
        state["actions"] += 1


@kernel(PACKET, FLOW, TREATMENT, STATE, ACTION)
def on_packets(packets: Array, flows: Array, treatments: Array, states: Array, out: Array) -> int:
    state = states[0]
    for packet in packets:
        flow = flows[packet["slot"]]
        flow["bytes"] += packet["ip_bytes"]
        if NEVER < flow["renew_ns"] <= state["now_ns"]:
            act(packet["slot"], NEVER, flows, treatments, state, out)
    return 0


@kernel(DECISION, PLACE, QUEUE, FLOW, TREATMENT, STATE, ACTION)
def on_decisions(
    decisions: Array, places: Array, queues: Array, flows: Array, treatments: Array, states: Array,
    out: Array,
) -> int:  # fmt: skip
    """A new verdict below the confidence floor counts as `unknown`, which is the last."""
    state = states[0]
    for decision in decisions:
        slot, held = decision["slot"], decision["verdict"] + 1
        flow = flows[slot]
        if held != flow["held"] and decision["confidence"] < state["floor"]:
            held = len(treatments) // 2
        if held != flow["held"]:
            flow["held"], flow["confidence"] = held, decision["confidence"]
            flow["policed"] = not admit(places[slot], treatments[2 * held - 2]["dscp"], queues)
            act(slot, decision["time_ns"], flows, treatments, state, out)
    return 0


@kernel(np.int64, FLOW, TREATMENT, STATE, ACTION)
def on_policing(slots: Array, flows: Array, treatments: Array, states: Array, out: Array) -> int:
    """These flows have lost or regained their places."""
    for slot in slots:
        flows[slot]["policed"] = not flows[slot]["policed"]
        act(slot, states[0]["now_ns"], flows, treatments, states[0], out)
    return 0
