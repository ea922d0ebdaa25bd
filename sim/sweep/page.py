"""A sweep's headline figures, on a page and on the terminal."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl
from matplotlib.figure import Figure
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from flowtruth.common import page
from flowtruth.common.classes import REALTIME_CLASSES
from flowtruth.common.wording import ABSENT
from flowtruth.sim.report.figures import arm_look
from flowtruth.sim.report.wording import number

HEADLINES = {
    **{
        f"{name}.queue_delay_p95_ms": f"{name.capitalize()} queueing delay, p95 (ms)"
        for name in (*REALTIME_CLASSES, "interactive")
    },
    "voice.mos": "Voice MOS",
    "goodput_mbps": "Goodput (Mbit/s)",
    "flow_accuracy": "Flow accuracy",
    "byte_accuracy": "Byte accuracy",
    "first_rule_p95_ms": "First rule, p95 (ms)",
}


def _headlines(table: pl.DataFrame) -> tuple[str, dict[str, pl.DataFrame]]:
    """What was varied, and each headline figure's rows, with their `setting` as one text."""
    varied = [name for name in table.columns if name.startswith("vary.")]
    table = table.with_columns(
        setting=pl.concat_str(varied, separator=", ") if varied else pl.lit("")
    )
    parts = {figure: table.filter(figure=figure) for figure in HEADLINES}
    title = ", ".join(name.removeprefix("vary.") for name in varied)
    return title, {figure: rows for figure, rows in parts.items() if len(rows)}


def _cell(mean: float, high: float | None, untrusted: int) -> str:
    reach = "" if high is None else f" \N{PLUS-MINUS SIGN} {number(high - mean)}"
    return f"{number(mean)}{reach}{' !' * bool(untrusted)}"


def _grid(varied: str, rows: pl.DataFrame) -> page.Table:
    columns = rows.select("setting", "arm", "mean", "high", "untrusted").rows()
    cells = {(setting, arm): _cell(*rest) for setting, arm, *rest in columns}
    settings, arms = (rows[name].unique(maintain_order=True) for name in ("setting", "arm"))
    body = [[value, *(cells.get((value, arm), ABSENT) for arm in arms)] for value in settings]
    return page.Table([varied, *arms], body)


def _plot(varied: str, title: str, rows: pl.DataFrame) -> Figure:
    figure = page.new_figure(2.4)
    axes, settings = figure.add_subplot(), rows["setting"].unique(maintain_order=True).to_list()
    arms = rows.filter(pl.col("mean").is_finite()).partition_by("arm", as_dict=True)
    for index, ((arm,), part) in enumerate(arms.items()):
        places = [
            settings.index(value) + 0.04 * (index - len(arms) / 2) for value in part["setting"]
        ]
        colour, dashes = arm_look(arm)
        reach = (part["high"] - part["mean"]).fill_null(0)
        axes.errorbar(places, part["mean"], reach, label=arm, color=colour, ls=dashes, marker=".")
    axes.set_xticks(range(len(settings)), settings)
    axes.set(xlabel=varied, ylabel=title)
    axes.grid(axis="y")
    if arms:
        figure.legend(loc="outside upper center", ncols=len(arms))
    return figure


def write_report(out: Path, name: str, table: pl.DataFrame, failures: Mapping[Path, str]) -> None:
    varied, headlines = _headlines(table)
    sections = []
    with page.figure_style():
        for figure, rows in headlines.items():
            plot = _plot(varied, HEADLINES[figure], rows)
            picture = page.save_figure(plot, out / "figures", figure, HEADLINES[figure])
            sections.append((picture, _grid(varied, rows)))
    page.write_page(
        out / "report.html",
        Path(__file__).with_name("sweep.html"),
        name=name,
        seeds=table["seeds"].max(),
        untrusted=table["untrusted"].sum() > 0,
        failures=failures,
        sections=sections,
    )


def print_table(table: pl.DataFrame) -> None:
    varied, headlines = _headlines(table)
    console = Console()
    for figure, rows in headlines.items():
        grid = _grid(varied, rows)
        shown = Table(*(Column(Text(name)) for name in grid.head), box=None)
        for row in grid.rows:
            shown.add_row(*map(Text, row))
        console.print(Text(HEADLINES[figure], style="bold"), shown, "")
    console.print("Means over the seeds, with 95% confidence intervals.", highlight=False)
    if table["untrusted"].sum():
        console.print("! A self-check failed in some of these runs, so they cannot be trusted.")
