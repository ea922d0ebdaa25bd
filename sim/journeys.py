"""Follows every packet from the host that sent it to the host that received it."""

from pathlib import Path

import numpy as np
import polars as pl

from flowtruth.flows.capture import Capture
from flowtruth.flows.meter import Meter
from flowtruth.flows.native import Array
from flowtruth.flows.records import PACKET, TCP, UDP, Frames
from flowtruth.sim.layout import Layout
from flowtruth.sim.routes import Routes

_FIELDS = ("flow_id", "time_ns", "digest", "direction", "protocol", "dscp", "seq", "fragment")
_SIZES = ("ip_bytes", "payload_bytes")
_STUN_COOKIE = np.frombuffer(bytes.fromhex("2112a442"), np.uint8)
_TURN_INDICATIONS = (0x16, 0x17)
_DTLS_HANDSHAKE, _DTLS_VERSION = (20, 21, 22), 0xFE


def _is_set_up(frames: Frames, packets: Array) -> Array:
    """STUN and DTLS handshakes, which may precede a call's media on its own 5-tuple.

    A TURN relay's framing is looked through, since it wraps media and handshakes alike.
    """
    start = frames.index["offset"][packets["frame"]] + packets["payload_at"]
    head = frames.data.take(start[:, None] + np.arange(24), mode="clip")
    channel = (head[:, 0] >> 4 == 4) & (head[:, 3] == (packets["payload_bytes"] - 4) % 256)
    indication = (head[:, 4:8] == _STUN_COOKIE).all(axis=1) & np.isin(head[:, 1], _TURN_INDICATIONS)
    start += (
        4 * channel + (28 + head[:, 23].astype(np.int64)) * indication
    )  # past the peer's address
    head = frames.data.take(start[:, None] + np.arange(8), mode="clip")
    stun = (head[:, 4:] == _STUN_COOKIE).all(axis=1)
    dtls = np.isin(head[:, 0], _DTLS_HANDSHAKE) & (head[:, 1] == _DTLS_VERSION)
    return np.asarray((packets["protocol"] == UDP) & (stun | dtls))


def read_port_capture(capture: Path) -> pl.DataFrame:
    """Its packets with their addresses. `stream` numbers the flows of this capture alone."""

    def table(packets: Array, set_up: Array) -> pl.DataFrame:
        return pl.DataFrame({name: packets[name] for name in _FIELDS + _SIZES} | {"set_up": set_up})

    meter, pieces = Meter(digests=True), [table(np.zeros(0, PACKET), np.zeros(0, bool))]
    for frames in Capture(capture):
        packets = meter.feed(frames).packets
        pieces.append(table(packets, _is_set_up(frames, packets)))
    meter.flush()
    ends = meter.take_flows().select("flow_id", pl.col("src_ip", "dst_ip").cast(pl.Categorical))
    forward = pl.col("direction") > 0
    return (
        pl.concat(pieces)
        .join(ends, on="flow_id")
        .with_columns(
            source=pl.when(forward).then("src_ip").otherwise("dst_ip"),
            target=pl.when(forward).then("dst_ip").otherwise("src_ip"),
        )
        .drop("src_ip", "dst_ip")
        .rename({"flow_id": "stream"})
        .sort("time_ns")
    )


def path_table(layout: Layout, routes: Routes, sent: pl.DataFrame) -> pl.DataFrame:
    """Each pair of hosts that talked, with its configured delay and its links that have a rate."""
    hosts = list(layout.hosts.values())
    ranks = {ip: rank for rank, host in enumerate(hosts) for ip in (host.ipv4, host.ipv6)}
    rows = []
    for source, target in sent.select("source", "target").unique().iter_rows():
        if source in ranks and target in ranks:
            hops = routes.path(hosts[ranks[source]], hosts[ranks[target]])
            delay_ms = sum(hop.shape.delay for hop in hops) * 1e3
            marked = [hop.name for hop in hops[1:] if hop.shape.rate]  # past the switch that marks
            rows.append((source, target, delay_ms, ranks[source] < ranks[target], marked))
    ends_schema = dict.fromkeys(("source", "target"), pl.Categorical())
    schema = {"path_ms": pl.Float64(), "upstream": pl.Boolean(), "hops": pl.List(pl.String)}
    return pl.DataFrame(rows, ends_schema | schema, orient="row")


def _numbered(packets: pl.DataFrame) -> pl.DataFrame:
    return packets.with_columns(copy=pl.int_range(pl.len()).over("digest"))


def _new_bytes(packets: pl.DataFrame) -> pl.DataFrame:
    """Payload that arrived for the first time: for TCP, bytes that no other segment covered."""
    stream = ("stream", "direction")
    step = (pl.col("seq").cast(pl.Int64).diff().fill_null(0) + 2**31) % 2**32 - 2**31
    end = pl.col("offset") + pl.col("payload_bytes")
    covered = end.cum_max().shift().over(stream)
    arrived = packets.filter("delivered", pl.col("payload_bytes") > 0)
    is_segment = (pl.col("protocol") == TCP) & (pl.col("fragment") == 0)
    segments = (
        arrived.filter(is_segment)
        .with_columns(offset=step.cum_sum().over(stream))
        .sort("offset", "time_ns")
        .select("row", new_bytes=(end - pl.max_horizontal("offset", covered)).clip(0))
    )
    others = arrived.filter(~is_segment).select(
        "row", new_bytes=pl.col("payload_bytes").cast(pl.Int64)
    )
    fresh = pl.concat([segments, others])
    return packets.join(fresh, on="row", how="left", maintain_order="left").with_columns(
        pl.col("new_bytes").fill_null(0)
    )


def follow(
    sent: pl.DataFrame, delivered: pl.DataFrame, watched: pl.DataFrame, paths: pl.DataFrame
) -> pl.DataFrame:
    """The sent packets, each with its fate and its `flow_id` at the watch point.

    Identical packets cannot be told apart, so they count for loss but have no delay.
    """
    same = ["digest", "copy"]
    arrivals = _numbered(delivered).select(*same, "dscp", arrived_ns="time_ns")
    delay_ms = (pl.col("arrived_ns") - pl.col("time_ns")) / 1e6
    packets = (
        _numbered(sent.drop("dscp"))
        .join(arrivals, on=same, how="left", maintain_order="left")
        .join(
            _numbered(watched).select(*same, "flow_id"), on=same, how="left", maintain_order="left"
        )
        .join(paths.drop("hops"), on=["source", "target"], how="left", maintain_order="left")
        .with_row_index("row")
        .with_columns(
            pl.col("flow_id").forward_fill().backward_fill().over("stream"),
            delivered=pl.col("arrived_ns").is_not_null(),
            delay_ms=pl.when(pl.col("digest").is_unique()).then(delay_ms),
        )
        .with_columns(
            queue_delay_ms=pl.col("delay_ms") - pl.col("path_ms"),
            flow_age_s=(pl.col("time_ns") - pl.col("time_ns").min().over("stream", "flow_id"))
            / 1e9,
        )
    )
    return _new_bytes(packets)
