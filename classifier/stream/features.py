"""The row of features that the model sees at a look.

The two ends are told apart by who has sent more bytes (`heavy` and `light`) and by who was heard
first, so a mirrored flow gives the same rows. Every value is a count, bytes, milliseconds or a
share, and none is negative. The functions here are compiled into the tracker's kernel.
"""

import numpy as np
from numpy.typing import NDArray

from flowtruth.classifier.stream.state import (
    BINS,
    GAP_EDGES_MS,
    OPENING,
    OWN_WINDOW,
    SIZE_EDGES,
    WINDOW,
    Record,
    bin_of,
)
from flowtruth.flows.records import ICMP, ICMPV6, TCP, UDP

Rows = NDArray[np.float32]

LATEST = 6  # packets shown one by one
OWN_LATEST = 3  # and of each end
CODEC_MS = 10.0  # speech codecs send every multiple of this
BURST_MS = 4.0  # packets closer than this left together, as a video frame does


def _names(prefix: str, names: str) -> list[str]:
    return [f"{prefix}_{name}" for name in names.split()]


def _numbered(prefix: str, count: int, names: str) -> list[str]:
    return [name for index in range(count) for name in _names(f"{prefix}{index}", names)]


def _series(prefix: str) -> list[str]:
    return _names(prefix, "count last mean change most before total")


def _end_names(end: str) -> list[str]:
    return [
        *_names(end, "packets bytes mean_size largest silence"),
        *_numbered(f"{end}_bin", BINS, "share"),
        *_names(f"{end}_recent", "size smallest largest size_change repeats"),
        *_names(f"{end}_recent", "gap longest_gap burst_share beat beat_spread on_beat"),
        *_names(f"{end}_recent", "beat_off_codec gaps_off_codec shortest_beat"),
        *_numbered(f"{end}_latest", OWN_LATEST, "size gap"),
    ]


# A model file lists the names that it was trained on. Add names; never change what one means.
NAMES = (
    *_names("flow", "tcp udp icmp packets age turns heavy_first"),
    *_numbered("opening", OPENING, "size gap answer turn_bytes"),
    *_numbered("latest", LATEST, "size gap light"),
    *_end_names("heavy"),
    *_end_names("light"),
    *_names("between_ends", "size beat"),
    *_names("window", "span light turns heavy_wait light_wait"),
    *_numbered("window_bin", BINS, "size_share gap_share"),
    *_numbered("flow_bin", BINS, "gap_share"),
    *_names("since_request", "bytes time"),
    *_series("requests"),
    *_series("request_gaps"),
    *_series("replies"),
    *_names("awake", "bytes time idle_share"),
    *_series("idles"),
    *_series("spell_bytes"),
    *_series("spell_periods"),
)
_HEAVY_SIZE, _LIGHT_SIZE = NAMES.index("heavy_recent_size"), NAMES.index("light_recent_size")
_HEAVY_BEAT, _LIGHT_BEAT = NAMES.index("heavy_recent_beat"), NAMES.index("light_recent_beat")


def _put(row: Rows, at: int, value: float) -> int:
    row[at] = value
    return at + 1


def _put_share(row: Rows, at: int, part: float, whole: float) -> int:
    """A share runs from 0 to 4, so that the logarithm spreads out the small ones a little."""
    return _put(row, at, 4 * part / whole if whole > 0 else 0.0)


def _put_series(row: Rows, at: int, series: Record) -> int:
    row[at], row[at + 1], row[at + 2] = series.count, series.last, series.mean
    row[at + 3], row[at + 4] = 16 * series.change, series.most
    row[at + 5], row[at + 6] = series.before, series.total
    return at + 7


def _put_packets(row: Rows, at: int, flow: Record, heavy: int) -> int:
    shown = flow.packets <= WINDOW  # later a flow is judged by what it does, and not by its name
    for index in range(OPENING):
        row[at], row[at + 1] = flow.opening_sizes[index] * shown, flow.opening_gaps[index] * shown
        row[at + 2], row[at + 3] = flow.opening_ends[index] * shown, flow.turn_bytes[index] * shown
        at += 4
    for back in range(LATEST):
        index = (flow.packets - 1 - back) % WINDOW
        row[at], row[at + 1] = flow.sizes[index], flow.gaps[index]
        row[at + 2] = back < flow.packets and flow.ends[index] != heavy
        at += 3
    return at


def _put_recent_sizes(row: Rows, at: int, end: Record) -> int:
    count = min(end.packets, OWN_WINDOW)
    previous = end.sizes[(end.packets - count) % OWN_WINDOW]
    total, change, repeats, smallest, largest = previous, 0.0, 0.0, previous, previous
    for index in range(end.packets - count + 1, end.packets):
        size = end.sizes[index % OWN_WINDOW]
        total += size
        change += abs(size - previous)
        repeats += abs(size - previous) <= 1
        smallest, largest, previous = min(smallest, size), max(largest, size), size
    row[at], row[at + 1], row[at + 2] = total / max(count, 1), smallest, largest
    at = _put(row, at + 3, change / max(count - 1, 1))
    return _put_share(row, at, repeats, count - 1)


def _off_codec(gap: float) -> float:
    """How far a gap is from the nearest packet time of a speech codec."""
    return abs(gap - CODEC_MS * max(int(gap / CODEC_MS + 0.5), 1))


