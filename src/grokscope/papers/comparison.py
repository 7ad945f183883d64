"""Comparing finished models with the papers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from grokscope.figures.figure import Figure
from grokscope.papers.context import NotRunError, RecipeContext
from grokscope.papers.recipe import Recipe
from grokscope.papers.result import Claim, Reproduced, ReproductionAnalysis, grid, tally
from grokscope.papers.stores import ModelStore
from grokscope.report.page import Page
from grokscope.runs.records import Origin

_SOURCES = {
    "paper": "These are our runs, with the authors' settings unless a note says otherwise.",
    "quick": "These are our runs, with the quick preset or at a size that a note states. Those are "
    "not the authors' settings, so a difference need not be the paper's fault.",
    "tiny": "These runs are tiny. They show that the recipes work, and nothing about the papers.",
    "authors": "These are the authors' own weights, measured anew.",
}


def compare(recipes: Sequence[Recipe], store: ModelStore) -> Page:
    context, source = RecipeContext(store), store.source
    results, figures = zip(*(_run_recipe(recipe, context) for recipe in recipes), strict=True)
    headline = tally(claim for one in results for claim in one.claims)
    missing = [
        one.name for one in results if not one.claims or any(c.ours is None for c in one.claims)
    ]
    analysis = ReproductionAnalysis(
        source=source,
        recipes=list(results),
        headline=f"{results[0].title}. {headline}" if len(results) == 1 else headline,
        findings=[_SOURCES[source]],
        warnings=[f"Not run, or only in part: {', '.join(missing)}."] if missing else [],
        notes=[],
    )
    name = recipes[0].name if len(recipes) == 1 else f"{len(recipes)} recipes"
    origin = Origin(["Reproduction", name], {"source": source})
    sections = {one.name: drawn for one, drawn in zip(results, figures, strict=True)}
    grids = {one.name: grid(one.claims) for one in results}
    return Page(__package__, "reproduction.html", analysis, origin, sections, {"grids": grids})


def _run_recipe(recipe: Recipe, context: RecipeContext) -> tuple[Reproduced, list[Figure]]:
    context.start_recipe(recipe.runs, deep=recipe.deep, is_reduced=recipe.paper is not None)
    found: list[Claim | Figure] = []
    notes = [recipe.note] if recipe.note else []
    if recipe.credit:
        notes.append(f"The printed values are from {recipe.credit}.")
    if recipe.needs_curves and context.agreement.same_weights:
        notes.append("This takes curves across training, so final weights do not suffice.")
    else:
        with suppress(NotRunError):
            found.extend(recipe.compare(context))
    claims = [one for one in found if isinstance(one, Claim)]
    result = Reproduced(
        name=recipe.name,
        title=recipe.title,
        verdict=tally(claims),
        notes=notes,
        claims=claims,
        runs=[*map(str, context.used)],
    )
    drawn = (one for one in found if isinstance(one, Figure))
    return result, [replace(one, name=f"{recipe.name}-{one.name}") for one in drawn]
