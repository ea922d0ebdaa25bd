"""Which class each packet travelled under, and so which class a flow is said to have had."""

from collections.abc import Iterable

import polars as pl

from flowtruth.common.classes import UNKNOWN


def in_force(packets: pl.DataFrame, log: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The packets with `in_force`, and each flow's `predicted` and `confidence`.

    A decision holds for the flow's later packets: later by `number` if both tables have it, else
    by `time_ns`. `in_force` is null until the first one. `predicted` is the class in force for
    most `ip_bytes`, the last decision if no packet followed one, and `unknown` if there was none.
    `confidence` is the mean, over those bytes, of the decisions' confidence.
    """
    order = "number" if "number" in packets.columns and "number" in log.columns else "time_ns"
    decisions = _decisions(log, order)
    governed = _governed(packets, decisions, order)
    flows = governed.select(pl.col("flow_id").unique().sort())
    found = flows.join(
        _best(decisions, _held(governed, order)), "flow_id", "left", maintain_order="left"
    )
    return packets.with_columns(in_force=governed["predicted"]), found.with_columns(
        pl.col("predicted").fill_null(UNKNOWN)
    )


def decided_flows(stretches: Iterable[tuple[pl.DataFrame, pl.DataFrame]]) -> pl.DataFrame:
    """`predicted` and `confidence` as above, from the packets and log of one stretch after another.

    Memory follows the flows and not the packets. A log needs `number`, and the meter's `slot`.
    """
    lasts, helds, standing = [], [], list[pl.DataFrame]()
    for packets, log in stretches:
        log = pl.concat([*standing, log])
        standing = [log.unique("slot", keep="last")]
        decisions = _decisions(log, "number")
        lasts.append(decisions.unique("flow_id", keep="last"))
        helds.append(_held(_governed(packets, decisions, "number"), "number"))
    return _best(pl.concat(lasts), pl.concat(helds))


def _decisions(log: pl.DataFrame, order: str) -> pl.DataFrame:
    confidence = pl.col("confidence") if "confidence" in log.columns else pl.lit(None)
    return log.select(
        pl.col("flow_id", order).cast(pl.Int64),
        predicted=pl.col("qos_class").cast(pl.String),
        confidence=confidence.cast(pl.Float64),
    ).sort(order, maintain_order=True)


def _governed(packets: pl.DataFrame, decisions: pl.DataFrame, order: str) -> pl.DataFrame:
    return (
        packets.select(pl.col("flow_id", order, "ip_bytes").cast(pl.Int64))
        .with_row_index("row")
        .sort(order, maintain_order=True)
        .join_asof(
            decisions, on=order, by="flow_id", allow_exact_matches=False, check_sortedness=False
        )
        .sort("row")
    )


def _held(governed: pl.DataFrame, order: str) -> pl.DataFrame:
    """For each flow and class: its bytes, its latest packet, and confidence times bytes."""
    weighted = pl.col("confidence") * pl.col("ip_bytes")
    return (
        governed.drop_nulls("predicted")
        .group_by("flow_id", "predicted")
        .agg(pl.sum("ip_bytes"), latest=pl.max(order), weighted=_sum_or_null(weighted))
    )


def _best(decisions: pl.DataFrame, held: pl.DataFrame) -> pl.DataFrame:
    confidence = _sum_or_null(pl.col("weighted")) / pl.sum("ip_bytes")
    held = (
        held.group_by("flow_id", "predicted")
        .agg(pl.sum("ip_bytes"), pl.max("latest"), confidence=confidence)
        .sort("ip_bytes", "latest", "predicted")
    )
    columns = ("flow_id", "predicted", "confidence")
    both = pl.concat([decisions.select(columns), held.select(columns)])
    return both.unique("flow_id", keep="last")


def _sum_or_null(values: pl.Expr) -> pl.Expr:
    return pl.when(values.count() > 0).then(values.sum())
