"""What else a data set knows of each flow, as columns beside its labels."""

from collections.abc import Mapping

import polars as pl

from flowtruth.common.errors import FlowtruthError
from flowtruth.flows.dataset import Dataset
from flowtruth.groundtruth.browser.files import OWN, PACKET_SERVICES, REQUESTS
from flowtruth.groundtruth.validate.expectations import Expectation, tabs_of

PACKETS = "packets.parquet"  # a run's record of each packet
LEAST_PEERS, LEAST_MAJORITY = 5, 0.8

_NAMES = pl.List(pl.String)
WITNESSES = pl.Schema(
    {
        "ndpi": pl.String(),
        "ndpi_sure": pl.Boolean(),
        "ndpi_name": pl.String(),
        "tab": pl.String(),
        "packets_class": pl.String(),
        "packets_tabs": _NAMES,
        "packets_services": _NAMES,
        "tab_applications": _NAMES,
        "partners": _NAMES,
        "named_for": _NAMES,
        "peers_say": pl.String(),
    }
)
IS_DNS = (pl.col("ndpi_sure") & pl.col("ndpi").str.contains(r"^DNS(\.|$)")).fill_null(False)


def _table(dataset: Dataset, name: str, *columns: str) -> pl.DataFrame | None:
    """A table with a row for each packet is large, so only some of its columns are read."""
    if not (path := dataset.folder / name).exists():
        return None
    try:
        return pl.read_parquet(path.read_bytes(), columns=list(columns))
    except (pl.exceptions.PolarsError, OSError) as error:
        raise FlowtruthError(f"cannot read {name}: {error}") from None


def _distinct(column: str) -> pl.Expr:
    return pl.col(column).drop_nulls().unique().sort()


def _joined(rows: pl.DataFrame, more: pl.DataFrame, on: str | list[str]) -> pl.DataFrame:
    return rows.join(more, on=on, how="left", maintain_order="left")


def with_run_record(flows: pl.DataFrame, dataset: Dataset) -> pl.DataFrame:
    packets = _table(dataset, PACKETS, "flow_id", "qos_class")
    if packets is None:
        return flows
    classes = packets.group_by("flow_id").agg(packets_class=pl.col("qos_class").first())
    return _joined(flows, classes, "flow_id")


def with_browser_record(rows: pl.DataFrame, dataset: Dataset, key: str) -> pl.DataFrame:
    """`key` is the column of the packets' record that holds the `flow_id` of `rows`."""
    packets = _table(dataset, PACKET_SERVICES, key, "tab", "service")
    requests = _table(dataset, REQUESTS, "tab", "application")
    if packets is None:
        return rows
    pairs = [(tab.get("name"), tab.get("application")) for tab in tabs_of(dataset.manifest)]
    if not pairs and requests is not None:
        pairs = requests.drop_nulls().unique().rows()
    known = pl.DataFrame(pairs, {"tab": pl.String(), "application": pl.String()}, orient="row")
    recorded = (
        packets.select(pl.col(key).alias("flow_id"), "tab", "service")
        .unique()
        .join(known, on="tab", how="left")
        .group_by("flow_id")
        .agg(
            packets_tabs=_distinct("tab"),
            packets_services=_distinct("service"),
            tab_applications=_distinct("application"),
            is_known=(pl.col("tab").is_null() | pl.col("application").is_not_null()).all(),
        )
    )
    has_tabs = pl.col("tabs").list.len() > 0 if "tabs" in rows.columns else pl.lit(False)
    applications = (
        pl.when(pl.col("packets_tabs").list.len() == 0, ~has_tabs)
        .then(pl.lit([OWN]))
        .when("is_known", pl.col("packets_tabs").list.len() > 0)
        .then("tab_applications")
    )
    return _joined(rows, recorded, "flow_id").with_columns(tab_applications=applications)


def with_partners(flows: pl.DataFrame, expected: Mapping[str, Expectation]) -> pl.DataFrame:
    """The simulator's applications look up a name themselves before they connect to it.

    So a connection's application is among those that its host asked for that name. A name's
    only lookup is then that of the application which connected. A flow that is already
    `contradicted` accuses no other.
    """
    ours = [name for name, expectation in expected.items() if expectation.classes]
    key = ["src_ip", "ndpi_name"]
    named = flows.filter(pl.col("ndpi_name").is_not_null(), pl.col("application").is_in(ours))
    names = (
        named.group_by(key)
        .agg(
            asked=pl.col("application").filter(IS_DNS),
            connected=pl.col("application").filter(~IS_DNS).unique().sort(),
            is_sound=pl.col("contradicted").is_null().all(),
        )
        .filter("is_sound")
        .filter(pl.col("asked").list.len() > 0, pl.col("connected").list.len() > 0)
    )
    partners = (
        pl.when(~IS_DNS)
        .then(pl.col("asked").list.unique().list.sort())
        .when(pl.col("asked").list.len() == 1)
        .then("connected")
    )
    return _joined(flows, names, key).with_columns(partners=partners).select(flows.columns)


def with_name_rules(flows: pl.DataFrame, expected: Mapping[str, Expectation]) -> pl.DataFrame:
    name = pl.col("ndpi_name").str.to_lowercase()
    matches = [
        pl.when(name.str.contains("|".join(expectation.names))).then(pl.lit(application))
        for application, expectation in expected.items()
        if expectation.names
    ]
    if not matches:
        return flows
    return flows.with_columns(
        named_for=pl.when(~IS_DNS).then(pl.concat_list(matches).list.drop_nulls())
    )


def with_peers(flows: pl.DataFrame) -> pl.DataFrame:
    """The application of nearly all flows to the same server, where there are enough of them."""
    key = ["protocol", "dst_ip", "dst_port", "ndpi_name"]
    total = pl.col("len").sum().over(key)
    usual = (
        flows.filter(~IS_DNS)
        .group_by(*key, peers_say="application")
        .len()
        .filter(total >= LEAST_PEERS, pl.col("len") >= LEAST_MAJORITY * total)
        .drop("len")
    )
    return flows.join(usual, on=key, how="left", nulls_equal=True, maintain_order="left")


def completed(rows: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """`rows` with the columns of `schema`. Those that it lacks are null."""
    return rows.with_columns(
        (pl.col(name) if name in rows.columns else pl.lit(None)).cast(kind).alias(name)
        for name, kind in schema.items()
    )
