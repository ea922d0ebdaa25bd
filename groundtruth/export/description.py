"""What the card and the Croissant metadata say of an export."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from flowtruth.common.wording import some
from flowtruth.groundtruth.browser.files import is_real_browsing
from flowtruth.groundtruth.export.part import Source
from flowtruth.groundtruth.export.registry import Format


@dataclass(frozen=True)
class About:
    """What only the person who publishes a data set knows."""

    name: str
    creator: str | None = None
    license: str | None = None
    url: str | None = None


@dataclass(frozen=True)
class Written:
    name: str  # below the export's folder
    split: str
    format: Format
    size: int
    sha256: str
    columns: pl.Schema | None


@dataclass(frozen=True)
class Exported:
    """What `export` made. `table` has every row, whatever the format."""

    path: Path
    sources: Sequence[Source]
    table: pl.DataFrame
    label: str

    @property
    def unit(self) -> str:
        return "episodes" if self.sources[0].treatment.episodes else "flows"

    def runs(self, split: str) -> set[str]:
        return {source.dataset.group for source in self.sources if source.split == split}

    def summary(self) -> str:
        sides = {split: len(self.runs(split)) for split in ("train", "test")}
        runs = ", ".join(f"{count} to {split}" for split, count in sides.items())
        rows = f"{len(self.table):,} {self.unit} of network traffic"
        return f"{rows}, labelled by {self.label}. Runs: {runs}."

    def treatment(self) -> list[str]:
        treatment = self.sources[0].treatment
        sentences = ["The DSCP is zero, since a mark would give the label away."]
        if not treatment.payload:
            sentences.append(
                "Packets end with their transport header, and there are no server names."
            )
        elif any(is_real_browsing(source.dataset.manifest) for source in self.sources):
            sentences.append("This is real browsing with its payload, which may be private.")
        if treatment.pseudonyms:
            kept = ", but those inside payloads are real" if treatment.payload else ""
            sentences.append(f"IP and MAC addresses are pseudonyms{kept}.")
        else:
            sentences.append("Addresses are as captured.")
        return sentences

    def cautions(self) -> list[str]:
        sentences = []
        if not self.runs("test"):
            sentences.append(
                "There is no test split: a run is never divided, so it takes two seeds."
            )
        else:
            labels = self.table.select(
                "split", value=pl.col(self.label).cast(pl.String)
            ).drop_nulls()
            lonely = labels.unique().unique("value", keep="none").sort("split", "value")
            for (split,), rows in lonely.group_by("split", maintain_order=True):
                sentences.append(f"Only in {split}: {some(rows['value'])}.")
        if missing := self.table[self.label].null_count():
            sentences.append(f"{missing:,} {self.unit} have no {self.label}.")
        browsed = (source.flows for source in self.sources if source.treatment.episodes)
        if others := sum(flows["tabs"].null_count() for flows in browsed):
            sentences.append(
                f"{others:,} flows that are no browser's are left out, as they have no episodes."
            )
        if drops := sum(source.dataset.manifest.drops for source in self.sources):
            sentences.append(f"The captures missed {drops:,} packets.")
        return sentences
