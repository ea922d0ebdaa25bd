"""Weka's ARFF."""

import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path

import polars as pl
import polars.selectors as cs

from flowtruth.flows.columns import IDENTITY
from flowtruth.flows.write_table import write_pieces
from flowtruth.groundtruth.export.part import Part
from flowtruth.groundtruth.export.registry import exporter


@exporter("arff", ".arff", "text/x-arff")
def write(parts: Sequence[Part]) -> None:
    """The statistics and then the label, for Weka, with the same header in each split.

    Weka trains on every attribute, so those that name a flow or give its label away are left out.
    """
    label = parts[0].label
    statistics = cs.numeric() - cs.by_name(*IDENTITY, label, require_all=False)
    order = statistics, pl.col(label).cast(pl.String)
    # Weka refuses a test set whose nominal values differ from the training set's.
    with tempfile.TemporaryDirectory(dir=parts[0].path.parent) as folder:
        whole = Path(folder, "whole.arff")
        write_pieces((part.table.select(*order) for part in parts), whole)
        with whole.open("rb") as lines:
            header = [*iter(lines.readline, b"@data\n"), b"@data\n"]
            for part in parts:
                with part.path.open("wb") as file:
                    file.writelines(
                        itertools.chain(header, itertools.islice(lines, len(part.table)))
                    )
