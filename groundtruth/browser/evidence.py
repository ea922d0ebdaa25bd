"""All that the browser said about itself, joined: each socket's tabs, and their requests."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

from flowtruth.flows.meter import Endpoints
from flowtruth.flows.records import TCP, UDP
from flowtruth.groundtruth.browser.files import JOURNAL, KEY_LOG, NET_LOG
from flowtruth.groundtruth.browser.journal import Ask, read_journal
from flowtruth.groundtruth.browser.netlog import NEVER, Fetch, NetLog, Socket

MDNS_PORT = 5353  # which the browser shares with other programs
CLOCK_SLACK_NS = 50 * 10**6  # between the NetLog's clock and the capture's
MATCH_NS = 5 * 10**9  # between a tab's making a request and the network service's starting it
WEBRTC_URL = "webrtc:"
_ANY_ADDRESS = ("0.0.0.0", "::")


def _text(path: Path) -> str:
    return path.read_text(errors="replace") if path.exists() else ""


def _connect(asks: list[Ask], fetches: list[Fetch]) -> None:
    """DevTools names no connection for a WebSocket, nor for a request that got no answer."""
    by_accept = {fetch.accept: fetch for fetch in fetches if fetch.accept}
    by_request: dict[tuple[str, str], list[Fetch]] = defaultdict(list)
    askers: dict[tuple[str, str], list[Ask]] = defaultdict(list)
    for fetch in fetches:
        by_request[fetch.method, fetch.url].append(fetch)
    for ask in asks:
        askers[ask.method, ask.url].append(ask)
    for ask in asks:
        if ask.accept in by_accept:
            ask.connections |= by_accept[ask.accept].connections
        elif not ask.answered:
            rivals = [other for other in askers[ask.method, ask.url] if other.tabs != ask.tabs]
            theirs = {c for rival in rivals if rival.answered for c in rival.connections}
            unsure = [rival.time_ns for rival in rivals if not rival.answered]
            for fetch in by_request[ask.method, ask.url]:
                if abs(fetch.time_ns - ask.time_ns) < MATCH_NS and not any(
                    abs(fetch.time_ns - at) < 2 * MATCH_NS for at in unsure
                ):
                    ask.connections |= fetch.connections - theirs


class Evidence:
    """It is read whole, so that the browser's folder can be deleted at once.

    The capture is kept by the sockets alone, so the rest is not parsed until that is done.
    """

    def __init__(self, folder: Path, own_addresses: Collection[str]) -> None:
        log, self._own_addresses = NetLog(folder / NET_LOG), own_addresses
        self._fetches = log.fetches
        self._journal, self.key_log = (_text(folder / name) for name in (JOURNAL, KEY_LOG))
        self._sockets: dict[tuple[int, int], list[Socket]] = defaultdict(list)
        for socket in log.sockets:
            if socket.local and socket.local[1] != MDNS_PORT:
                self._sockets[socket.protocol, socket.local[1]].append(socket)

    @cached_property
    def asks(self) -> list[Ask]:
        asks, ports = read_journal(self._journal)
        _connect(asks, self._fetches)
        for port, time_ns, tabs in ports:
            unbound = [s for s in self._sockets[UDP, port] if not s.remote and s.from_ns <= time_ns]
            for socket in unbound[-1:]:
                asks.append(Ask(tabs, "", WEBRTC_URL, socket.from_ns, {socket.connection}))
        return asks

    @cached_property
    def by_connection(self) -> dict[int, list[Ask]]:
        found = defaultdict(list)
        for ask in self.asks:
            for connection in ask.connections:
                found[connection].append(ask)
        return found

    def _matching(self, ends: Endpoints) -> Iterator[tuple[Socket, bool]]:
        source, target = ends[:2], ends[2:4]
        for local, remote in ((source, target), (target, source)):
            for socket in self._sockets.get((ends.protocol, local[1]), ()):
                is_open = socket.local and socket.local[0] in _ANY_ADDRESS
                is_here = local[0] in self._own_addresses if is_open else socket.local == local
                if is_here and socket.remote in (None, remote):
                    yield socket, local is source

    def socket(self, ends: Endpoints, start_ns: int) -> tuple[Socket, bool] | None:
        """The socket of a flow that began then, and whether it is the flow's `src`."""
        earlier = (
            each for each in self._matching(ends) if each[0].from_ns - CLOCK_SLACK_NS <= start_ns
        )
        return max(earlier, key=lambda each: each[0].from_ns, default=None)

    def lifetimes(self, ends: Endpoints, start_ns: int) -> list[tuple[int, int]]:
        """When a flow's packets are the browser's. A TCP connection outlives its socket."""
        spans = [
            (socket.from_ns - CLOCK_SLACK_NS, socket.until_ns + CLOCK_SLACK_NS)
            for socket, _ in self._matching(ends)
        ]
        if ends.protocol == TCP:
            return [(start, NEVER) for start, end in spans if start <= start_ns <= end]
        return spans
