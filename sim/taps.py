"""Where packets are watched, as classic BPF for a ring on all of the sandbox's interfaces.

The **watch point**, for the capture and the classifier, is the edge switch of a flow's client, as
a packet leaves it. So each packet is seen once and marked: on its way out before the queues, and
on its way in after them, as by a home or campus gateway.

The **hosts' ports** give each packet's times of sending and delivery, for measurement only.
"""

import socket

from flowtruth.flows.ring import Instruction
from flowtruth.sim.layout import Host, Layout

_LOAD_WORD, _LOAD_BYTE, _JUMP, _IF_EQUAL, _IF_SET, _RETURN = 0x20, 0x30, 0x05, 0x15, 0x45, 0x06
_PACKET_TYPE, _INTERFACE = 0xFFFFF004, 0xFFFFF008
_TARGET_MAC_TAIL, _SOURCE_MAC_TAIL = 2, 8
_LONGEST_JUMP = 255  # of a conditional one
_KEEP: Instruction = (_RETURN, 0, 0, 0xFFFF)
_DROP: Instruction = (_RETURN, 0, 0, 0)


def _among(field: int, values: list[int], then: Instruction) -> list[Instruction]:
    """Takes the step `then` if the field has one of the values, and else goes on."""
    steps = [(_LOAD_WORD, 0, 0, field)]
    for start in range(0, len(values), _LONGEST_JUMP):
        *others, last = values[start : start + _LONGEST_JUMP]
        steps += [(_IF_EQUAL, len(others) - n, 0, value) for n, value in enumerate(others)]
        steps += [(_IF_EQUAL, 0, 1, last), then]
    return steps


def _on(interfaces: list[str]) -> list[Instruction]:
    return [*_among(_INTERFACE, list(map(socket.if_nametoindex, interfaces)), _KEEP), _DROP]


def _either(
    test: list[Instruction], yes: list[Instruction], no: list[Instruction]
) -> list[Instruction]:
    """`test` ends by skipping one step if it holds."""
    return [*test, (_JUMP, 0, 0, len(yes)), *yes, *no]


def _outgoing(yes: list[Instruction], no: list[Instruction]) -> list[Instruction]:
    test = [(_LOAD_WORD, 0, 0, _PACKET_TYPE), (_IF_EQUAL, 1, 0, socket.PACKET_OUTGOING)]
    return _either(test, yes, no)


def _involving(
    hosts: list[Host], yes: list[Instruction], no: list[Instruction]
) -> list[Instruction]:
    tails = [int(host.mac.replace(":", "")[4:], 16) for host in hosts]
    onward = (_JUMP, 0, 0, 0)
    tests = [*_among(_SOURCE_MAC_TAIL, tails, onward), *_among(_TARGET_MAC_TAIL, tails, onward)]
    tests = [(*onward[:3], len(tests) - n) if t == onward else t for n, t in enumerate(tests)]
    return [*tests, (_JUMP, 0, 0, len(yes)), *yes, *no]


def watch_point(layout: Layout) -> list[Instruction]:
    """Broadcasts, which leave by many ports, are seen where they enter."""
    hosts = list(layout.hosts.values())
    unicast = [_DROP]
    for switch in reversed(dict.fromkeys(host.switch for host in hosts)):
        ports = [hop.source.interface for hop in layout.hops if hop.source.node == switch]
        unicast = _involving([host for host in hosts if host.switch == switch], _on(ports), unicast)
    entering = _on([host.uplink.target.interface for host in hosts])
    is_group = [(_LOAD_BYTE, 0, 0, 0), (_IF_SET, 1, 0, 1)]
    return _either(is_group, _outgoing([_DROP], entering), _outgoing(unicast, [_DROP]))


def host_ports(layout: Layout) -> list[Instruction]:
    """Incoming frames were just sent by a host, and outgoing ones are being delivered to it."""
    return _on([host.uplink.inlet for host in layout.hosts.values()])
