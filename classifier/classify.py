"""Give each flow of a capture, table or data set its class."""

import os
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from flowtruth.classifier.chances import per_flow, verdicts
from flowtruth.classifier.examples import OWN_NAMES, Part, Source, open_parts
from flowtruth.classifier.in_force import in_force
from flowtruth.classifier.inputs import FEATURES
from flowtruth.classifier.matrix import model_rows, supplied
from flowtruth.classifier.model_file import Model
from flowtruth.classifier.roles import spelt_as
from flowtruth.classifier.stream.replay import replay_entries, replay_packets
from flowtruth.classifier.stream.sequences import packet_records, part_entries
from flowtruth.common.classes import UNKNOWN
from flowtruth.common.errors import FlowtruthError
from flowtruth.common.files import check_output
from flowtruth.common.progress import progress
from flowtruth.flows.capture import Capture, is_capture
from flowtruth.flows.extract import read_flows
from flowtruth.flows.features import FEATURE_SETS
from flowtruth.flows.meter import Meter
from flowtruth.flows.native import Array
from flowtruth.flows.options import Options
from flowtruth.flows.write_table import check_table_path, write_table

ADDED = ("predicted", "confidence")
ROWS_AT_ONCE = 512


def classify(
    source: Source,
    model: Model | str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
) -> pl.DataFrame:
    """The source's flows, in order, with `predicted` and `confidence`.

    The data sets or captures below a folder are put one after another, with a `dataset` column.
    A model of `application,service` also adds `predicted_application` and `predicted_service`.
    """
    if out is not None:
        out = check_table_path(out)
        check_output(out, [source, model])
    model = model if isinstance(model, Model) else Model.load(model)
    table = _with_pairs(_classify(source, model), model.manifest.pairs)
    if out is not None:
        write_table(table, out)
    return table


def _classify(source: Source, model: Model) -> pl.DataFrame:
    if not isinstance(source, pl.DataFrame):
        path = Path(source).expanduser()
        if model.manifest.inputs.kind == "stream" and path.is_file() and is_capture(path):
            return _classify_capture(path, model)
    parts = open_parts(source)
    tables = []
    with progress("Classifying", len(parts)) as task:
        for part in parts:
            table = classify_part(part, model)
            tables.append(
                table.with_columns(dataset=pl.lit(part.name)) if len(parts) > 1 else table
            )
            task.advance()
    return pl.concat(tables, how="diagonal_relaxed")


def _with_verdicts(
    table: pl.DataFrame, flow_ids: pl.Series, packets: pl.DataFrame, log: pl.DataFrame
) -> pl.DataFrame:
    _, found = in_force(packets, log)
    ordered = pl.DataFrame({"flow_id": flow_ids}).join(
        found, on="flow_id", how="left", maintain_order="left"
    )
    return table.drop(ADDED, strict=False).with_columns(
        ordered["predicted"].fill_null(UNKNOWN), ordered["confidence"]
    )


def _with_pairs(table: pl.DataFrame, pairs: dict[str, dict[str, str]]) -> pl.DataFrame:
    return table.with_columns(
        pl.col("predicted")
        .replace({name: parts[column] for name, parts in pairs.items()})
        .alias(f"predicted_{column}")
        for column in next(iter(pairs.values()), ())
    )


def classify_part(part: Part, model: Model) -> pl.DataFrame:
    """The part's rows with their classes. They may be only some of its capture's flows."""
    if model.manifest.inputs.kind == "table":
        return _classify_rows(part, model)
    if part.dataset:
        batches = [packet_records(part.dataset.packets())]
        return _with_verdicts(part.table, part.table["flow_id"], *replay_packets(model, batches))
    if part.capture:
        found = _classify_capture(part.capture, model).select("flow_id", *ADDED)
        return part.table.join(found, "flow_id", "left", maintain_order="left")
    flow_ids, entries = part_entries(replace(part, table=spelt_as(part.table, OWN_NAMES)))
    return _with_verdicts(part.table, flow_ids, *replay_entries(model, entries))


