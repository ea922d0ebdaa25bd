"""What is remembered of each flow, and when the flow is due for a look.

End 0 is the end that was heard first, so nothing depends on which one is called the source.
Times are milliseconds on the flow's own clock, the sum of its gaps. The functions here are
compiled into the tracker's kernel.
"""

from typing import Any

import numpy as np

Record = Any  # one element of a structured array, which only Numba can type

OPENING = 6  # packets, and turns, kept from the start
WINDOW = 32  # latest packets of both ends together
OWN_WINDOW = 16  # latest packets of each end
IDLE_MS = 300.0
LONGEST_WAIT_MS = 1500.0  # from one look to the packet that brings the next
REQUEST_BYTES = 70  # QUIC's acknowledgements and HTTP/2's window updates are smaller
SIZE_EDGES = (40, 70, 130, 260, 520, 1100)
GAP_EDGES_MS = (2.0, 8.0, 27.0, 75.0, 300.0, 1500.0)
BINS = len(SIZE_EDGES) + 1

# A quantity that comes again and again, such as the size of a reply.
SERIES = np.dtype(
    [(name, "f4") for name in ("count", "last", "mean", "change", "most", "before", "total")]
)
END = np.dtype(
    [
        ("packets", "i8"),
        ("bytes", "f8"),
        ("heard_at", "f8"),
        ("asked_at", "f8"),
        ("received", "f8"),  # bytes from the other end since this one's last request
        ("largest", "f4"),
        ("size_counts", "f4", BINS),
        ("requests", SERIES),
        ("request_gaps", SERIES),
        ("replies", SERIES),
        ("sizes", "f4", OWN_WINDOW),
        ("gaps", "f4", OWN_WINDOW),
    ],
    align=True,
)
FLOW = np.dtype(
    [
        ("flow_id", "i8"),
        ("packets", "i8"),
        ("turns", "i8"),
        ("next_count", "i8"),
        ("next_time", "f8"),
        ("clock", "f8"),
        ("idle", "f8"),
        ("woke_at", "f8"),
        ("awake_bytes", "f8"),
        ("first_direction", "i1"),
        ("idles", SERIES),
        ("spell_bytes", SERIES),
        ("spell_periods", SERIES),
        ("gap_counts", "f4", BINS),
        ("opening_sizes", "f4", OPENING),
        ("opening_gaps", "f4", OPENING),
        ("opening_ends", "u1", OPENING),
        ("turn_bytes", "f4", OPENING),
        ("sizes", "f4", WINDOW),
        ("gaps", "f4", WINDOW),
        ("ends", "u1", WINDOW),
    ],
    align=True,
)


def bin_of(value: float, edges: tuple[float, ...]) -> int:
    index = 0
    for edge in edges:
        index += value >= edge
    return index


def _note(series: Record, value: float) -> None:
    """Add to a series. Its mean and its relative change follow the latest four or so values."""
    series.count += 1
    if series.count > 1:
        change = abs(value - series.last) / (value + series.last + 1)
        series.change += (change - series.change) / min(series.count - 1, 4)
    series.mean += (value - series.mean) / min(series.count, 4)
    series.most = max(series.most, value)
    series.before, series.last = series.last, value
    series.total += value


def _track_idling(flow: Record, size: float, gap: float) -> None:
    if gap >= IDLE_MS:
        _note(flow.idles, gap)
        _note(flow.spell_bytes, flow.awake_bytes)
        _note(flow.spell_periods, flow.clock - flow.woke_at)
        flow.idle += gap
        flow.woke_at = flow.clock
        flow.awake_bytes = 0
    flow.awake_bytes += size


def _track_rounds(own: Record, other: Record, size: float, now: float) -> None:
    other.received += size
    if size >= REQUEST_BYTES and (own.received >= REQUEST_BYTES or own.requests.count == 0):
        if own.requests.count:
            _note(own.request_gaps, now - own.asked_at)
            _note(own.replies, own.received)
        _note(own.requests, size)
        own.asked_at = now
        own.received = 0


def _track_end(own: Record, size: float, now: float) -> None:
    own.sizes[own.packets % OWN_WINDOW] = size
    own.gaps[own.packets % OWN_WINDOW] = now - own.heard_at
    own.size_counts[bin_of(size, SIZE_EDGES)] += 1
    own.largest = max(own.largest, size)
    own.heard_at = now
    own.bytes += size
    own.packets += 1


def _track_flow(flow: Record, end: int, size: float, gap: float) -> None:
    seen = flow.packets
    if seen:
        flow.turns += end != flow.ends[(seen - 1) % WINDOW]
        flow.gap_counts[bin_of(gap, GAP_EDGES_MS)] += 1
    if seen < OPENING:
        flow.opening_sizes[seen], flow.opening_gaps[seen], flow.opening_ends[seen] = size, gap, end
    if flow.turns < OPENING:
        flow.turn_bytes[flow.turns] += size
    flow.sizes[seen % WINDOW], flow.gaps[seen % WINDOW], flow.ends[seen % WINDOW] = size, gap, end
    flow.clock += gap
    flow.packets += 1


def track(flow: Record, own: Record, other: Record, end: int, size: float, gap: float) -> None:
    """Take in a packet from `own`, which is end number `end`."""
    if size > 2 * own.largest:  # such as a call's first video
        flow.next_count = 0
    _track_flow(flow, end, size, gap)
    _track_idling(flow, size, gap)
    _track_rounds(own, other, size, flow.clock)
    _track_end(own, size, flow.clock)


def is_due(flow: Record) -> bool:
    """Look at each of the first 10 packets, then whenever the count or the age has grown enough."""
    if flow.packets < flow.next_count and flow.clock < flow.next_time:
        return False
    flow.next_count = flow.packets + min(max(flow.packets // 5, 1), 256)
    flow.next_time = flow.clock + min(max(1.5 * flow.packets, flow.clock / 6), LONGEST_WAIT_MS)
    return True
