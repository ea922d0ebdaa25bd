"""Delay and goodput, arm against arm. Arms differ in dashes too, for print in grey."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np
import numpy.typing as npt
import polars as pl
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator
from matplotlib.typing import LineStyleType

from flowtruth.common import page
from flowtruth.sim.report.series import SHARES, ArmSeries
from flowtruth.sim.report.wording import number, short
from flowtruth.sim.results import Results

FLOOR_MS = 0.1  # a logarithmic axis has no zero
_ARM_LOOKS: dict[str, tuple[str, LineStyleType]] = {
    "none": (page.VERMILLION, "-"),
    "ports": (page.ORANGE, "--"),
    "heuristic": (page.PURPLE, (0, (5, 1))),
    "fq_codel": (page.SKY, (0, (1, 3))),
    "cake": (page.YELLOW, (0, (3, 1, 1, 1, 1, 1))),
    "model": (page.BLUE, "-."),
    "oracle": (page.GREEN, ":"),
    "mistaken": (page.BLACK, (0, (2, 2))),
}
_CLASS_COLOURS = (
    *(page.BLACK, page.VERMILLION, page.YELLOW, page.PURPLE),
    *(page.GREY, page.GREEN, page.SKY, page.ORANGE, page.BLUE),
)


def arm_look(arm: str) -> tuple[str, LineStyleType]:
    return _ARM_LOOKS.get(arm, (page.BLACK, "-"))


def laid_out(figure: Figure) -> Figure:
    """While a figure has a layout engine, Matplotlib draws it twice for each file."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    return figure


def _line(arm: str, x: npt.ArrayLike = (), y: npt.ArrayLike = ()) -> Line2D:
    colour, dashes = arm_look(arm)
    return Line2D(np.asarray(x), np.asarray(y), color=colour, linestyle=dashes, label=arm)


def legend_on_top(figure: Figure, handles: Sequence[Line2D | Patch], names: Sequence[str]) -> None:
    columns = len(names) if len(names) <= 5 else math.ceil(len(names) / 2)
    figure.legend(handles, names, loc="outside upper center", ncols=min(columns, 5))


def _panels(titles: Sequence[str], columns: int, height: float) -> tuple[Figure, list[Axes]]:
    columns = min(columns, len(titles))
    rows = math.ceil(len(titles) / columns)
    figure = page.new_figure(0.8 + rows * height)
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(len(titles))]
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(short(title), loc="left")
        axes.grid()
    return figure, panels


def _delay_ticks(axis: Axis, highest: float) -> tuple[float, float]:
    """Label a logarithmic axis in plain numbers, and return its limits."""
    top = max(highest * 1.5, 10)
    ticks = [10.0**power for power in range(-1, math.floor(math.log10(top)) + 1)]
    axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
    axis.set_minor_locator(NullLocator())
    return FLOOR_MS * 0.8, top


def _binned(series: ArmSeries, name: str, column: str, duration: float) -> npt.NDArray[np.float64]:
    """A value for each bin of the scenario; NaN where there is none."""
    values = np.full(math.ceil(duration / series.bin_s), np.nan)
    rows = series.over_time.filter(
        pl.col("qos_class") == name, pl.col("bin").is_between(0, len(values) - 1)
    )
    values[rows["bin"].to_numpy()] = rows[column].to_numpy()
    return values


def delay_over_time(arms: Mapping[str, ArmSeries], classes: list[str], duration: float) -> Figure:
    figure, panels = _panels(classes, 1, 1.35)
    for axes, name in zip(panels, classes, strict=True):
        highest = 0.0
        for arm, series in arms.items():
            delays = np.maximum(_binned(series, name, "delay_ms", duration), FLOOR_MS)
            line = _line(arm, (np.arange(len(delays)) + 0.5) * series.bin_s, delays)
            known = np.pad(~np.isnan(delays), 1)
            line.set(marker=".", markersize=3, markevery=known[1:-1] & ~known[:-2] & ~known[2:])
            axes.add_line(line)
            highest = float(np.nanmax(delays, initial=highest))
        axes.set_yscale("log")
        axes.set(xlim=(0, duration), ylim=_delay_ticks(axes.yaxis, highest))
        axes.tick_params(labelbottom=axes is panels[-1])
    panels[-1].set_xlabel("Time (s)")
    figure.supylabel("Queueing delay, p95 (ms)", fontsize="medium")
    legend_on_top(figure, [_line(arm) for arm in arms], list(arms))
    return figure


def delay_distribution(arms: Mapping[str, ArmSeries], classes: list[str]) -> Figure:
    figure, panels = _panels(classes, 4 if len(classes) in (4, 7, 8) else 3, 1.5)
    highest = max(delays[-1] for series in arms.values() for delays in series.quantiles.values())
    for axes, name in zip(panels, classes, strict=True):
        for arm, series in arms.items():
            if name in series.quantiles:
                axes.add_line(
                    _line(arm, np.maximum(series.quantiles[name], FLOOR_MS), SHARES * 100)
                )
        axes.set_xscale("log")
        axes.set(xlim=_delay_ticks(axes.xaxis, highest), ylim=(0, 102), yticks=[0, 50, 95])
    figure.supxlabel("Queueing delay (ms)", fontsize="medium")
    figure.supylabel("Packets within it (%)", fontsize="medium")
    legend_on_top(figure, [_line(arm) for arm in arms], list(arms))
    return figure


def goodput_per_class(results: Results, classes: list[str]) -> Figure:
    """A panel for each class, as a call and a download differ a hundredfold."""
    figure, panels = _panels(classes, 4, 0.45 + 0.19 * len(results.arms))
    for index, (axes, name) in enumerate(zip(panels, classes, strict=True)):
        rows = [arm.classes.get(name) for arm in results.arms.values()]
        rates = [row.goodput_mbps if row else 0.0 for row in rows]
        bars = axes.barh(
            list(results.arms), rates, color=[arm_look(arm)[0] for arm in results.arms]
        )
        axes.bar_label(bars, [number(row.goodput_mbps if row else None) for row in rows], padding=2)
        axes.set_xlim(0, (max(rates) or 1) * 1.45)
        axes.locator_params(axis="x", nbins=2)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(labelleft=index % 4 == 0)
        axes.invert_yaxis()
        axes.grid(False)
    figure.supxlabel("Goodput (Mbit/s)", fontsize="medium")
    return figure


def goodput_over_time(arms: Mapping[str, ArmSeries], classes: list[str], duration: float) -> Figure:
    figure, panels = _panels(list(arms), 2, 1.4)
    colours = list(itertools.islice(itertools.cycle(_CLASS_COLOURS), len(classes)))
    for axes, series in zip(panels, arms.values(), strict=True):
        rates = np.nan_to_num([_binned(series, name, "mbps", duration) for name in classes])
        starts = np.arange(rates.shape[1]) * series.bin_s
        ends = np.minimum(starts + series.bin_s, duration)
        rates *= series.bin_s / (ends - starts)  # the last bin may be cut short
        axes.stackplot((starts + ends) / 2, rates, colors=colours, linewidth=0)
    top = max(axes.get_ylim()[1] for axes in panels)
    for axes in panels:
        axes.set(xlim=(0, duration), ylim=(0, top))
    figure.supxlabel("Time (s)", fontsize="medium")
    figure.supylabel("Goodput (Mbit/s)", fontsize="medium")
    legend_on_top(figure, [Patch(color=colour) for colour in colours], [*map(short, classes)])
    return figure
