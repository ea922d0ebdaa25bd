from pathlib import Path
from typing import Annotated

import typer

from flowtruth.sim.command import ArmsOption, ModelOption, ScenarioArgument, SetOption


def command(
    scenario: ScenarioArgument,
    out: Annotated[Path, typer.Option(help="The sweep's folder. Runs that it holds are kept.")],
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=V1,V2", help="A field and its values. May be repeated."),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="Play the seeds from 0 to N-1.")] = 3,
    one_at_a_time: Annotated[
        bool,
        typer.Option("--one-at-a-time", help="Play it unchanged, and then with each value alone."),
    ] = False,
    arms: ArmsOption = None,
    model: ModelOption = None,
    settings: SetOption = None,
    figures: Annotated[
        list[str] | None,
        typer.Option(
            "--figure", metavar="NAME", help="Show this one of sweep.csv. May be repeated."
        ),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
) -> None:
    """Run a scenario over settings and seeds, with confidence intervals. Needs root."""
    from flowtruth.common.settings import parse_assignments
    from flowtruth.sim.sweep.headlines import Headlines
    from flowtruth.sim.sweep.study import sweep

    values, changes = parse_assignments(vary or (), lists=True), parse_assignments(settings or ())
    table = sweep(
        scenario,
        out,
        values,
        seeds=seeds,
        one_at_a_time=one_at_a_time,
        arms=arms,
        model=model,
        changes=changes,
        figures=figures or (),
        scheduler=scheduler,
    )
    Headlines.of(table, figures or ()).print()
    print(f"Table: {out / 'sweep.csv'}\nReport: {out / 'report.html'}")
