from pathlib import Path
from typing import Annotated

import typer


def command(
    plan: Annotated[str, typer.Argument(help="A YAML or Python file, or `demo`.")],
    out: Annotated[Path, typer.Option(help="The data set folder to make.")],
    seed: Annotated[int, typer.Option(help="The same seed makes the same choices.")] = 0,
    runs: Annotated[int, typer.Option(help="Repeat with the next seeds, into OUT/seed-N.")] = 1,
    visible: Annotated[
        bool, typer.Option("--visible", help="Show the windows, and collect until they are closed.")
    ] = False,
    browser: Annotated[Path | None, typer.Option(help="Chromium or Chrome.")] = None,
    driver: Annotated[Path | None, typer.Option(help="The chromedriver of its version.")] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a field, as in link.loss=1%."),
    ] = None,
) -> None:
    """Browse in Chromium, and label each packet with its tab and service."""
    from flowtruth.common.settings import parse_assignments
    from flowtruth.sim.collect import collect
    from flowtruth.sim.collect.summary import raise_problems, summary

    datasets = collect(
        plan,
        out,
        seed=seed,
        runs=runs,
        visible=visible,
        browser=browser,
        driver=driver,
        changes=parse_assignments(changes or ()),
    )
    for dataset in datasets:
        print(summary(dataset))
    raise_problems(datasets)
