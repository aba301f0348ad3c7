"""The charts and tables of report.html."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import regsysid as rs
from regsysid._charts import Chart, labelled
from regsysid._errors import quietly
from regsysid._page.rendering import render_page
from regsysid._text import Table, cell, number, percent, spoken
from regsysid.report.evidence import Evidence
from regsysid.report.snippets import snippets

if TYPE_CHECKING:
    from regsysid.report.assessment import Assessment

_MOST_CHANNELS = 8
"""Inputs, and outputs, that a grid of panels shows."""
_MOST_ROOTS = 30
"""The order past which a plot of poles and zeros says nothing."""
_MOST_LISTED = 200


def render(assessment: "Assessment") -> str:
    """The whole page."""
    evidence, model = assessment.evidence, assessment.model
    report, linear = model.report, evidence.linear
    return render_page(
        Path(__file__).with_name("report.html"),
        assessment=assessment,
        inputs=_named(model.inputs, "Input"),
        outputs=_named(model.outputs, "output"),
        verdict=assessment.verdict,
        evidence=evidence,
        description=model.describe(),
        cards=_cards(evidence),
        figures=_figure_tables(evidence) | {"Parameters": evidence.parameters},
        scores=_score_table(evidence),
        held_back=evidence.held_back and evidence.held_back.chart(),
        close_up=_close_up(evidence),
        record=_record_chart(evidence.fitted),
        responses=_responses(evidence),
        details=_details(linear),
        residuals=_cropped(evidence.residuals.chart()),
        settings=_settings(report),
        candidates=Table.of(report.candidates[:_MOST_LISTED]),
        wild=_wild_samples(assessment),
        code=linear and snippets(linear),
    )


def _named(names: tuple[str, ...], role: str) -> str:
    """Bare column numbers get their role before them."""
    numbers = all(map(str.isdigit, names))
    return f"{role}{'s' * (len(names) > 1)} " * numbers + ", ".join(names)


def _cards(evidence: Evidence) -> list[tuple[str, str, str]]:
    """The figures in large type, each between its name and a remark."""
    main, cards = evidence.main, []
    several, label = len(main.data.outputs) > 1, f"{main.kind}, {main.samples[0]}"
    for i, (name, unit) in enumerate(
        zip(main.data.outputs, main.data.signals.output_units, strict=True)
    ):
        what, value = "Fit", percent(main.fit[0, i])
        if not evidence.held_back:
            what, value = "RMSE", f"{number(main.rmse[0, i], 3)} {unit}"
        cards.append((f"{what} of {spoken(name, 'output')}" if several else what, value, label))
    if len(evidence.channels) == 1:
        (channel,) = evidence.channels
        settles = f"; settles in {number(channel.settling_time, 2)} {channel.time_unit}"
        where = "in the steady state" if channel.settling_time >= 0 else "at low frequency"
        remarks = (
            where if evidence.linear is evidence.model else "at the operating point",
            "until the output first moves",
            "to rise by 63 %" + settles * (channel.settling_time > 0),
        )
        cards += [
            (*item, remark) for item, remark in zip(channel.texts().items(), remarks, strict=True)
        ]
    return cards


def _figure_tables(evidence: Evidence) -> dict[str, Table]:
    """With several channels, a table of each figure: outputs down, inputs across."""
    if len(evidence.channels) < 2:
        return {}
    inputs, outputs = evidence.model.inputs, evidence.model.outputs
    texts = np.reshape([channel.texts() for channel in evidence.channels], (len(outputs), -1))
    return {
        figure: Table(
            ("", *(f"from {spoken(name, 'input')}" for name in inputs)),
            [
                (f"to {spoken(name, 'output')}", *(t[figure] for t in row))
                for name, row in zip(outputs, texts, strict=True)
            ],
        )
        for figure in texts[0, 0]
    }


def _score_table(evidence: Evidence) -> Table:
    """A row for each output, and a column for each way of scoring."""
    scores = evidence.scores
    header = [f"{score.kind.capitalize()}, {score.samples[0]}" for score in scores]
    rows = [
        [name, *(f"{percent(s.fit[0, i])} (RMSE {number(s.rmse[0, i], 3)})" for s in scores)]
        for i, name in enumerate(evidence.main.data.outputs)
    ]
    return Table(["Output", *header], rows)


def _record_chart(fitted: "rs.Comparison") -> Chart:
    """The whole record: its outputs under the model's, and then its inputs."""
    outputs = [[replace(panel, x_label="")] for (panel,) in fitted.chart().rows]
    inputs = fitted.data.chart().rows[len(outputs) :]
    title = f"The fitted samples, with the model's {fitted.kind}"
    return Chart(title, [*outputs, *inputs], fitted.state)


