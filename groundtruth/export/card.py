"""The data set card, in Markdown."""

import re
from collections.abc import Iterable, Sequence
from importlib.metadata import version

import polars as pl

from flowtruth.common.wording import printable
from flowtruth.groundtruth.export.description import About, Exported, Written
from flowtruth.groundtruth.export.part import UNLABELLED
from flowtruth.groundtruth.export.splits import TEST, TRAIN

CARD = "README.md"
MOST_LABELS = 200
_SOURCES = {
    "socket": "the process that opened the flow's socket, as the kernel reported it",
    "decryption": "the browser's requests, found in the packets with its own keys",
    "time_threshold": "the nearest request in time, which is a guess when services overlap",
    "netlog": "the browser's own record of which tab used a connection",
}


def _text(value: object) -> str:
    """A user's words, so that Markdown shows them and does nothing else."""
    line = printable(str(value))
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", r"\\\g<0>", line)


def _table(head: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    def cell(value: object) -> str:
        return f"{value:,}" if isinstance(value, int) else _text(value)

    lines = [map(_text, head), ["---"] * len(head), *(map(cell, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _bullets(sentences: Iterable[str]) -> str:
    return "\n".join(f"- {_text(sentence)}" for sentence in sentences)


def _labels(exported: Exported) -> str:
    label = pl.col(exported.label).cast(pl.String).fill_null(UNLABELLED).alias("label")
    counts = exported.table.group_by(label).agg(
        **{split: (pl.col("split") == split).sum() for split in (TRAIN, TEST)}
    )
    rows = counts.sort("train", "label", descending=[True, False]).head(MOST_LABELS).rows()
    return _table((exported.label, f"train {exported.unit}", f"test {exported.unit}"), rows)


def _runs(exported: Exported) -> str:
    rows = [
        (
            *(source.name, (manifest := source.dataset.manifest).scenario, str(manifest.seed)),
            *(manifest.arm or "", source.split, len(source.table), source.first_id, manifest.drops),
        )
        for source in exported.sources
    ]
    head = "capture", "scenario", "seed", "arm", "split", exported.unit, "first flow_id", "drops"
    return _table(head, rows)


def card(exported: Exported, about: About, files: Sequence[Written]) -> str:
    table = exported.table
    sources = table.get_column("label_source", default=pl.Series()).drop_nulls().unique().sort()
    facts = {"Creator": about.creator, "Licence": about.license, "Home": about.url}
    listed = (
        (file.name, (file.format.write.__doc__ or "").partition("\n")[0], file.size, file.sha256)
        for file in files
    )
    sections = [
        f"# {_text(about.name)}",
        f"{_text(exported.summary())} Made by flowtruth {version('flowtruth')}.",
        _bullets(f"{name}: {value or 'not given'}" for name, value in facts.items()),
        "## Labels",
        _labels(exported),
        _bullets(
            f"Source {name}: {_SOURCES.get(name, 'as the data set gave it')}." for name in sources
        ),
        "## Splits",
        "All arms of a scenario and seed play the same traffic, so they are one run and in one "
        "split. For cross-validation, keep each value of the column `run` in one fold.",
        _runs(exported),
        "## What was changed",
        _bullets([*exported.treatment(), "Frames that are in no flow, such as ARP, are left out."]),
        "## Limits",
        _bullets(
            [
                *exported.cautions(),
                "Addresses, ports, times and the other label columns can give the label away; "
                "do not train on them.",
                "Traffic from an emulated network may not be like that of yours.",
            ]
        ),
        "## Files",
        _table(("file", "content", "bytes", "SHA-256"), listed),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"
