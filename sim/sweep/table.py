"""A sweep's one table: each figure's mean over the seeds, with its confidence interval."""

import math
from collections.abc import Iterator, Mapping, Sequence

import polars as pl
from scipy.special import stdtrit

from flowtruth.sim.results import ArmResults, Results

CONFIDENCE = 0.95
VARY = "vary."  # before the name of a varied field's column

Run = tuple[Mapping[str, str], Results]  # with the values of the fields that were varied for it


def _figures(arm: ArmResults) -> Iterator[tuple[str, object]]:
    """By their dotted names in results.json. An application's are under its place in `traffic`."""
    yield from (pair for pair in arm if pair[0] != "trusted")
    for name, measured in arm.classes.items():
        yield from ((f"{name}.{key}", value) for key, value in measured if key != "dscp_expected")
        yield f"{name}.marked_rightly", measured.marked_rightly
    for index, app in enumerate(arm.applications):
        for field, felt in app.experience.items():
            yield f"traffic.{index}.{app.application}.{field}", felt
    for served in arm.services:
        yield from (
            (f"{served.application}.{served.service}.{key}", value) for key, value in served
        )
    if arm.services:
        yield "mixed_connections", len(arm.mixed_connections)
        yield "mixed_connections.rules_differ", sum(c.rules_differ for c in arm.mixed_connections)


def summarise(runs: Sequence[Run]) -> pl.DataFrame:
    """`low` and `high` are Student's t interval. They are null for one seed or an infinite mean."""
    keys = list(dict.fromkeys(key for values, _ in runs for key in values))
    rows = [
        (*map(values.get, keys), name, figure, float(value), arm.trusted)
        for values, results in runs
        for name, arm in results.arms.items()
        for figure, value in _figures(arm)
        if isinstance(value, int | float)
    ]
    names = [*(VARY + key for key in keys), "arm", "figure"]
    schema = dict.fromkeys(names, pl.String()) | {"value": pl.Float64(), "trusted": pl.Boolean()}
    table = (
        pl.DataFrame(rows, schema, orient="row")
        .group_by(names, maintain_order=True)
        .agg(
            mean=pl.col("value").mean(),
            error=pl.col("value").std() / pl.len().sqrt(),
            seeds=pl.len().cast(pl.Int64),
            untrusted=(~pl.col("trusted")).sum(),
        )
    )
    factor = pl.Series(stdtrit(table["seeds"].to_numpy() - 1, (1 + CONFIDENCE) / 2))
    reach = pl.when(pl.col("mean").abs() < math.inf).then(pl.col("error") * factor).fill_nan(None)
    low, high = pl.col("mean") - reach, pl.col("mean") + reach
    return table.select(*names, "mean", low.alias("low"), high.alias("high"), "seeds", "untrusted")
