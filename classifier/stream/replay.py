"""Stored traffic played through the engine, just as if it were live."""

import numpy as np
import polars as pl

from flowtruth.classifier.model_file import Model
from flowtruth.classifier.stream.engine import Engine
from flowtruth.flows.native import Array
from flowtruth.flows.records import TCP

_HEADER_BYTES_TCP, _HEADER_BYTES_OTHER = 40, 28


def replay_entries(model: Model, entries: Array) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The per-packet table and the decision log, for `in_force`, of ENTRY records.

    They tell no header sizes, so IPv4's smallest stand in.
    """
    engine = Engine(model)
    headers = np.where(entries["protocol"] == TCP, _HEADER_BYTES_TCP, _HEADER_BYTES_OTHER)
    packets = pl.DataFrame(
        {
            "flow_id": entries["flow_id"],
            "number": np.arange(len(entries)),
            "ip_bytes": entries["size"] + headers,
        }
    )
    return packets, engine.log(engine.decide(entries))
