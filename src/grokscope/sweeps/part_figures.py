"""Figures of the named parts that a cohort's runs learn."""

from collections.abc import Iterator

import pandas as pd

from grokscope.analyses.sweep_row import PartKind
from grokscope.figures import charts
from grokscope.figures.figure import Figure
from grokscope.figures.style import BLUE, PALETTE, Style, styles
from grokscope.sweeps.result import Cohort, PartRate, Prediction

_MOST_PARTS = 24


def part_figures(cohort: Cohort, kind: PartKind, curves: pd.DataFrame | None) -> Iterator[Figure]:
    parts, plural = cohort.parts(kind), kind.plural
    if curves is not None:
        yield _strengths(parts, kind, curves)
    commonest = sorted(parts, key=lambda one: -one.learned.value)[:_MOST_PARTS]
    rates = {one.name: one.learned for one in parts if one in commonest}
    which = f"How often each of the {len(parts)} {plural} is key."
    if len(rates) < len(parts):
        which = f"The {len(rates)} of {len(parts)} {plural} that are most often key."
    yield Figure(
        "learned",
        charts.dots(rates, (kind.noun.capitalize(), "Runs in which it is key"), "%"),
        f"{which} A key one has a final {kind.strength_name} above {kind.key_above}. If every run "
        "learned the same, each would sit at 0% or 100%.",
    )
    counts = {str(count): rate for count, rate in cohort.key_counts.items()}
    yield Figure(
        "key_counts",
        charts.dots(counts, (f"Key {plural}", "Runs"), "%"),
        f"How many key {plural} a run has. The bars are 95% intervals.",
    )
    if by_threshold := {f"{one.threshold:g}": one.count for one in cohort.thresholds}:
        titles = f"{kind.strength_name.capitalize()} above", f"Mean number of {plural}"
        yield Figure(
            "thresholds",
            charts.dots(by_threshold, titles, "~g"),
            f"Key means above {kind.key_above}. The steeper the dots run, the more that choice "
            "matters.",
        )
    if cohort.prediction:
        yield _forecasts(cohort.prediction, plural)


def _strengths(parts: list[PartRate], kind: PartKind, curves: pd.DataFrame) -> Figure:
    table = pd.DataFrame(curves[kind.strength]).groupby("step").mean()
    known = [one.name for one in parts if one.name in table]
    strongest = table[known].iloc[-1].nlargest(len(PALETTE)).index
    names = [name for name in known if name in strongest]
    data = table[names].reset_index().melt("step", var_name="series")
    y = charts.value_axis(f"Mean {kind.strength_name}")
    return Figure(
        kind.strength,
        charts.lines(data, y, styles(names)),
        f"The {len(names)} of {len(known)} {kind.plural} that end highest, as means over the runs.",
    )


def _forecasts(prediction: Prediction, plural: str) -> Figure:
    rows = [(f.step, f.auc.value, *(f.auc.interval or ())) for f in prediction.forecasts]
    data = pd.DataFrame(rows, columns=["step", "value", "low", "high"]).assign(series="AUC")
    y = charts.value_axis("AUC on held-out seeds", domain=(0, 1))
    style = {"AUC": Style(BLUE)}
    line = charts.lines(data[["step", "series", "value"]], y, style)
    return Figure(
        "prediction",
        charts.with_bands(line, data.drop(columns="value"), style),
        f"How well the final {plural} can be predicted at each step. 0.5 is chance.",
    )
