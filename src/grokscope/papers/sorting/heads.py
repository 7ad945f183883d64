"""The models with attention (sections 3.1 and 3.3)."""

from dataclasses import replace

import numpy as np
import pandas as pd

from grokscope.analyses.sorting.result import SortingAnalysis
from grokscope.analyses.sorting.verdict import is_ordering
from grokscope.papers.agreement import claim, unprinted
from grokscope.papers.context import RecipeContext
from grokscope.papers.recipe import Findings, recipe
from grokscope.papers.request import SORT, RunRequest
from grokscope.papers.result import Claim
from grokscope.results import at_least, percent

_BASE = RunRequest(SORT, {})
_HARDER = {
    "Lists with repeats": RunRequest(SORT, {"repeats": True}),
    "Lists of 50": RunRequest(SORT, {"length": 50}),
    "256 values": RunRequest(SORT, {"values": 256, "d_model": 256, "d_head": 64}),
}
_MORE_HEADS = {
    "2 heads": RunRequest(SORT, {"heads": 2}),
    "4 heads": RunRequest(SORT, {"heads": 4}),
    "2 layers": RunRequest(SORT, {"layers": 2}),
    "2 layers of 2 heads": RunRequest(SORT, {"layers": 2, "heads": 2}),
}
_WITH_MLP = RunRequest(SORT, {"d_mlp": 512})


@recipe(
    "Figure 1: the QK circuit",
    _BASE,
    note="The paper's picture has its queries in columns. Ours has them in rows.",
)
def sorting_figure_1(context: RecipeContext) -> Findings:
    model = context.model(_BASE)
    result, scores = model.analysis, model.circuit.qk(raw=True)
    yield context.agreement.near("Lists sorted", "100%", result.accuracy.list, 0.005)
    yield _trend_claim("MID's scores against the keys' values", scores, "MID", result.values, -1)
    strongest = scores.to_numpy()[: result.values - 1, : result.values].argmax(1)
    share = float(np.isin(strongest - np.arange(len(strongest)), [1, 2, 3]).mean())
    what = "Values whose strongest key is one of their next three"
    yield claim(what, "most, with outliers", percent(share), share > 0.5, "more than half")
    if (bound := result.certificate.lower_bound) is not None:
        yield unprinted("Lists without repeats that it provably sorts", at_least(bound))
    yield from context.figures(_BASE, "qk-", "attention_by_distance")


def _trend_claim(what: str, scores: pd.DataFrame, query: str, values: int, sign: int) -> Claim:
    r = np.corrcoef(scores.loc[query].to_numpy()[:values], np.arange(values))[0, 1]
    printed, rule = ("rise", "r above 0.5") if sign > 0 else ("fall", "r below -0.5")
    return claim(what, printed, f"r = {r:.2f}", sign * r > 0.5, rule)


@recipe("Section 3.1: corrupted prompts", _BASE)
def sorting_corruptions(context: RecipeContext) -> Findings:
    model = context.model(_BASE)
    result: SortingAnalysis = model.analysis
    shares = {one.name: one.accuracy.value for one in result.corruptions if one.accuracy}
    for name, printed, hurts in [
        ("START removed", "far fewer", True),
        ("MID removed", "no fewer", False),
    ]:
        ours = f"{percent(shares[name])}, against {percent(result.accuracy.list)}"
        agrees = (result.accuracy.list - shares.pop(name) > 0.05) == hurts
        rule = f"a fall of {'over' if hurts else 'at most'} 5 points"
        yield claim(f"Lists sorted with {name}", printed, ours, agrees, rule)
    yield from (unprinted(f"Lists sorted with {k}", percent(x)) for k, x in shares.items())
    for token, sign in ("START", 1), ("MID", -1):
        what = f"An injected {token}'s scores against the keys' values, by its QK row"
        yield _trend_claim(what, model.circuit.qk(), token, result.values, sign)


@recipe(
    "Section 3.1: repeats, longer lists and more values",
    *_HARDER.values(),
    note="The paper gives no sizes for its larger vocabulary. Ours is twice as wide as the base.",
)
def sorting_harder_lists(context: RecipeContext) -> Findings:
    for name, request in _HARDER.items():
        result = model.analysis if (model := context.find(request)) else None
        share = result.accuracy.teacher_forced if result else 0
        yield claim(
            f"{name}: next values that are right",
            "about 98% or 99%",
            result and f"{percent(share)} ({percent(result.accuracy.list)} of lists)",
            share >= 0.975,
            "at least 97.5%",
        )
        yield _heads_claim(name, result, "an ordering head", expected=True)


@recipe(
    "Section 3.3: more heads, more layers, and an MLP",
    *_MORE_HEADS.values(),
    _WITH_MLP,
    note="The paper does not define an ordering head. Ours attends to the next value at least half "
    "of the time, and the model sorts at most half as well without it.",
)
def sorting_bigger_models(context: RecipeContext) -> Findings:
    for name, request in {**_MORE_HEADS, "1 head and an MLP": _WITH_MLP}.items():
        result = model.analysis if (model := context.find(request)) else None
        printed = "an ordering head" if request is _WITH_MLP else "heads deviate from the pattern"
        yield _heads_claim(name, result, printed, expected=request is _WITH_MLP)
        if result:
            yield unprinted(f"{name}: lists sorted", percent(result.accuracy.list))
            for figure in context.figures(request, "attention_by_rank"):
                label = name.replace(" ", "-")
                yield replace(figure, name=label, caption=f"{name}. {figure.caption}")


def _heads_claim(
    name: str, result: SortingAnalysis | None, printed: str, *, expected: bool
) -> Claim:
    """Count the ordering heads. `expected` is whether the paper found that all are."""
    heads = result.heads if result else []
    count = sum(map(is_ordering, heads))
    scores = ", ".join(f"{head.ordering_score:.2f}" for head in heads)
    return claim(
        f"{name}: ordering heads",
        printed,
        f"{count} of {len(heads)}, with scores {scores}" if heads else None,
        (count == len(heads)) == expected,
        "all heads are" if expected else "not all heads are",
    )
