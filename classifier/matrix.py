"""From a table to the numbers that an estimator sees. Training and classifying share this code."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from flowtruth.classifier.inputs import FEATURES, Features
from flowtruth.classifier.model_file import Inputs
from flowtruth.classifier.parts import Part
from flowtruth.classifier.roles import as_numbers, not_numbers, spelt_as
from flowtruth.common.errors import FlowtruthError
from flowtruth.flows.columns import SEQUENCES
from flowtruth.flows.native import Array
from flowtruth.flows.read_table import NFSTREAM_LISTS

LONG_LISTS = 1000  # packets listed from a capture, for features that look all over a flow
WHOLE_FLOW = "whole flow"  # why a column is left out under --packets
_LARGEST = 1e30  # leaves room to add and multiply in single precision


class Rows(NamedTuple):
    """`values` has NaN for what is undefined. `owners` is each row's flow."""

    values: Array
    owners: Array

    def of(self, flows: Array, count: int) -> "Rows":
        """The rows of these flows (out of `count`) in their order, owned by their place in it."""
        places = np.full(count, -1)
        places[flows] = np.arange(len(flows))
        kept = np.flatnonzero(places[self.owners] >= 0)
        kept = kept[np.argsort(places[self.owners[kept]], kind="stable")]
        return Rows(self.values[kept], places[self.owners[kept]])


def needs(features: Features, lists: str) -> list[str]:
    """The columns that a table must have."""
    theirs = dict(zip(SEQUENCES, NFSTREAM_LISTS, strict=True)) if lists == "nfstream" else {}
    return [theirs.get(name, name) for name in features.needs]


def supplied(part: Part, features: Features) -> Part:
    """The part with what its capture, if it has one, can add for these features."""
    if features.latest:
        return part.metered("default", LONG_LISTS)
    if features.meter and not set(features.needs) <= set(part.table.columns):
        return part.metered(features.meter)
    return part


def _from_nfstream(table: pl.DataFrame) -> pl.DataFrame:
    """NFStream pads its lists with -1, and counts directions as 0 and 1."""
    sizes, directions, gaps = (
        pl.col(name).list.filter(pl.element() >= 0) for name in NFSTREAM_LISTS
    )
    return table.with_columns(
        payload_sizes=sizes, directions=1 - 2 * directions, gaps_us=1000 * gaps.cast(pl.List(int))
    )


def cut_lists(table: pl.DataFrame, packets: int | None) -> pl.DataFrame:
    """The table with sound lists of at most so many packets, and the protocol as a number."""
    if flat := [name for name in SEQUENCES if table.schema[name] not in (pl.List, pl.Null)]:
        raise FlowtruthError(f"the column {flat[0]} must hold lists, such as [1,-1,1]")
    lists = table.select(pl.col(SEQUENCES).cast(pl.List(pl.Int64), strict=False).fill_null([]))
    sizes, directions, gaps = (pl.col(name).list for name in SEQUENCES)
    faults = lists.select(
        uneven=(sizes.len() != directions.len()) | (sizes.len() != gaps.len()),
        wrong=(sizes.min() < 0)
        | (sizes.max() >= 2**31)
        | (gaps.min() < 0)
        | (directions.count_matches(1) + directions.count_matches(-1) != directions.len())
        | (sizes.count_matches(None) + gaps.count_matches(None) > 0),
    )
    if len(rows := faults["uneven"].arg_true()):
        raise FlowtruthError(f"row {rows[0] + 1}: {', '.join(SEQUENCES)} differ in length")
    if len(rows := faults["wrong"].arg_true()):
        raise FlowtruthError(
            f"row {rows[0] + 1}: payload_sizes and gaps_us must be whole numbers from 0 up, "
            "and directions 1 or -1"
        )
    if packets:
        lists = lists.select(pl.all().list.head(packets))
    protocol = _numbers(table["protocol"]) if "protocol" in table.columns else pl.lit(0)
    return table.with_columns(*lists, protocol=protocol.fill_null(0).cast(pl.Int32, strict=False))


def _numbers(column: pl.Series) -> pl.Series:
    if not column.dtype.is_numeric() and len(strange := not_numbers(column)):
        raise FlowtruthError(
            f"row {strange[0] + 1}: {column.name} must be a number, not {column[strange[0]]!r}"
        )
    return as_numbers(column)


def _direct(table: pl.DataFrame, columns: dict[str, tuple[str, ...]]) -> list[pl.Series]:
    found = []
    for name, values in columns.items():
        if values:
            text = table[name].cast(pl.String)
            found += [(text == value).alias(f"{name}={value}") for value in values]
        else:
            found.append(table[name])
    return found


def compute(
    table: pl.DataFrame, inputs: Inputs, *, training: bool = False
) -> tuple[pl.DataFrame, Array]:
    """Every column that the inputs' feature set and columns give, and each row's flow."""
    features = FEATURES.find(inputs.features)
    wanted = [*needs(features, inputs.lists), *inputs.columns]
    table = spelt_as(table, [*wanted, "protocol"])
    if missing := [name for name in dict.fromkeys(wanted) if name not in table.columns]:
        raise FlowtruthError(f"there is no column {some(missing)}, which the model was trained on")
    direct = _direct(table, inputs.columns)
    if inputs.lists == "nfstream":
        table = _from_nfstream(table)
    if features.reads_lists:
        table = cut_lists(table, min(filter(None, (inputs.packets, features.first)), default=None))
    made = ((training and features.for_training) or features.compute)(table)
    owners = np.arange(len(table))
    if "row" in made.columns:
        owners, made = made["row"].to_numpy().astype(np.intp), made.drop("row")
        direct = [column.gather(owners) for column in direct]
    taken = set(made.columns)
    direct = [column for column in direct if column.name not in taken]
    return made.hstack(direct) if made.width else pl.DataFrame(direct), owners


def as_rows(columns: pl.DataFrame, owners: Array, names: Sequence[str]) -> Rows:
    """Single precision, as in a stored model. An infinite rate is as undefined as 0/0."""
    if columns.columns != list(names):
        if strange := set(names) - set(columns.columns):
            raise FlowtruthError(f"the model needs the feature {min(strange)}; upgrade flowtruth")
        columns = pl.DataFrame([columns.get_column(name) for name in names])
    kinds = zip(names, columns.dtypes, strict=True)
    if texts := [name for name, kind in kinds if not (kind.is_float() or kind.is_integer())]:
        columns = columns.with_columns(_numbers(columns[name]) for name in texts)
    with np.errstate(over="ignore"):
        values = columns.to_numpy(order="c").astype(np.float32).reshape(len(owners), len(names))
    values[np.abs(values) > _LARGEST] = np.nan
    return Rows(values, owners)


def filled(values: Array, fill: Sequence[float]) -> Array:
    return np.where(np.isnan(values), np.array(fill, np.float32), values) if fill else values


def model_rows(table: pl.DataFrame, inputs: Inputs, *, training: bool = False) -> Rows:
    """The rows for a trained model."""
    values, owners = as_rows(*compute(table, inputs, training=training), inputs.names)
    return Rows(filled(values, inputs.fill), owners)


def some(names: Sequence[str], most: int = 6) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def left_out_text(reasons: dict[str, str]) -> str:
    if WHOLE_FLOW in reasons.values():
        return f"Left out of the features: {len(reasons)} columns that are not of the first packets"
    kinds: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        kinds.setdefault(reason, []).append(name or '""')
    listing = "; ".join(f"{some(names, 12)} ({reason})" for reason, names in kinds.items())
    return f"Left out of the features: {listing}"
