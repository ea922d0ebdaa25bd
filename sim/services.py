"""What happened to each service inside a browser's connections, and which connections mix them."""

from pathlib import Path

import polars as pl

from flowtruth.classifier.policy import Policy
from flowtruth.groundtruth.browser.files import PACKET_SERVICES, REQUESTS
from flowtruth.sim.results import MixedConnection, ServiceResults


def service_results(folder: Path, seconds: float) -> list[ServiceResults]:
    """`folder` is an arm's data set. It has requests only if a browser played."""
    if not (folder / REQUESTS).exists():
        return []
    took_ms = (pl.col("end_ns") - pl.col("start_ns")) / 1e6
    body_bytes = pl.col("fwd_body_bytes").sum() + pl.col("bwd_body_bytes").sum()
    services = (
        pl.read_parquet(folder / REQUESTS, glob=False)
        .drop_nulls(["application", "service"])
        .group_by("application", "service")
        .agg(
            requests=pl.len(),
            goodput_mbps=body_bytes.cast(pl.Float64) * 8 / seconds / 1e6,
            request_p50_ms=took_ms.quantile(0.5, "linear"),
            request_p95_ms=took_ms.quantile(0.95, "linear"),
        )
        .sort("application", "service")
    )
    return [ServiceResults(**row) for row in services.iter_rows(named=True)]


def mixed_connections(folder: Path, flows: pl.DataFrame, policy: Policy) -> list[MixedConnection]:
    """The largest first, each with its largest service first."""
    if not (folder / PACKET_SERVICES).exists():
        return []
    mixed = (
        pl.read_parquet(folder / PACKET_SERVICES, glob=False)
        .drop_nulls("service")
        .group_by("flow_id", "service")
        .agg(size=pl.col("bytes").cast(pl.Int64).sum())
        .sort("size", "service", descending=[True, False])
        .group_by("flow_id")
        .agg("service", "size")
        .filter(pl.col("service").list.len() > 1)
        .join(flows.select("flow_id", "application", "server_name", "qos_class"), on="flow_id")
        .sort(pl.col("size").list.sum(), "flow_id", descending=[True, False])
    )
    return [
        MixedConnection(
            flow_id=flow_id,
            application=application,
            server_name=server_name,
            service_bytes=dict(zip(services, sizes, strict=True)),
            rules_differ=_rules_differ(policy, qos_class, application, services),
        )
        for flow_id, services, sizes, application, server_name, qos_class in mixed.iter_rows()
    ]


def _rules_differ(
    policy: Policy, qos_class: str | None, application: str | None, services: list[str]
) -> bool:
    wanted = (
        policy.treatment(qos_class=qos_class, application=application, service=service)
        for service in services
    )
    return len({(treatment.dscp, treatment.meter) for treatment in wanted}) > 1


def with_main_services(flows: pl.DataFrame, mixed: list[MixedConnection]) -> pl.DataFrame:
    """A rule acts on a whole connection, so a mixed one counts as its largest service."""
    main = {connection.flow_id: next(iter(connection.service_bytes)) for connection in mixed}
    largest = pl.col("flow_id").replace_strict(main, default=None, return_dtype=pl.String)
    return flows.with_columns(service=pl.coalesce("service", largest)) if main else flows
