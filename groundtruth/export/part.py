"""What a format is given to write: labelled rows and their packets, already made safe."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs

from flowtruth.common.errors import FlowtruthError
from flowtruth.common.progress import Task
from flowtruth.flows.background import ahead
from flowtruth.flows.capture import Capture
from flowtruth.flows.columns import GROUND_TRUTH
from flowtruth.flows.dataset import FLOWS, Dataset
from flowtruth.flows.meter import Meter
from flowtruth.flows.native import Array
from flowtruth.flows.options import Options
from flowtruth.flows.read_table import read_table
from flowtruth.flows.records import Frames
from flowtruth.groundtruth.batches import Batch, in_batches
from flowtruth.groundtruth.browser.files import EPISODES, PACKET_SERVICES
from flowtruth.groundtruth.export.frames import cleaned
from flowtruth.groundtruth.export.pseudonyms import Pseudonyms

UNLABELLED = "unlabelled"
# Without payload, no other text is published: it may have been read from the traffic.
_OUR_TEXTS = (
    *("src_ip", "dst_ip", "community_id", "end_reason", *GROUND_TRUTH),
    *("tab", "tabs", "services", "http_version"),
)


@dataclass(frozen=True)
class Treatment:
    """What is done to every data set of an export."""

    episodes: bool  # rows are a browser's service episodes, not flows
    payload: bool
    pseudonyms: Pseudonyms | None


def _positions(ids: Array, wanted: Array) -> Array:
    """Where in the sorted `ids` each of `wanted` is, or -1."""
    if not len(ids):
        return np.full(len(wanted), -1)
    found = ids.searchsorted(wanted).clip(max=len(ids) - 1)
    return np.where(ids[found] == wanted, found, -1)


@dataclass(frozen=True)
class Source:
    """One data set. Its rows' `flow_id`s start at `first_id`."""

    name: str
    dataset: Dataset
    split: str
    first_id: int
    treatment: Treatment

    @cached_property
    def flows(self) -> pl.DataFrame:
        """As stored."""
        return read_table(self.dataset.folder / FLOWS).sort("flow_id")

    @cached_property
    def table(self) -> pl.DataFrame:
        treatment = self.treatment
        table = self.flows
        if treatment.episodes:
            table = read_table(self.dataset.folder / EPISODES).sort("flow_id")
        if not treatment.payload:
            numbers = cs.numeric() | cs.boolean() | cs.list(cs.numeric())
            table = table.drop(~(numbers | cs.by_name(_OUR_TEXTS, require_all=False)))
        if treatment.pseudonyms:
            table = treatment.pseudonyms.of_table(table)
        return table.select(
            pl.lit(self.name).alias("capture"),
            pl.lit(self.dataset.group).alias("run"),
            pl.lit(self.split).alias("split"),
            pl.exclude("capture", "run", "split", "^(?i).*dscp.*$"),
        ).with_columns(pl.col("flow_id") + self.first_id)

    @property
    def options(self) -> Options:
        """Those with which a meter cuts flows where the data set's table does."""
        return Options(restart_at=self.dataset.manifest.restart_at)

    def flow_rows(self, flow_ids: Array) -> Array:
        rows = _positions(self.flows["flow_id"].to_numpy(), flow_ids)
        if rows.min(initial=0) < 0:
            raise FlowtruthError(
                f"the capture in {self.dataset.folder} has flows that its table lacks; "
                "`flowtruth validate` says which"
            )
        return rows

    @cached_property
    def _episode_rows(self) -> tuple[Array, Array]:
        """Packets' numbers and rows. A mixed packet goes with the episode that has most of it."""
        shares = read_table(self.dataset.folder / PACKET_SERVICES).drop_nulls("episode_id")
        sizes = shares.group_by("number", "episode_id").agg(pl.col("bytes").sum())
        best = sizes.sort("number", "bytes", "episode_id").unique(
            "number", keep="last", maintain_order=True
        )
        ids = self.table["flow_id"].to_numpy() - self.first_id
        rows = _positions(ids, best["episode_id"].to_numpy())
        return best["number"].to_numpy(), np.append(rows, -1)

    def packets(self, task: Task) -> Iterator[tuple[Frames, Array]]:
        capture, before = Capture(self.dataset.capture), task.done
        pseudonyms = self.treatment.pseudonyms
        ends = [self.flows[end] for end in ("src_ip", "dst_ip")]
        pairs = np.hstack([pseudonyms.packed(end) for end in ends]) if pseudonyms else np.zeros(0)
        for batch in ahead(in_batches(capture, Meter(self.options, table=False)), 4):
            rows = flow_rows = self.flow_rows(batch.packets["flow_id"])
            if self.treatment.episodes:
                numbers, episode_rows = self._episode_rows
                rows = episode_rows[_positions(numbers, batch.packets["number"])]
                kept = rows >= 0
                batch = Batch(batch.frames.select(kept), batch.packets[kept])
                rows, flow_rows = rows[kept], flow_rows[kept]
            if len(rows):
                hidden = (pseudonyms, pairs[flow_rows]) if pseudonyms else None
                yield cleaned(batch, self.treatment.payload, hidden), rows
            task.done = before + capture.bytes_read


@dataclass(frozen=True)
class Part:
    """What goes to one `path`: a split, or everything. `label` names a column of `table`."""

    path: Path
    sources: Sequence[Source]
    table: pl.DataFrame
    label: str
    task: Task

    def labels(self) -> pl.Series:
        """Each row's label, as text."""
        return self.table[self.label].cast(pl.String).fill_null(UNLABELLED)

    def packets(self) -> Iterator[tuple[Frames, Array]]:
        """Batches of Ethernet frames in capture order, and each frame's row in `table`."""
        first = 0
        for source in self.sources:
            for frames, rows in ahead(source.packets(self.task)):
                yield frames, rows + first
            first += len(source.table)
