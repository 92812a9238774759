"""Draw the charts that a study describes."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter, PercentFormatter

from eigentell.core.results.study import Chart
from eigentell.report.plots import new_figure, render

COLOURS = ("#2166ac", "#b2182b", "#1b7837", "#e08214", "#762a83", "#4d4d4d", "#35978f", "#c51b7d")
STYLES = {"line": "-", "points": "o", "joined": "o-", "dashed": "--"}


def draw(charts: list[Chart]) -> bytes:
    figure, panels = new_figure(len(charts), height=3.3)
    for axes, chart in zip(panels, charts, strict=True):
        _draw(axes, chart)
    return render(figure)


def _draw(axes: Axes, chart: Chart) -> None:
    for at, series in enumerate(chart.series):
        colour = COLOURS[(at if series.colour is None else series.colour) % len(COLOURS)]
        axes.errorbar(
            series.x, series.y, series.error, fmt=STYLES[series.style], color=colour, label=series.label, ms=4
        )
    positions = np.concatenate([series.x for series in chart.series])
    if chart.log_x and (positions > 0).any():
        if positions.min() > 0:
            axes.set_xscale("log")
            if len(set(positions)) <= 6:
                axes.set_xticks(sorted(set(positions)))
        else:
            least = 10 ** np.floor(np.log10(positions[positions > 0].min()))
            axes.set_xscale("symlog", linthresh=least, linscale=0.5)
            axes.set_xlim(-least / 4, 1.4 * positions.max())
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    elif (positions == positions.round()).all():
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if chart.log_y:
        axes.set_yscale("log")
    if chart.shares:
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_title(chart.title, fontsize="medium", parse_math=False)
    axes.set_xlabel(chart.x_label, parse_math=False)
    axes.set_ylabel(chart.y_label, parse_math=False)
    if any(series.label for series in chart.series):
        axes.legend(frameon=False, fontsize="x-small", ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.24))
