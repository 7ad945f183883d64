"""One model across training (sections 5.6 and D.1)."""

import math

from grokscope.analyses.base import Curves
from grokscope.analyses.irreps.whole.activation_means import HIDDEN
from grokscope.experiment.analysed import AnalysedModel
from grokscope.figures import charts
from grokscope.figures.figure import Figure
from grokscope.papers.agreement import claim
from grokscope.papers.context import RecipeContext
from grokscope.papers.groups.mainline import MAINLINE
from grokscope.papers.recipe import Findings, recipe
from grokscope.papers.request import RunRequest
from grokscope.papers.result import Claim

_GROKS_TWICE = RunRequest("S5", {"model": "mlp", "seed": 3})
_EMBEDDINGS = ["W_a", "W_b", "W_U"]


def _curves(model: AnalysedModel) -> Curves:
    assert model.curves, "a recipe that needs curves is only given runs"
    curves: Curves = model.curves
    return curves


@recipe("Figure 4: logit similarity across training", MAINLINE, curves=True)
def groups_figure_4(context: RecipeContext) -> Findings:
    learned = context.model(MAINLINE).analysis.dynamics.learned
    for name, printed in {"sign": 250, "standard": 50_000}.items():
        yield context.agreement.step(f"Step at which {name} is learned", printed, learned.get(name))
    others = ", ".join(name for name in learned if name not in ("sign", "standard"))
    yield claim("Other irreps in the final logits", "none", others or "none", not others, "none")
    yield from context.figures(MAINLINE, "logit_similarity")


@recipe("Figure 6: restricted and excluded loss", MAINLINE, curves=True)
def groups_figure_6(context: RecipeContext) -> Findings:
    model = context.model(MAINLINE)
    events, progress = model.analysis.dynamics, _curves(model).progress.set_index("step")
    for phase, printed in {"circuit_formation": 2200, "cleanup": 87_000, "stable": 120_000}.items():
        what = f"First step of the phase: {phase.replace('_', ' ')}"
        yield context.agreement.step(what, printed, getattr(events, phase))
    before = progress["restricted_loss"].asof(events.cleanup or 0)
    yield claim(
        "Restricted loss when test loss falls below chance",
        "has begun to fall",
        format(before, ".2g"),
        before < model.analysis.chance.loss / 2,
        "under half of chance",
    )
    lowest, last = progress["excluded_loss"].min(), progress["excluded_loss"].to_numpy()[-1]
    ours, rule = f"{lowest:.2g}, then {last:.2g}", "under 1, and at last above it"
    yield claim("Excluded loss", "falls, then rises", ours, lowest < 1 < last, rule)
    yield from context.figures(MAINLINE, "progress")


@recipe("Figure 9: the embeddings across training", MAINLINE, curves=True)
def groups_figure_9(context: RecipeContext) -> Findings:
    model = context.model(MAINLINE)
    first = _curves(model).irrep_history.query("step == 0").set_index("irrep")["W_a"]
    gap = max(abs(first[one.name] - one.dim**2 / 120) for one in model.analysis.irreps)
    ours = f"at most {100 * gap:.1f} points from it"
    yield claim("Shares of W_a at the start", "d² / 120", ours, gap < 0.05, "within 5 points")
    yield _learned_together(model, _EMBEDDINGS)
    yield from context.figures(MAINLINE, *_EMBEDDINGS)


@recipe("Figure 10: the neurons across training", MAINLINE, curves=True)
def groups_figure_10(context: RecipeContext) -> Findings:
    model = context.model(MAINLINE)
    yield _learned_together(model, ["W_a", *HIDDEN])
    yield from context.figures(MAINLINE, *HIDDEN)
    shares = _curves(model).irrep_history.groupby("step")[list(HIDDEN)].sum().sum(axis=1)
    y = charts.value_axis("Share of the hidden layer", "~%")
    yield Figure(
        "hidden",
        charts.curve(shares.reset_index(name="all_irreps"), "all_irreps", y),
        "The sum of the three. What is missing from 100% is the ReLU's by-product.",
    )


def _learned_together(model: AnalysedModel, places: list[str]) -> Claim:
    """Check that W_a's largest irrep gets halfway to its last share at once in all places."""
    name = model.analysis.table()["W_a"].idxmax()
    curves = _curves(model).irrep_history.query(f"irrep == {name!r}").set_index("step")[places]
    halfway = (curves.iloc[0] + curves.iloc[-1]) / 2
    steps = curves.lt(halfway)[::-1].idxmax()
    return claim(
        f"Last step before {name} is halfway learned in {', '.join(places)}",
        "about the same",
        "; ".join(f"{step:,}" for step in steps),
        bool(0 < steps.max() <= 2 * steps.min()),
        "within a factor of 2",
    )


@recipe("Figure 12: the weights' size, and test over restricted loss", MAINLINE, curves=True)
def groups_figure_12(context: RecipeContext) -> Findings:
    progress = _curves(context.model(MAINLINE)).progress.set_index("step")
    weights, ratio = progress["squared_weights"], progress["test_over_restricted"]
    yield context.agreement.step(
        "Step at which the weights are largest", 2000, weights.index[int(weights.argmax())]
    )
    for what, curve, factor in ("Squared weights", weights, 1.1), ("The ratio", ratio, 10):
        peak, first, last = curve.max(), curve.iloc[0], curve.iloc[-1]
        yield claim(
            f"{what}: first, highest, last",
            "rises, then falls",
            f"{first:.3g}; {peak:.3g}; {last:.3g}",
            peak > factor * max(first, last),
            f"a peak of {factor:g} times either end",
        )
    yield from context.figures(MAINLINE, "squared_weights", "test_over_restricted")


@recipe("Figure 13: restricted and excluded loss by irrep", MAINLINE, curves=True)
def groups_figure_13(context: RecipeContext) -> Findings:
    model = context.model(MAINLINE)
    sign = _curves(model).irrep_history.query("irrep == 'sign'").iloc[-1]
    alone, rise = sign["restricted_loss"], sign["excluded_loss"] / model.analysis.loss.train
    for what, printed, ours, least in [
        ("Loss with sign alone", "cannot solve the task", alone, 1),
        ("Train loss without sign, over that with it", "several orders of magnitude", rise, 100),
    ]:
        shown = "sign is not key" if math.isnan(ours) else f"{ours:.3g}"
        yield claim(what, printed, shown, ours > least, f"above {least}")
    yield from context.figures(MAINLINE, "excluded_loss", "restricted_loss")


@recipe(
    "Figure 14: a run that groks twice",
    _GROKS_TWICE,
    curves=True,
    note="The paper names no seed. Seed 3 is the one in its table 5 that learns 5d_b, or [3,2].",
)
def groups_figure_14(context: RecipeContext) -> Findings:
    events = context.model(_GROKS_TWICE).analysis.dynamics
    again = events.second_grokking
    ours = "none" if again is None else f"from step {again:,}"
    yield context.agreement.if_same_settings(
        "A second grokking", "yes", ours, again is not None, "there is one"
    )
    yield context.agreement.step(
        "Step at which [3,2] is learned", 100_000, events.learned.get("[3,2]")
    )
    yield from context.figures(_GROKS_TWICE, "loss", "logit_similarity")
