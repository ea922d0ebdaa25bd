"""Delay, jitter and loss for every shaped link, in one small process.

It needs no netem. It sends into each link's queues from its own enlarged socket: Open vSwitch
sends through one small shared socket, which would drop packets of every class before the queues.
"""

import json
import math
import random
import select
import signal
import socket
import struct
import sys
import time
from collections import deque
from pathlib import Path

SO_TIMESTAMPNS, SO_SNDBUFFORCE, SO_RCVBUFFORCE = 35, 32, 33
SOL_PACKET, PACKET_IGNORE_OUTGOING = 263, 23
ETH_P_ALL = 3
PROBE_TYPE = b"\x88\xb5"  # the EtherType for local experiments
LATENESS_STEP_MS = 0.05
_TIMESPEC = struct.Struct("@ll")


def packet_socket(interface: str, protocol: int) -> socket.socket:
    """A raw socket with room to spare, which takes arriving frames with their kernel times."""
    sock = socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK, 0)
    sock.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 32 << 20)
    sock.setsockopt(socket.SOL_SOCKET, SO_SNDBUFFORCE, 512 << 20)
    sock.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
    sock.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)
    sock.bind((interface, protocol))
    return sock


def receive(sock: socket.socket) -> tuple[float, bytes]:
    frame, control, _, _ = sock.recvmsg(16384, 64)
    seconds, nanoseconds = _TIMESPEC.unpack(control[0][2])
    return seconds + nanoseconds * 1e-9, frame


class Jitter:
    """A delay that wanders evenly between -reach and +reach, however dense the packets are.

    It moves more slowly than time does, so it never reorders. Drawing each packet's delay anew
    would, and holding packets back to prevent that would add to the mean.
    """

    def __init__(self, reach: float, seed: str) -> None:
        self.reach, self._uniform = reach, random.Random(seed).uniform
        self._phase = self._speed = self._time = self._turn = 0.0

    def at(self, now: float) -> float:
        if now >= self._turn:
            self._speed, self._turn = self._uniform(-0.9, 0.9), now + 2 * self.reach
        self._phase = (self._phase + self._speed * (now - self._time)) % (4 * self.reach)
        self._time = now
        return abs(self._phase - 2 * self.reach) - self.reach


class Line:
    """One direction of a link."""

    def __init__(
        self, inlet: str, outlet: str, delay: float, jitter: float, loss: float, seed: str
    ) -> None:
        self.inlet, self.outlet = packet_socket(inlet, ETH_P_ALL), packet_socket(outlet, 0)
        self.delay, self.loss, self.random = delay, loss / 100, random.Random(seed).random
        self.jitter = Jitter(jitter, f"{seed} jitter")
        self.waiting: deque[tuple[float, bytes]] = deque()
        self.losses = 0

    def take(self) -> None:
        for _ in range(32):  # then the other lines get their turn
            try:
                arrived, frame = receive(self.inlet)
            except OSError:  # nothing more, or the link is down
                return
            if self.random() >= self.loss:
                wander = self.jitter.at(arrived) if self.jitter.reach else 0
                self.waiting.append((arrived + self.delay + wander, frame))
            elif frame[12:14] != PROBE_TYPE:
                self.losses += 1

    def release(self, lateness: list[int]) -> float:
        """Send what is due, and return when the next frame is."""
        while self.waiting:
            late = time.time() - self.waiting[0][0]
            if late < 0:
                return self.waiting[0][0]
            lateness[min(int(late * (1e3 / LATENESS_STEP_MS)), len(lateness) - 1)] += 1
            try:  # noqa: SIM105 (suppress costs a microsecond a packet)
                self.outlet.send(self.waiting.popleft()[1])
            except OSError:  # the queue is full, and tc has counted the drop
                pass
        return math.inf


def carry(lines: list[Line], lateness: list[int]) -> None:
    by_descriptor, inlets = {line.inlet.fileno(): line for line in lines}, select.epoll()
    for descriptor in by_descriptor:
        inlets.register(descriptor, select.EPOLLIN)
    loaded: set[Line] = set()
    while True:
        due = min([line.release(lateness) for line in loaded], default=math.inf)
        loaded = {line for line in loaded if line.waiting}
        # Only select waits for less than a millisecond, and only epoll takes over 1,024 sockets.
        if select.select([inlets], (), (), min(max(due - time.time(), 0), 1))[0]:
            for descriptor, _ in inlets.poll(0):
                by_descriptor[descriptor].take()
                loaded.add(by_descriptor[descriptor])


def main(folder: Path) -> None:
    with (folder / "lines.json").open() as file:  # this keeps a low descriptor free for `carry`
        lines = [Line(**line) for line in json.load(file)]
    lateness = [0] * 20_000
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        (folder / "lines.ready").touch()
        carry(lines, lateness)
    except KeyboardInterrupt:
        report = {"lateness": lateness, "losses": sum(line.losses for line in lines)}
        (folder / "lines.report").write_text(json.dumps(report))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
