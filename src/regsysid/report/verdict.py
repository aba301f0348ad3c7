"""How good a model is, and what to do next, in plain words."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

import regsysid as rs
from regsysid._text import listed, number, percent, spoken, uncertain
from regsysid._types import Array
from regsysid.report.evidence import Evidence, why_not_free_run

GOOD, FAIR = 80.0, 40.0
"""Mean held-back fits, in percent."""
VAGUE = 0.1
"""A gain whose deviation is more than this share of it calls for more data."""
WEAK = 0.1
"""A correlation of the errors with an input that is too small to matter, however certain."""
_HEADLINES = {
    "good": "A good model",
    "fair": "A fair model",
    "poor": "A poor model",
    "no effect": "No effect of the inputs was found",
    "not validated": "An untested model",
}


@dataclass(frozen=True)
class Verdict:
    """The first thing that a report says.

    Attributes:
        grade: "good", "fair", "poor", "no effect" or "not validated".
        text: The score, and how it was got.
        advice: What to do next.
        warned: Whether the fit came with warnings, which a good score doesn't lift.
    """

    grade: str
    text: str
    advice: tuple[str, ...]
    warned: bool

    @property
    def headline(self) -> str:
        """The grade as a heading."""
        return _HEADLINES[self.grade] + ", with a warning" * self.warned


def judge(evidence: Evidence, reason: str) -> Verdict:
    """The verdict. ``reason`` says why no samples were held back, if none were."""
    grade = _grade(evidence)
    text = _held_back_text(evidence) if evidence.held_back else _fitted_text(evidence, reason)
    if grade == "no effect":
        advice = [
            "Check that the columns are the right ones. If they are, move the inputs further or "
            "hold them longer, so that their effect stands out from the noise."
        ]
    else:
        advice = [*_on_the_structure(evidence, grade), *_on_the_record(evidence, grade)]
    if grade == "good":
        advice.insert(0, f"Use it within the range of the test: {_ranges(evidence.fitted.data)}.")
    return Verdict(grade, text, tuple(advice), bool(evidence.model.report.warnings))


def _grade(evidence: Evidence) -> str:
    main = evidence.main
    fit = _mean(main.fit[0])
    unclear = evidence.channels and not any(channel.clear for channel in evidence.channels)
    if unclear and (main.steps or not fit > 10):
        return "no effect"
    if not evidence.held_back:
        return "not validated"
    # Any model predicts a slow signal well, so a prediction must also beat "nothing changes".
    share = _of_no_change(main) if main.steps else 0.0
    if fit >= GOOD and share < 0.7 and not (main.fit[0] < FAIR).any():
        return "good"
    return "fair" if fit >= FAIR and share < 1 else "poor"


def _held_back_text(evidence: Evidence) -> str:
    main = evidence.main
    text = (
        f"On {len(main.data):,} held-back samples, which played no part in choosing the model, "
        f"its {main.kind} fits {_fits(main)}."
    )
    if main.steps:
        cause = why_not_free_run(evidence.model) or "the model may drift"
        text += (
            f" A free run says little here, as {cause}. The error is "
            f"{number(100 * _of_no_change(main), 2)} % of that of assuming no change."
        )
    return text


def _fitted_text(evidence: Evidence, reason: str) -> str:
    main = evidence.main
    units = main.data.signals.output_units
    errors = [
        f"{number(rmse, 3)} {unit}".rstrip() + f" in {name}"
        for name, rmse, unit in zip(_outputs(main), main.rmse[0], units, strict=True)
    ]
    return (
        f"It is not validated, because {reason}. On the samples that it was fitted on, "
        f"its {main.kind} has an RMSE of {listed(errors)}."
    )


def _on_the_structure(evidence: Evidence, grade: str) -> Iterator[str]:
    tests, model = evidence.residuals, evidence.model
    linear = isinstance(model, rs.LinearModel)
    # A controller ties the input to the error of the same sample, whatever the model.
    first = 1 if model.report.findings.get("feedback") else 0
    largest = np.abs(tests.cross_correlation[tests.lags >= first]).max(axis=(0, 2))
    missed = [
        _outputs(evidence.main)[i] for i in np.flatnonzero(~tests.independent & (largest > WEAK))
    ]
    held_back, fitted = (_mean(score.fit[0]) for score in (evidence.main, evidence.fitted))
    if changed := grade != "good" and fitted >= FAIR and fitted - held_back > 20:
        yield (
            f"The model fits its own samples far better ({percent(fitted)}). The record may be too "
            "short, or the plant may have changed during it: look at the plot, and try a window "
            "(--from, --to)."
        )
    if linear and model.report.findings.get("nonlinearity"):
        yield "The record shows signs of nonlinearity. Try a nonlinear model (--nonlinear)."
    elif missed:
        yield (
            f"The errors in {listed(missed)} still depend on the inputs, so there is more to "
            f"model. Try higher orders{' or a nonlinear model (--nonlinear)' * linear}."
        )
    elif grade in ("fair", "poor") and not changed:
        yield (
            "The errors show no clear link to the inputs, so they may be disturbances or noise. "
            "Move the inputs further, or measure the disturbance and add it as an input."
        )


def _on_the_record(evidence: Evidence, grade: str) -> Iterator[str]:
    data, clear = evidence.fitted.data, [channel for channel in evidence.channels if channel.clear]
    if grade == "not validated":
        yield (
            "Record a second test, with steps both ways or a richer input (rs.prbs), and check the "
            "model on it with regsysid compare."
        )
    doubts = [c.gain_std / abs(c.gain) for c in clear if c.gain and c.settling_time >= 0]
    if doubts and (doubt := float(np.median(doubts))) > VAGUE:
        which = "The gain" if len(doubts) == 1 else "A typical gain"
        size = f"{100 * doubt:.0f} %" if doubt < 1 else "more than its size"
        yield (
            f"{which} is uncertain by {size}. If the steady "
            "state matters, hold the inputs longer. Four times the record halves the doubt."
        )
    unsettled = any(math.isnan(c.settling_time) for c in clear)
    if unsettled and evidence.linear and evidence.linear.stable:
        yield (
            "The response is far from settled within the length of the record, so the gain is a "
            "guess. If the plant integrates, say so (--model P1DI). If not, record for longer."
        )
    settling = max((c.settling_time for c in clear if c.settling_time > 0), default=0.0)
    if grade != "not validated" and len(data) * data.dt < 4 * settling:
        unit = data.signals.time_unit
        yield (
            f"The record is short beside the {number(settling, 2)} {unit} that the response takes "
            f"to settle. Record for {number(10 * settling, 1)} {unit} or more."
        )


def _fits(score: "rs.Comparison") -> str:
    fits, names = score.fit[0], _outputs(score)
    if not (fits > -999).any():
        return "no better than a constant, by far"
    if len(names) == 1:
        rmse = uncertain(float(f"{score.rmse[0, 0]:.3g}"), unit=score.data.signals.output_units[0])
        return f"{names[0]} to {percent(fits[0])} (RMSE {rmse})"
    worst = int(np.nanargmin(fits))
    return (
        f"the {len(names)} outputs to {percent(_mean(fits))} on average; "
        f"the lowest is {percent(fits[worst])}, for {names[worst]}"
    )


def _of_no_change(score: "rs.Comparison") -> float:
    """The error, as a share of that of predicting each output to stay where it was."""
    k = score.steps or 1
    changes = np.concatenate([y[k:] - y[:-k] for _, y in score.data.arrays])
    square = np.nansum(changes**2, axis=0) / np.maximum(np.isfinite(changes).sum(axis=0), 1)
    return _mean(score.rmse[0] / np.maximum(np.sqrt(square), 1e-150))


def _ranges(data: "rs.Data") -> str:
    ranges = []
    for j, (name, unit) in enumerate(zip(data.inputs, data.signals.input_units, strict=True)):
        u = np.concatenate([u[:, j] for u, _ in data.arrays])
        low, high = number(np.nanmin(u)), number(np.nanmax(u))
        ranges.append(f"{spoken(name, 'input')} from {low} to {high} {unit}".rstrip())
    return listed(ranges)


def _outputs(score: "rs.Comparison") -> list[str]:
    return [spoken(name, "output") for name in score.data.outputs]


def _mean(values: Array) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else math.nan
