from pathlib import Path
from typing import Annotated

import typer


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's or a sweep's folder.")],
) -> None:
    """Draw a run's or a sweep's report again, and print its summary."""
    from flowtruth.sim import report
    from flowtruth.sim.results import REPORT, Results
    from flowtruth.sim.sweep.index import INDEX, Index

    if (folder / INDEX).exists():
        from flowtruth.sim.sweep.headlines import Headlines
        from flowtruth.sim.sweep.page import write_report

        Headlines.of(write_report(folder), Index.load(folder).figures).print()
    else:
        report.write_report(folder)
        report.print_summary(Results.load(folder))
    print(f"Report: {folder / REPORT}")
