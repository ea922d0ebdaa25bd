"""Captures on a machine where other programs talk too, and keeps only the browser's packets."""

import ctypes
import os
import pickle
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import numpy as np
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from flowtruth.common.errors import FlowtruthError
from flowtruth.common.system import libc
from flowtruth.flows.meter import Endpoints, Meter
from flowtruth.flows.pcap_writer import PcapWriter
from flowtruth.flows.records import ETHERNET, FRAME, Frames
from flowtruth.flows.ring import Ring

OFFLOADED_FRAME = 66_000
RING_BYTES = 128 << 20
READ_SECONDS = 0.02
BATCH_BYTES = 1 << 18
SPARE_BYTES = 32 << 20
_PUNCH_HOLE = 3  # and keep the file's size

Lifetimes = Callable[[Endpoints, int], list[tuple[int, int]]]
"""From a flow's ends and start to the times, in nanoseconds, when it was the browser's."""


class Spool:
    """Frames wait in a file without a name, under a key that only this process ever has.

    The file begins with spare room, and shrinks as the capture is written. So if the disk fills
    up, there is still room for the capture and its tables.
    """

    def __init__(self, folder: Path, interface: str | None, frame: int = OFFLOADED_FRAME) -> None:
        self._stop, self._cipher = threading.Event(), AESGCM(AESGCM.generate_key(128))
        self._sizes: list[int] = []  # of the batches in the file
        self._unwritten: list[Frames] = []
        with ExitStack() as stack:
            self._file = stack.enter_context(tempfile.TemporaryFile(dir=folder, buffering=0))
            try:
                os.posix_fallocate(self._file.fileno(), 0, SPARE_BYTES)
            except OSError as error:
                raise FlowtruthError(f"cannot write in {folder}: {error.strerror}") from None
            self._file.seek(SPARE_BYTES)
            self._ring = stack.enter_context(Ring(interface, frame, min(frame << 14, RING_BYTES)))
            self._work = stack.enter_context(ThreadPoolExecutor(1)).submit(self._record)
            stack.callback(self._stop.set)
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _record(self) -> None:
        """The ring is read often, and written in large batches, which `keep` is quicker with."""
        size, last = 0, False
        while not last:
            last = self._stop.wait(READ_SECONDS)
            while len(frames := self._ring.read()):
                self._unwritten.append(frames)
                if (size := size + len(frames.data)) >= BATCH_BYTES:
                    self._store(_joined(self._unwritten))
                    self._unwritten, size = [], 0

    def _store(self, frames: Frames) -> None:
        nonce = len(self._sizes).to_bytes(12)
        rest = memoryview(sealed := self._cipher.encrypt(nonce, pickle.dumps(frames), None))
        while rest:
            rest = rest[self._file.write(rest) :]
        self._sizes.append(len(sealed))

    @property
    def failed(self) -> bool:
        return self._work.done()

    @property
    def drops(self) -> int:
        return self._ring.drops

    def end(self) -> None:
        """Stop capturing. If that failed earlier, this raises why, and `keep` still works."""
        self._stop.set()
        self._work.result()

    def _free(self, size: int) -> None:
        span = ctypes.c_int64(0), ctypes.c_int64(size)
        with suppress(OSError):  # a file system without holes needs twice the room
            libc("fallocate", self._file.fileno(), _PUNCH_HOLE, *span)

    def _batches(self) -> Iterator[Frames]:
        self._file.seek(SPARE_BYTES)
        for number, size in enumerate(self._sizes):
            batch = self._cipher.decrypt(number.to_bytes(12), self._file.read(size), None)
            self._free(self._file.tell())
            yield pickle.loads(batch)
        self._file.truncate(0)
        if self._unwritten:
            yield _joined(self._unwritten)

    def keep(self, capture: Path, lifetimes: Lifetimes) -> None:
        """A packet that crosses a bridge or a bond is seen on each interface, and kept once."""
        meter, none = Meter(table=False), list[tuple[int, int]]()
        known: dict[int, list[tuple[int, int]]] = {}
        interfaces: dict[tuple[int, int], int] = {}
        with PcapWriter(capture) as writer:
            for frames in self._batches():
                packets = meter.feed(frames).packets
                firsts = packets[packets["first"]][["flow_id", "slot", "time_ns"]]
                for flow_id, slot, time_ns in firsts.tolist():
                    if spans := lifetimes(meter.endpoints(slot), time_ns):
                        known[flow_id] = spans
                kept, seen_on = [], frames.index["interface"].tolist()
                columns = packets[["frame", "flow_id", "direction", "time_ns"]].tolist()
                for frame, flow_id, direction, time_ns in columns:
                    if (
                        frame >= 0
                        and any(start <= time_ns <= end for start, end in known.get(flow_id, none))
                        and interfaces.setdefault((flow_id, direction), seen_on[frame])
                        == seen_on[frame]
                    ):
                        kept.append(frame)
                _write(writer, frames.select(np.array(kept, np.int64)))


def _joined(batches: list[Frames]) -> Frames:
    index = np.concatenate([frames.index for frames in batches], dtype=FRAME)
    starts = np.cumsum([0, *(len(frames.data) for frames in batches[:-1])])
    index["offset"] += np.repeat(starts, list(map(len, batches)))
    return Frames(np.concatenate([frames.data for frames in batches]), index)


def _write(writer: PcapWriter, frames: Frames) -> None:
    """A tunnel's interface gives bare IP packets."""
    if (frames.index["link"] == ETHERNET).all():
        writer.write(frames)
        return
    for number, frame in enumerate(frames.index):
        if frame["link"] == ETHERNET:
            writer.write(frames.select(slice(number, number + 1)))
        else:
            packet = frames.data[frame["offset"] :][: frame["captured"]].tobytes()
            writer.write_ip(int(frame["time_ns"]), packet, int(frame["length"]))
