"""The sockets in Chromium's NetLog, and which requests went over them."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from flowtruth.flows.records import TCP, UDP

NEVER = 1 << 62
_BEGIN, _END = 1, 2
_EVENTS = (
    *("SOCKET_ALIVE", "TCP_CONNECT", "UDP_CONNECT", "UDP_LOCAL_ADDRESS"),
    *("QUIC_SESSION_PACKET_RECEIVED", "HTTP2_SESSION_INITIALIZED", "HTTP2_SESSION_SEND_HEADERS"),
    *("URL_REQUEST_START_JOB", "HTTP_STREAM_REQUEST_BOUND_TO_JOB", "SOCKET_POOL_BOUND_TO_SOCKET"),
    *("HTTP_STREAM_REQUEST_BOUND_TO_QUIC_SESSION", "HTTP_TRANSACTION_READ_RESPONSE_HEADERS"),
    "HTTP_TRANSACTION_SEND_REQUEST_HEADERS",
)
# An event that we cannot read costs only itself: `collect` reports connections that it lacks.
_MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError)
Address = tuple[str, int]


@dataclass
class Socket:
    connection: int  # as DevTools names it: the socket's id, or its QUIC session's
    from_ns: int
    until_ns: int = NEVER
    protocol: int = UDP
    local: Address | None = None
    remote: Address | None = None  # none if it talks to anybody, as WebRTC's do


@dataclass
class Fetch:
    """One request, or one hop of a redirected one."""

    method: str
    url: str
    time_ns: int
    connections: set[int] = field(default_factory=set)  # several if it was tried again
    accept: str | None = None  # a WebSocket's Sec-WebSocket-Accept


def _address(text: str) -> Address:
    host, _, port = text.rpartition(":")
    address = ip_address(host.strip("[]").partition("%")[0])
    return str(getattr(address, "ipv4_mapped", None) or address), int(port)


def _events(path: Path) -> Iterator[tuple[str, int, int, int, dict[str, Any]]]:
    """Name, phase, source, time and parameters. Each has a line, so a crash loses only the last."""
    with path.open("rb") as lines:
        try:
            constants = json.loads(next(lines, b"").rstrip(b",\r\n") + b"}")["constants"]
        except ValueError:
            return
        types, offset = constants["logEventTypes"], int(constants["timeTickOffset"])
        wanted = {b"%d}" % types[name]: name for name in _EVENTS if name in types}
        for line in lines:
            line = line.rstrip(b"],\r\n")
            if name := wanted.get(line[line.rfind(b":") + 1 :]):
                with suppress(*_MISSHAPEN):
                    event = json.loads(line.decode(errors="replace"))
                    time_ns = (int(event["time"]) + offset) * 10**6
                    source, params = event["source"]["id"], event.get("params", {})
                    yield name, event["phase"], source, time_ns, params


class NetLog:
    def __init__(self, path: Path) -> None:
        self.fetches: list[Fetch] = []
        self._sockets: dict[int, Socket] = {}
        self._latest_udp: dict[str, Socket] = {}  # by local address, as the log spells it
        self._fetch: dict[int, Fetch] = {}  # the present one of a request, and of its stream job
        self._job: dict[int, int] = {}  # the stream job of a request
        self._socket_of: dict[int, int] = {}  # of a stream job or an HTTP/2 session
        for name, phase, source, time_ns, params in _events(path) if path.exists() else ():
            with suppress(*_MISSHAPEN):
                self._note_socket(name, phase, source, time_ns, params)
                self._note_fetch(name, source, time_ns, params)
        self.sockets = [socket for socket in self._sockets.values() if socket.local]

    def _note_socket(
        self, name: str, phase: int, source: int, time_ns: int, params: dict[str, Any]
    ) -> None:
        socket = self._sockets.get(source)
        match name, params:
            case "SOCKET_ALIVE", _ if phase == _BEGIN:
                self._sockets[source] = Socket(source, time_ns)
            case "SOCKET_ALIVE", _ if socket and phase == _END:
                socket.until_ns = time_ns
            case "TCP_CONNECT", {"local_address": local, "remote_address": remote} if socket:
                socket.protocol, socket.local, socket.remote = (
                    TCP,
                    _address(local),
                    _address(remote),
                )
            case "UDP_CONNECT", {"address": remote} if socket:
                socket.remote = _address(remote)
            case "UDP_LOCAL_ADDRESS", {"address": local} if socket:
                socket.local, self._latest_udp[local] = _address(local), socket
            case "QUIC_SESSION_PACKET_RECEIVED", {"self_address": own} if own in self._latest_udp:
                self._latest_udp[own].connection = source

    def _note_fetch(self, name: str, source: int, time_ns: int, params: dict[str, Any]) -> None:
        other = params.get("source_dependency", {}).get("id", 0)
        fetch = self._fetch.get(source)
        match name:
            case "URL_REQUEST_START_JOB" if "url" in params:
                url = params["url"].partition("#")[0]
                self._fetch[source] = Fetch(params["method"], url, time_ns)
                self.fetches.append(self._fetch[source])
            case "SOCKET_POOL_BOUND_TO_SOCKET" | "HTTP2_SESSION_INITIALIZED":
                self._socket_of[source] = other
            case "HTTP_STREAM_REQUEST_BOUND_TO_JOB" if fetch:
                self._fetch[other], self._job[source] = fetch, other
            case "HTTP_TRANSACTION_SEND_REQUEST_HEADERS" if fetch:  # HTTP/1.1
                if socket := self._socket_of.get(self._job.get(source, 0)):
                    fetch.connections.add(socket)
            case "HTTP2_SESSION_SEND_HEADERS" if other in self._fetch and source in self._socket_of:
                self._fetch[other].connections.add(self._socket_of[source])
            case "HTTP_STREAM_REQUEST_BOUND_TO_QUIC_SESSION" if fetch:
                fetch.connections.add(other)
            case "HTTP_TRANSACTION_READ_RESPONSE_HEADERS" if fetch:
                for header in params.get("headers", ()):
                    key, _, value = header.partition(":")
                    if key.lower() == "sec-websocket-accept":
                        fetch.accept = value.strip()
