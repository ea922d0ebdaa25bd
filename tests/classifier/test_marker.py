"""From packets to marks, with no switch."""

import socket
import struct

import numpy as np
import pytest

from flowtruth import FlowtruthError, Policy
from flowtruth.classifier import judges, marker
from flowtruth.classifier.ledger import Ledger
from flowtruth.classifier.marker import Marker
from flowtruth.classifier.policy import Treatment
from flowtruth.classifier.stream.engine import DECISION
from flowtruth.flows.records import RAW_IP, Frames

MS = 10**6
EPOCH = 1_700_000_000_000 * MS
CALL = 5004


class BySize:
    """In place of a model: the size gives the verdict, and 999 bytes little confidence."""

    def __init__(self, *classes):
        self.classes = (*classes, "unknown")

    def feed(self, packets):
        decisions = np.zeros(len(packets), DECISION)
        decisions["slot"], decisions["time_ns"] = packets["slot"], packets["time_ns"]
        decisions["verdict"] = packets["size"] > 500
        decisions["confidence"] = np.where(packets["size"] == 999, 0.5, 0.9)
        return decisions


class Switch:
    """Feeds a marker, and keeps the rules that it asks for, by the client's port."""

    def __init__(
        self, policy=None, classes=("voice", "bulk"), label="qos_class", judge=None, link_rate=20e6
    ):
        policy = policy or Policy()
        judge = judge or judges.judge(BySize(*classes), label, policy)
        self.marker = Marker(judge, policy, link_rate)
        self.rules, self.sent, self.entries = {}, 0, []

    def feed(self, ms, *packets, unconfirmed=0):
        def datagram(port, size):
            ends = socket.inet_aton("10.0.0.1") + socket.inet_aton("10.0.0.2")
            header = struct.pack("!BBHIBBH", 0x45, 0, 28 + size, 0, 64, 17, 0) + ends
            return EPOCH + ms * MS, header + struct.pack("!4H", port, 9, 8 + size, 0) + bytes(size)

        frames = Frames.of([datagram(*packet) for packet in packets], RAW_IP)
        update = self.marker.feed(frames, EPOCH + ms * MS, unconfirmed)
        self.entries += update.entries
        self.sent += len(update.marks)
        for mark in update.marks[::2]:
            self.rules[mark["match"]["udp_src"]] = mark
        self.rules = {port: mark for port, mark in self.rules.items() if mark["dscp"] is not None}
        return {port: mark["dscp"] for port, mark in self.rules.items()}


def test_a_rule_follows_its_flow_is_renewed_in_time_and_expires():
    switch = Switch()
    assert switch.feed(0, (CALL, 160)) == {CALL: 46}
    assert switch.rules[CALL]["seconds"] == 60
    switch.feed(29_000, (CALL, 160))
    assert switch.sent == 2
    switch.feed(31_000, (CALL, 160))
    assert switch.sent == 4
    assert switch.feed(32_000, (CALL, 1200)) == {CALL: 10}
    switch.feed(93_000)
    assert (switch.marker.open, switch.marker.ruled) == (1, 0)
    switch.feed(200_000)
    assert (switch.marker.open, switch.sent) == (0, 6)  # an expired rule needs no removal


def test_a_class_is_taken_up_only_above_the_floor_and_then_kept():
    switch = Switch(Policy(confidence_floor=0.8))
    assert switch.feed(0, (1, 999)) == {}
    assert switch.feed(1, (1, 1000), (1, 999)) == {1: 10}
    assert [row["qos_class"] for row in switch.entries] == ["unknown", "bulk"]


def test_a_fast_flow_that_looks_like_voice_loses_its_mark_until_it_slows_down():
    switch = Switch()
    for ms in range(0, 400, 20):
        marks = switch.feed(ms, (CALL, 160), *[(666, 160)] * 100)
    assert marks == {CALL: 46, 666: 8}
    assert (switch.entries[-1]["verdict"], switch.entries[-1]["qos_class"]) == ("voice", "unknown")
    for ms in range(400, 3000, 20):
        marks = switch.feed(ms, (CALL, 160), (666, 160))
    assert marks == {CALL: 46, 666: 46}


def test_many_calls_get_only_the_room_that_older_ones_leave():
    switch = Switch()
    switch.feed(0, (CALL, 160))
    for ms in range(20, 2000, 20):
        marks = switch.feed(ms, *[(port, 160) for port in range(1000, 1300)], (CALL, 160))
        calls = list(marks.values()).count(46)
        assert marks[CALL] == 46
        assert calls * 188 * 8 * 50 < 0.33 * 20e6
    assert calls > 30
    assert set(marks.values()) == {46, 8}


