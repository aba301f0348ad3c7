"""Charts drawn with Matplotlib."""

from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.ticker import NullLocator

from regsysid._charts import COLOURS, GREY, Chart, Panel, Series
from regsysid._errors import RegsysidError
from regsysid._text import printable

_COLUMNS = 20_000
"""Long series are thinned to this many columns, which leaves room to zoom in."""


def draw(chart: Chart, axes: Any = None) -> Any:
    """Draw on a new figure, or on the given axes, and return the figure."""
    panels = [panel for row in chart.rows for panel in row]
    if axes is None:
        rows, columns = len(chart.rows), max(map(len, chart.rows))
        size = (max(7.0, 2.9 * columns), max(3.6, 0.6 + 2.0 * rows))
        figure = pyplot.figure(figsize=size, layout="constrained")
        figure.suptitle(printable(chart.title), parse_math=False)
        grid = figure.add_gridspec(rows, columns)
        axes = [
            figure.add_subplot(grid[i, j])
            for i, row in enumerate(chart.rows)
            for j in range(len(row))
        ]
    axes = np.ravel(axes)
    if len(axes) != len(panels):
        raise RegsysidError(f"This plot has {len(panels)} panels. Pass as many axes, or none.")
    for panel, target in zip(panels, axes, strict=True):
        _draw_panel(panel.thinned(_COLUMNS), target)
    _add_legend(panels[0], axes[0])
    return axes[0].figure


def _draw_panel(panel: Panel, axes: Any) -> None:
    # On axes that already hold a plot, go on to the next colours and keep what they show.
    taken = len({line.get_color() for line in axes.lines} - {GREY})
    limits = (*panel.y_range, *(axes.get_ylim() if axes.has_data() else ()))
    axes.set(xscale="log" if panel.log_x else "linear", yscale="log" if panel.log_y else "linear")
    axes.set_ylim(min(limits), max(limits))
    for series, colour in zip(panel.series, panel.colours, strict=True):
        chosen = (
            colour if series.measured else COLOURS[(COLOURS.index(colour) + taken) % len(COLOURS)]
        )
        _draw_series(series, chosen, axes)
    axes.set_title(printable(panel.title), parse_math=False, fontsize="medium")
    axes.set_xlabel(printable(panel.x_label), parse_math=False)
    axes.set_ylabel(printable(panel.y_label), parse_math=False)
    axes.margins(x=0.01)
    if panel.categories:
        names = list(map(printable, panel.categories))
        axes.set_xticks(range(len(names)), names, parse_math=False)
        axes.set_xlim(-0.5, len(names) - 0.5)
    if panel.square:
        axes.set(xlim=axes.get_ylim(), aspect="equal")
    for axis in (axes.xaxis, axes.yaxis):
        # Over several decades, minor ticks and typeset powers would take most of the time.
        if axis.get_scale() == "log" and np.ptp(np.log10(axis.get_view_interval())) > 2:
            axis.set(major_formatter="{x:g}", minor_locator=NullLocator())
    axes.grid(alpha=0.25)


def _draw_series(series: Series, colour: str, axes: Any) -> None:
    styles: dict[str, dict[str, Any]] = {
        "line": {"linewidth": 1.0 if series.measured else 1.5},
        "dashed": {"linewidth": 1.2, "linestyle": "--"},
        "crosses": {"linestyle": "", "marker": "x"},
        "rings": {"linestyle": "", "marker": "o", "fillstyle": "none"},
        "steps": {"linewidth": 1.0, "drawstyle": "steps-post"},
        "points": {"linestyle": "", "marker": "."},
        "stems": {"linestyle": "", "marker": "."},
    }
    (line,) = axes.plot(series.x, series.y, color=colour, **styles[series.style])
    line.set_label(printable(series.label))
    if series.style == "stems":
        axes.vlines(series.x, 0, series.y, color=line.get_color(), linewidth=1.0)
    if series.band:
        axes.fill_between(series.x, *series.band, color=line.get_color(), alpha=0.18, linewidth=0)


def _add_legend(panel: Panel, axes: Any) -> None:
    lines = axes.lines[len(axes.lines) - len(panel.series) :]
    named = [line for line, series in zip(lines, panel.series, strict=True) if series.label]
    if len(named) > 1:
        # Labels are set afterwards, as Matplotlib drops those that start with an underscore.
        legend = axes.legend(named, ["-"] * len(named), fontsize="small")
        for text, line in zip(legend.get_texts(), named, strict=True):
            text.set(text=line.get_label(), parse_math=False)
