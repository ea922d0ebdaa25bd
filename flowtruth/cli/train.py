from pathlib import Path
from typing import Annotated

import typer

from flowtruth.common.progress import progress

Data = Annotated[
    list[Path],
    typer.Argument(help="Tables, folders of data sets, or folders with captures in one per label."),
]
Label = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN",
        help="What to predict; application,service for both. Default: qos_class, label or class, "
        "and application for captures.",
    ),
]
Packets = Annotated[
    int | None, typer.Option(help="See only this many packets of each flow, as live.")
]
MinPackets = Annotated[
    int,
    typer.Option(
        min=0, max=100, help="Leave out flows with fewer packets with payload, such as look-ups."
    ),
]
Include = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMNS", help="Use these too, though they are ports or the like."),
]
Exclude = Annotated[list[str] | None, typer.Option(metavar="COLUMNS", help="Leave these out too.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]
Plugins = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="A Python file that registers methods of your own."),
]


def load_plugins(files: list[Path] | None) -> None:
    from flowtruth.classifier.registry import load_plugin

    for file in files or ():
        load_plugin(file)


def command(
    data: Data,
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    label: Label = None,
    method: Annotated[str, typer.Option(help="How to learn; see `flowtruth methods`.")] = "default",
    packets: Packets = None,
    min_packets: MinPackets = 0,
    include: Include = None,
    exclude: Exclude = None,
    resume: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Train this incremental model further.")
    ] = None,
    seed: Seed = 0,
    plugin: Plugins = None,
) -> None:
    """Train a model on labelled flows."""
    with progress("Loading"):
        from flowtruth.classifier.train import summary_text, train

    load_plugins(plugin)
    model = train(
        data,
        out,
        label=label,
        method=method,
        packets=packets,
        min_packets=min_packets,
        include=",".join(include or ()),
        exclude=",".join(exclude or ()),
        resume=resume,
        seed=seed,
    )
    print(f"{summary_text(model)}\nWrote {out}")
