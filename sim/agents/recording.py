"""Reads a capture with Scapy, into the messages that its flows' two ends exchanged."""

import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from typing import Any, NamedTuple

from scapy.error import Scapy_Exception
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.packet import Packet
from scapy.utils import PcapReader

from flowtruth.common.errors import FlowtruthError
from flowtruth.sim.agents.script import Flow, Message, Script

Address = tuple[str, int]

_UDP_HEADER, _IPV6_HEADER, _LARGEST_DATAGRAM = 8, 40, 65_507
_WINDOW = 1 << 24  # a larger jump in sequence numbers is no gap in the capture
MOST_BYTES = 500_000_000  # of payload, which each of the players holds in memory
MOST_FLOWS = 20_000  # each needs a port of the client's


class _Segment(NamedTuple):
    source: Address
    target: Address
    payload: bytes
    tcp: TCP | None


@dataclass
class _Connection:
    flow: Flow
    client: Address
    opening: int | None  # the sequence number of its SYN
    next_byte: dict[Address, int] = field(default_factory=dict)

    def news(self, segment: _Segment) -> bytes:
        """Leaves out what is sent again, and fills what the capture missed with zeros."""
        if segment.tcp is None:
            return segment.payload
        first = segment.tcp.seq + segment.tcp.flags.S
        expected = self.next_byte.setdefault(segment.source, first)
        ahead = (first - expected + 2**31) % 2**32 - 2**31
        if not segment.payload or -_WINDOW < ahead <= -len(segment.payload):
            return b""
        self.next_byte[segment.source] = first + len(segment.payload)
        if abs(ahead) >= _WINDOW:
            return segment.payload
        return bytes(max(ahead, 0)) + segment.payload[max(-ahead, 0) :]


def _packets(path: Path) -> Iterator[Packet]:
    try:
        reader: Any = PcapReader(str(path))
        with reader:
            while True:
                yield reader.read_packet(size=1 << 18)
    except EOFError:
        return
    except (Scapy_Exception, OSError, zlib.error) as error:
        raise FlowtruthError(f"cannot read {path} as a pcap or pcapng capture: {error}") from None


def check_capture(path: Path) -> None:
    """Reads only its first packet, so it is quick enough for when a scenario is loaded."""
    if next(_packets(path), None) is None:
        raise FlowtruthError(f"{path} holds no packets")


def _segment(packet: Packet) -> _Segment | None:
    """Sizes come from the headers, since a capture may hold only the start of each packet."""
    ip = next((layer for layer in packet.iterpayloads() if type(layer) in (IP, IPv6)), None)
    if ip is None or ip_address(ip.dst).is_multicast or ip.dst == "255.255.255.255":
        return None
    if packet.fields.get("dst") == "ff:ff:ff:ff:ff:ff":
        return None
    transport = next((layer for layer in ip.iterpayloads() if type(layer) in (TCP, UDP)), None)
    if transport is None or not (transport.sport and transport.dport):
        return None
    tcp = transport if isinstance(transport, TCP) else None
    if tcp is None:
        header, size = _UDP_HEADER, min((transport.len or 0) - _UDP_HEADER, _LARGEST_DATAGRAM)
    else:
        header = 4 * (tcp.dataofs or 5)
        whole = (ip.len if isinstance(ip, IP) else ip.plen + _IPV6_HEADER) or len(ip.original)
        before = ip.original.find(tcp.original)
        size = whole - before - header
    size = max(size, 0)
    payload = transport.original[header : header + size].ljust(size, b"\0")
    return _Segment((ip.src, transport.sport), (ip.dst, transport.dport), payload, tcp)


def _open(segment: _Segment, start: float) -> _Connection:
    tcp = segment.tcp
    synchronises = tcp is not None and tcp.flags.S
    answers = tcp is not None and synchronises and tcp.flags.A
    client, server = (segment.target, segment.source) if answers else segment[:2]
    opening = tcp.seq if tcp is not None and synchronises and not answers else None
    return _Connection(Flow(tcp is not None, server[1], start), client, opening)


def _reopens(segment: _Segment, connection: _Connection) -> bool:
    tcp = segment.tcp
    return tcp is not None and tcp.flags.S and not tcp.flags.A and tcp.seq != connection.opening


def read_script(path: Path, seconds: float, ports: Collection[int], keep_payloads: bool) -> Script:
    """The `seconds` that follow the first packet of a flow that uses one of `ports`, or of any."""
    connections: dict[object, _Connection] = {}
    flows: list[Flow] = []
    skipped, size, began = 0, 0, None
    for packet in _packets(path):
        moment = float(packet.time)
        if began is not None and moment - began >= seconds:
            break
        if (segment := _segment(packet)) is None:
            skipped += 1
            continue
        if ports and segment.source[1] not in ports and segment.target[1] not in ports:
            continue
        began = moment if began is None else began
        now, key = moment - began, (frozenset(segment[:2]), segment.tcp is None)
        if key not in connections or _reopens(segment, connections[key]):
            connections[key] = _open(segment, now)
            flows.append(connections[key].flow)
        connection = connections[key]
        if (news := connection.news(segment)) or segment.tcp is None:
            flow, from_client = connection.flow, segment.source == connection.client
            payload = news if keep_payloads else bytes(len(news))
            flow.messages.append(Message(now - flow.start, from_client, payload))
        size += len(news)
        if size > MOST_BYTES or len(flows) > MOST_FLOWS:
            raise FlowtruthError(
                f"{path} has over {MOST_BYTES / 1e6:g} MB or {MOST_FLOWS:,} flows to play in its "
                f"first {now:.3g} s; choose a shorter duration, or some of its `ports`"
            )
    if not any(message.payload for flow in flows for message in flow.messages):
        wanted = f" on port {' or '.join(map(str, ports))}" if ports else ""
        raise FlowtruthError(
            f"{path} has no unicast TCP or UDP data{wanted} in its first {seconds:g} s; "
            "choose another capture, other ports or a longer duration"
        )
    return Script([flow for flow in flows if flow.messages], skipped)
