"""The flows' rules that are in the switches, and the marks that put them there or take them out."""

from collections import OrderedDict
from collections.abc import Mapping

from flowtruth.classifier.policy import Treatment
from flowtruth.classifier.rules import TRANSPORTS, FiveTuple, Mark, flow_marks

RULE_SECONDS = 60  # a rule expires by itself, unless its flow's packets keep renewing it
RULE_NS = RULE_SECONDS * 10**9


def _key(flow: FiveTuple) -> FiveTuple:
    """The same for all flows that one rule would match."""
    source, source_port, target, target_port, protocol = flow
    if protocol not in TRANSPORTS:
        source_port = target_port = 0
    if (source, source_port) > (target, target_port):
        return target, target_port, source, source_port, protocol
    return source, source_port, target, target_port, protocol


class Ledger:
    """A rule belongs to the last flow that asked for it, since a 5-tuple may be used again.

    `switch_of` gives addresses their edge switches; the others' marks go to every switch.
    """

    def __init__(self, switch_of: Mapping[str, int]) -> None:
        self._switch_of = switch_of
        self._rules: OrderedDict[FiveTuple, tuple[int, int]] = OrderedDict()  # expiry and slot
        self._unwanted: dict[FiveTuple, None] = {}

    def __len__(self) -> int:
        return len(self._rules)

    def put(self, slot: int, flow: FiveTuple, treatment: Treatment, now_ns: int) -> list[Mark]:
        key = _key(flow)
        self._unwanted.pop(key, None)
        self._rules[key] = now_ns + RULE_NS, slot
        self._rules.move_to_end(key)
        return flow_marks(key, treatment, RULE_SECONDS, self._switch_of)

    def remove(self, flow: FiveTuple) -> list[Mark]:
        self._forget(key := _key(flow))
        return flow_marks(key, None, 0, self._switch_of)

    def release(self, slot: int, flow: FiveTuple) -> None:
        """A flow has ended. Its rule goes when the switches have time."""
        if (key := _key(flow)) in self._rules and self._rules[key][1] == slot:
            self._unwanted[key] = None

    def tidy(self, now_ns: int, room: int) -> list[Mark]:
        """Forget the rules that have expired, and remove unwanted ones in about `room` marks."""
        while self._rules and self._rules[oldest := next(iter(self._rules))][0] <= now_ns:
            self._forget(oldest)
        marks: list[Mark] = []
        while self._unwanted and len(marks) < room:
            marks += self.remove(self._unwanted.popitem()[0])
        return marks

    def _forget(self, key: FiveTuple) -> None:
        self._rules.pop(key, None)
        self._unwanted.pop(key, None)