def test_a_flood_of_one_packet_flows_is_bounded_and_the_call_keeps_its_class(monkeypatch):
    monkeypatch.setattr(marker, "MOST_OPEN_FLOWS", 1000)
    monkeypatch.setattr(marker, "MOST_RULED_FLOWS", 200)
    switch = Switch()
    for step in range(100):
        flood = [(10_000 + step * 100 + n, 600) for n in range(100)]
        marks = switch.feed(step * 200, *flood, *[(CALL, 160)] * (step > 20))
        assert len(marks) <= 201
        assert switch.marker.open < 1500
    assert marks[CALL] == 46
    assert len(switch.marker.flows) <= 4096


def test_while_the_switch_is_busy_only_real_time_rules_go_out():
    switch = Switch()
    assert switch.feed(0, (CALL, 160), (1, 1200), unconfirmed=600) == {CALL: 46}
    assert switch.feed(1100, (1, 1200)) == {CALL: 46, 1: 10}
    assert [row["qos_class"] for row in switch.entries] == ["voice", "unknown", "bulk"]


def test_lost_rules_come_back_no_faster_than_the_switch_takes_them_and_the_call_s_first():
    switch, flows = Switch(), [(port, 1200) for port in range(10_000, 10_600)]
    for ms in (0, 300, 600):
        marks = switch.feed(ms, *flows, (CALL, 160))
    assert len(marks) == 601
    switch.marker.forget_rules()
    switch.rules.clear()
    marks = switch.feed(700, *flows, (CALL, 160))
    assert (len(marks), marks[CALL]) == (251, 46)
    switch.feed(1000, *flows)
    assert len(switch.feed(1300, *flows)) == 601


def test_rules_are_bounded_even_if_every_flow_looks_like_voice(monkeypatch):
    monkeypatch.setattr(marker, "MOST_RULED_FLOWS", 50)
    switch = Switch(link_rate=None)
    assert len(switch.feed(0, *[(port, 160) for port in range(1, 400)])) == 100


def test_a_new_flow_keeps_the_rule_of_a_5_tuple_that_is_used_again():
    ledger, flow, voice = Ledger({}), ("10.0.0.1", 1, "10.0.0.2", 2, 6), Treatment("voice", 46)
    ledger.put(0, flow, voice, 0)
    ledger.put(1, ("10.0.0.2", 2, "10.0.0.1", 1, 6), voice, 0)
    ledger.release(0, flow)
    assert ledger.tidy(1, 10) == []
    ledger.release(1, flow)
    assert [mark["dscp"] for mark in ledger.tidy(1, 10)] == [None, None]
    assert len(ledger) == 0


def test_a_user_s_labels_match_in_any_letter_case_and_a_slip_is_refused():
    def policy(name):
        rest = {"classes": "rest", "dscp": 0, "priority": 1, "guaranteed": 10}
        return Policy(queues=[rest, rest | {"classes": name, "dscp": 46, "flow_limit": "1Mbit"}])

    switch = Switch(policy("ZOOM"), ("Zoom", "Steam"), "application")
    assert switch.feed(0, (CALL, 160), (1, 1200), unconfirmed=600) == {CALL: 46}
    with pytest.raises(FlowtruthError, match=r"'zooom'.*none for 'zoom'"):
        Switch(policy("zooom, steam"), ("Zoom", "Steam"), "application")
    with pytest.warns(UserWarning, match="'webex', which this classifier never says"):
        switch = Switch(policy("cafe\u0301, webex"), ("caf\xe9", "Steam"), "application")
    assert switch.feed(0, (CALL, 160)) == {CALL: 46}


def test_a_rule_limits_one_service_of_a_site():
    rules = [
        {"application": "tube", "service": "video", "set_class": "streaming", "limit": "2Mbit"}
    ]
    switch = Switch(Policy(rules=rules), ("tube / chat", "tube / video"), "application,service")
    assert switch.feed(0, (1, 100), (2, 1200)) == {2: 26}
    assert Policy(rules=rules).meters == {switch.rules[2]["meter"]: 2e6}


def test_a_policy_that_could_do_nothing_with_a_model_is_refused():
    with pytest.raises(FlowtruthError, match=r"rules\.0 can match nothing"):
        Switch(Policy(rules=[{"application": "tube", "limit": "1Mbit"}]))
    with pytest.raises(FlowtruthError, match="marks nothing"):
        Switch(Policy(), ("zoom", "steam"), "application")


def test_the_heuristic_lifts_small_packets_and_lowers_heavy_flows():
    switch = Switch(judge=judges.by_heuristic(Policy()))
    assert switch.feed(0, (CALL, 160), *[(1, 1400)] * 100) == {CALL: 46}
    assert switch.feed(1, *[(1, 1400)] * 700) == {CALL: 46, 1: 10}
