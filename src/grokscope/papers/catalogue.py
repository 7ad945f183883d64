"""All recipes, and choosing among them and their runs."""

import difflib
import re
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from grokscope.errors import GrokscopeError
from grokscope.papers import open_questions
from grokscope.papers.grokking import doshi, furuta, nanda, omnigrok, power
from grokscope.papers.groups import dynamics, mainline, seeds, tables
from grokscope.papers.recipe import Recipe
from grokscope.papers.request import RunRequest
from grokscope.papers.sorting import heads, next_steps, zero_layer
from grokscope.ranges import listed
from grokscope.spec import Settings, validate


def _sort_key(recipe: Recipe) -> tuple[str, int, int]:
    paper, kind, *rest = recipe.name.split("-")
    is_numbered = kind in ("table", "figure")
    return (paper, int(kind == "figure"), int(rest[0])) if is_numbered else (paper, 2, 0)


def _recipes_in(*modules: ModuleType) -> list[Recipe]:
    return [one for module in modules for one in vars(module).values() if isinstance(one, Recipe)]


RECIPES = [
    *sorted(
        _recipes_in(mainline, dynamics, seeds, tables, heads, zero_layer, next_steps), key=_sort_key
    ),
    *_recipes_in(nanda, power, omnigrok, doshi, furuta, open_questions),
]


def choose(names: Sequence[str], preset: str | None = None) -> list[Recipe]:
    """Return the named recipes, at the size that the preset asks for."""
    if not names:
        raise GrokscopeError("Name a recipe, such as groups-table-1, or groups, sorting or all.")
    wanted = {recipe.name for name in names for recipe in _matching(name)}
    chosen = [recipe for recipe in RECIPES if recipe.name in wanted]
    return [recipe.at_paper_size() for recipe in chosen] if preset == "paper" else chosen


def _matching(given: str) -> list[Recipe]:
    """Return the recipes that a name stands for. Its paper may be left out if that is clear."""
    name = "-".join(re.findall("[a-z]+|[0-9]+", str(given).lower())).replace("fig-", "figure-")
    if whole := [one for one in RECIPES if name in ("all", one.name.partition("-")[0])]:
        return whole
    found = [one for one in RECIPES if name in (one.name, one.name.partition("-")[2])]
    if len(found) == 1:
        return found
    names = [one.name for one in found or RECIPES]
    close = " or ".join(names if found else difflib.get_close_matches(name, names, 1))
    raise GrokscopeError(
        f"There is no recipe {given!r}. "
        + (f"Did you mean {close}?" if close else "`grokscope reproduce` lists them.")
    )


def label(recipes: Sequence[Recipe]) -> str:
    """Return a name for the folder of these recipes' page."""
    names = [recipe.name for recipe in recipes]
    for whole in "all", "groups", "sorting", "power", "findings":
        if names == [recipe.name for recipe in _matching(whole)]:
            return whole
    return "+".join(names) if len(names) <= 3 else f"{names[0]}+{len(names) - 1}-more"


def narrow(recipes: Sequence[Recipe], seeds: Any, groups: Any, model: Any) -> list[Recipe]:
    """Keep only the runs with these seeds, groups and model, in recipes that have several."""
    known = {run.task for recipe in RECIPES for run in recipe.runs if run.sweep == "groups"}
    tasks = known if groups is None else {str(one).upper() for one in listed("groups", groups)}
    if strays := sorted(tasks - known):
        raise GrokscopeError(f"The group paper has {', '.join(sorted(known))}, but no {strays[0]}.")
    allowed = {
        name: [validate({name: one}, Settings).get(name) for one in listed(name, values)]
        for name, values in {"seed": seeds, "split_seed": seeds, "model": model}.items()
        if values is not None
    }

    def fits(run: RunRequest) -> bool:
        if run.sweep != "groups":
            seed = run.settings.get("seed")
            return seed is None or seed in allowed.get("seed", [seed])
        chosen = (value in allowed[k] for k, value in run.settings.items() if k in allowed)
        return run.task in tasks and all(chosen)

    return [
        one._replace(runs=[*filter(fits, one.runs)]) if len(one.runs) > 1 else one
        for one in recipes
    ]