def _put_recent_gaps(row: Rows, at: int, end: Record) -> int:
    """The beat is the mean gap between bursts: a codec's packet time, or a game's tick."""
    first = max(end.packets - OWN_WINDOW, 1)
    count, total, longest, beats, beat = end.packets - first, 0.0, 0.0, 0, 0.0
    for index in range(first, end.packets):
        gap = end.gaps[index % OWN_WINDOW]
        total += gap
        longest = max(longest, gap)
        beats += gap >= BURST_MS
        beat += gap * (gap >= BURST_MS)
    beat /= max(beats, 1)
    spread, on_beat, off_codec, shortest = 0.0, 0, 0.0, beat
    for index in range(first, end.packets):
        gap = end.gaps[index % OWN_WINDOW]
        spread += abs(gap - beat) * (gap >= BURST_MS)
        on_beat += abs(gap - beat) < beat / 4
        off_codec += _off_codec(gap) * (gap >= BURST_MS)
        shortest = min(shortest, gap if gap >= BURST_MS else beat)
    row[at], row[at + 1] = total / max(count, 1), longest
    at = _put_share(row, at + 2, count - beats, count)
    at = _put(row, at, beat)
    at = _put_share(row, at, 4 * spread, beat * beats)
    at = _put_share(row, at, on_beat, beats)
    at = _put(row, at, 4 * _off_codec(beat))
    at = _put_share(row, at, off_codec, beats)
    return _put(row, at, shortest)


def _put_own_packets(row: Rows, at: int, end: Record) -> int:
    for back in range(OWN_LATEST):
        index = (end.packets - 1 - back) % OWN_WINDOW
        row[at], row[at + 1] = end.sizes[index], end.gaps[index]
        at += 2
    return at


def _put_difference(row: Rows, at: int, heavy: int, light: int) -> int:
    """Both ends of a call use one codec, and those of a game say different things."""
    return _put_share(row, at, 4 * abs(row[heavy] - row[light]), row[heavy] + row[light])


def _put_end(row: Rows, at: int, end: Record, now: float) -> int:
    row[at], row[at + 1], row[at + 2] = end.packets, end.bytes, end.bytes / max(end.packets, 1)
    row[at + 3], row[at + 4] = end.largest, now - end.heard_at
    at += 5
    for index in range(BINS):
        at = _put_share(row, at, end.size_counts[index], end.packets)
    at = _put_recent_gaps(row, _put_recent_sizes(row, at, end), end)
    return _put_own_packets(row, at, end)


def _put_window(row: Rows, at: int, flow: Record, heavy: int) -> int:
    count = min(flow.packets, WINDOW)
    bins, share = at + 5, 4 / count
    for index in range(2 * BINS):
        row[bins + index] = 0
    span, light, turns, heavy_wait, light_wait = 0.0, 0, 0, 0.0, 0.0
    previous = flow.ends[(flow.packets - count) % WINDOW]
    for index in range(flow.packets - count, flow.packets):
        gap, end = flow.gaps[index % WINDOW], flow.ends[index % WINDOW]
        row[bins + 2 * bin_of(flow.sizes[index % WINDOW], SIZE_EDGES)] += share
        row[bins + 2 * bin_of(gap, GAP_EDGES_MS) + 1] += share * (index > 0)
        span += gap
        light += end != heavy
        turns += end != previous
        heavy_wait += gap * (end != previous and end == heavy)
        light_wait += gap * (end != previous and end != heavy)
        previous = end
    row[at], row[at + 1], row[at + 2] = span, light * share, turns * share
    row[at + 3], row[at + 4] = 2 * heavy_wait / (turns + 1), 2 * light_wait / (turns + 1)
    at = bins + 2 * BINS
    for index in range(BINS):
        at = _put_share(row, at, flow.gap_counts[index], flow.packets - 1)
    return at


def _put_memory(row: Rows, at: int, flow: Record, light: Record) -> int:
    """What tells a page, a player and a download apart when each of them fills the link."""
    row[at], row[at + 1] = light.received, flow.clock - light.asked_at
    at = _put_series(row, at + 2, light.requests)
    at = _put_series(row, at, light.request_gaps)
    at = _put_series(row, at, light.replies)
    row[at], row[at + 1] = flow.awake_bytes, flow.clock - flow.woke_at
    at = _put_share(row, at + 2, flow.idle, flow.clock)
    at = _put_series(row, at, flow.idles)
    at = _put_series(row, at, flow.spell_bytes)
    return _put_series(row, at, flow.spell_periods)


def describe(row: Rows, flow: Record, first: Record, second: Record, protocol: int) -> None:
    """Fill a row in the order of NAMES."""
    heavy = int(second.bytes > first.bytes)
    heavy_end, light_end = (second, first) if heavy else (first, second)
    row[0], row[1], row[2] = protocol == TCP, protocol == UDP, protocol in (ICMP, ICMPV6)
    row[3], row[4], row[5], row[6] = flow.packets, flow.clock, flow.turns, heavy == 0
    at = _put_packets(row, 7, flow, heavy)
    at = _put_end(row, at, heavy_end, flow.clock)
    at = _put_end(row, at, light_end, flow.clock)
    at = _put_difference(row, at, _HEAVY_SIZE, _LIGHT_SIZE)
    at = _put_difference(row, at, _HEAVY_BEAT, _LIGHT_BEAT)
    at = _put_window(row, at, flow, heavy)
    _put_memory(row, at, flow, light_end)
