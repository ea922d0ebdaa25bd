from pathlib import Path
from typing import Annotated

import typer

from flowtruth.cli.train import (
    Data,
    Exclude,
    Include,
    Label,
    MinPackets,
    Packets,
    Plugins,
    Seed,
    load_plugins,
)
from flowtruth.common.progress import progress


def _numbers(text: str) -> list[int]:
    try:
        return [] if text.strip().lower() == "none" else [int(word) for word in text.split(",")]
    except ValueError:
        raise typer.BadParameter(
            "give numbers such as 2,5,10, or none", param_hint="--waits"
        ) from None


def command(
    data: Data,
    label: Label = None,
    method: Annotated[
        list[str] | None,
        typer.Option(metavar="LIST", help="Such as default,forest,c45+cfs, or all."),
    ] = None,
    packets: Packets = None,
    min_packets: MinPackets = 0,
    group: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Keep each of its values in one fold.")
    ] = None,
    split: Annotated[
        str,
        typer.Option(
            metavar="KIND",
            help="auto (by run, capture or time if known), group, time, random (stratified "
            "folds), or stream (test-then-train in time order).",
        ),
    ] = "auto",
    test: Annotated[
        list[Path] | None, typer.Option(metavar="DATA", help="Train on DATA, and test on this.")
    ] = None,
    folds: Annotated[int, typer.Option(help="For random and group.")] = 5,
    repeats: Annotated[int, typer.Option(help="Shuffle the folds this many times.")] = 1,
    test_share: Annotated[float, typer.Option(help="For time and stream.")] = 0.3,
    include: Include = None,
    exclude: Exclude = None,
    waits: Annotated[
        str, typer.Option(metavar="LIST", help="Also score after so many packets, or none.")
    ] = "2,5,10,20",
    shuffle_labels: Annotated[
        bool, typer.Option("--shuffle-labels", help="A control: all should score at chance.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write JSON, HTML and predictions here.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not tables.")] = False,
    seed: Seed = 0,
    plugin: Plugins = None,
) -> None:
    """Compare methods on the same folds."""
    with progress("Loading"):
        from flowtruth.classifier.evaluation import PAGE, evaluate

    load_plugins(plugin)
    result = evaluate(
        data,
        out,
        label=label,
        methods=",".join(method or ["default"]),
        packets=packets,
        min_packets=min_packets,
        split=split,
        group=group,
        test=test or None,
        folds=folds,
        repeats=repeats,
        test_share=test_share,
        include=",".join(include or ()),
        exclude=",".join(exclude or ()),
        waits=_numbers(waits),
        shuffle_labels=shuffle_labels,
        seed=seed,
    )
    where = f"\n\nWrote {out / PAGE}" if out else ""
    print(result.model_dump_json(indent=2) if as_json else result.text() + where)