def _close_up(evidence: Evidence) -> Chart | None:
    """A stretch of the main run, if the whole is so long that its lines run together."""
    length = int(np.clip(5 * len(evidence.step.time) if evidence.step else 0, 300, 20_000))
    if len(evidence.main.data) < 5 * length:
        return None
    chart = evidence.main.chart()
    # It is the one in which the first output moves most, as much of a record may be idle.
    y = chart.rows[0][0].series[0].y
    stretches = y[: len(y) - len(y) % length].reshape(-1, length)
    moves = np.nan_to_num(np.fmax.reduce(stretches, 1) - np.fmin.reduce(stretches, 1))
    start = length * int(moves.argmax())
    part = slice(start, start + length)
    rows = [
        [replace(p, title="", series=[replace(s, x=s.x[part], y=s.y[part]) for s in p.series])]
        for (p,) in chart.rows
    ]
    return Chart(f"A close-up of the {evidence.main.kind}", rows)


def _responses(evidence: Evidence) -> list[Chart]:
    model, linear = evidence.model, evidence.linear
    with quietly():
        own = list(model.charts()) if hasattr(model, "charts") else []
    if not (linear and evidence.step):
        return own
    # A spectrum describes the record's whole range, and a linearization only small moves.
    bode = linear.bode().chart(_spectrum(evidence.fitted.data) if linear is model else None)
    return [*own, _cropped(evidence.step.chart()), _cropped(bode, 2)]


def _details(linear: "rs.LinearModel | None") -> list[Chart]:
    if linear is None:
        return []
    charts = [_cropped(linear.impulse().chart())]
    if linear.innovations_form.K.any():
        noise = linear.bode(noise=True).chart()
        own = [[noise.rows[2 * i + k][i] for i in range(len(linear.outputs))] for k in (0, 1)]
        own[1] = [replace(panel, x_label=own[1][-1].x_label) for panel in own[1]]
        charts.append(_cropped(replace(noise, rows=own)))
    return charts + ([linear.pole_chart()] if 0 < linear.order <= _MOST_ROOTS else [])


def _spectrum(data: "rs.Data") -> Any:
    try:
        with quietly():
            return rs.spectrum(data)
    except rs.RegsysidError:  # The record is too short, or its inputs too alike.
        return None


def _cropped(chart: Chart, rows_an_output: int = 1) -> Chart:
    rows = [row[:_MOST_CHANNELS] for row in chart.rows[: rows_an_output * _MOST_CHANNELS]]
    if sum(map(len, rows)) == sum(map(len, chart.rows)):
        return chart
    return replace(chart, rows=rows, caption=f"{chart.caption} Only the first channels are shown.")


def _settings(report: "rs.FitReport") -> Table:
    rows: list[tuple[str, object]] = [("Method", report.method)]
    rows += [
        (name.capitalize(), cell(values))
        for name in ("orders", "hyperparameters", "scores")
        if (values := getattr(report, name))
    ]
    if report.iterations:
        rows += [("Iterations", report.iterations), ("Converged", report.converged)]
    return Table(("Setting", "Value"), rows)


def _wild_samples(assessment: "Assessment") -> Table:
    outliers, data = assessment.model.report.outliers[:_MOST_LISTED], assessment.data
    rows = [
        (k, f"{data[k : k + 1].time[0]:.10g}", assessment.model.outputs[i])
        for k, i in outliers
        if k < len(data)
    ]
    return Table(("Sample", labelled("Time", data.signals.time_unit), "Output"), rows)