def _classify_rows(part: Part, model: Model) -> pl.DataFrame:
    inputs, classes = model.manifest.inputs, model.manifest.classes
    table = _with_columns(supplied(part, FEATURES.find(inputs.features)), set(inputs.columns)).table
    if (own := _rows_of_another_kind(part, table, set(inputs.columns))) is not None:
        part, table = replace(part, table=own), own
    chances: list[Array] = [np.zeros((0, len(classes)))]
    try:
        values, owners = model_rows(table, inputs)
    except FlowtruthError as error:
        raise FlowtruthError(f"{part.name}: {error}") from None
    pieces = (values[at : at + ROWS_AT_ONCE] for at in range(0, len(values), ROWS_AT_ONCE))
    with ThreadPoolExecutor(os.cpu_count() if model.manifest.storage == "onnx" else 1) as pool:
        chances += pool.map(model.probabilities, pieces)
    names, confidence = verdicts(per_flow(np.concatenate(chances), owners, len(table)), classes)
    return part.table.drop(ADDED, strict=False).with_columns(
        predicted=pl.Series(names, dtype=pl.String), confidence=pl.Series(confidence).fill_nan(None)
    )


def _with_columns(part: Part, wanted: set[str]) -> Part:
    """A capture is metered for whichever feature sets gave the columns that a model wants."""
    for name, feature_set in FEATURE_SETS.items():
        if not part.capture or _has(part.table, wanted):
            break
        if not (feature_set.own_rows or feature_set.stands_alone or name == "default"):
            part = part.metered(name)
    return part


def _rows_of_another_kind(part: Part, table: pl.DataFrame, wanted: set[str]) -> pl.DataFrame | None:
    """A set that stands alone, as CICFlowMeter's does, cuts flows its own way and joins nothing."""
    if not (part.capture and part.capture.is_file()) or _has(table, wanted):
        return None
    for name, feature_set in FEATURE_SETS.items():
        if feature_set.stands_alone and _has(
            own := read_flows(part.capture, features=name), wanted
        ):
            if part.dataset:
                raise FlowtruthError(
                    f"the model reads {name}'s columns, whose flows are not those of the data set "
                    f"{part.name}; classify its capture, {part.capture}"
                )
            return own
    return None


def _has(table: pl.DataFrame, wanted: set[str]) -> bool:
    return wanted <= set(spelt_as(table, wanted).columns)


def _classify_capture(path: Path, model: Model) -> pl.DataFrame:
    capture, meter = Capture(path), Meter(Options())

    def batches() -> Iterator[Array]:
        for frames in capture:
            yield meter.feed(frames).packets
        yield meter.flush().packets

    with progress(f"Classifying {path.name}"):
        packets, log = replay_packets(model, batches())
    if capture.cut_off:
        warnings.warn(f"{path} ends in the middle of a packet; the rest was read", stacklevel=3)
    table = meter.take_flows()
    return _with_verdicts(table, table["flow_id"], packets, log)


def summarise(table: pl.DataFrame) -> pl.DataFrame:
    """Flows, bytes (if the table has them) and mean confidence for each predicted class."""
    has_bytes = "bytes" in table.columns and table.schema["bytes"].is_numeric()
    return (
        table.group_by("predicted")
        .agg(
            pl.len().alias("flows"),
            *([pl.col("bytes").sum()] if has_bytes else []),
            pl.col("confidence").mean(),
        )
        .sort("flows", "predicted", descending=[True, False])
    )


def summary_text(table: pl.DataFrame) -> str:
    if table.is_empty():
        return "No flows."
    with pl.Config(
        tbl_formatting="NOTHING",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
        tbl_cell_numeric_alignment="RIGHT",
        tbl_rows=-1,
        fmt_str_lengths=60,
        float_precision=2,
        thousands_separator=",",
    ):
        return str(summarise(table))
