"""Seven groups, two architectures and four seeds (tables 3, 5 and 6)."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from grokscope.papers import printed
from grokscope.papers.agreement import Agreement, in_row
from grokscope.papers.context import RecipeContext
from grokscope.papers.recipe import Findings, recipe
from grokscope.papers.request import RunRequest
from grokscope.papers.result import Claim
from grokscope.spec import PaperModel
from grokscope.tables.group_specs import group

_GROUPS, _SEEDS = ("C113", "C118", "D59", "D61", "S5", "S6", "A5"), range(1, 5)
_COLUMNS = {
    "logit_fve": "Logits",
    "W_a": "W_a",
    "W_b": "W_b",
    "W_U": "W_U",
    "hidden": "Hidden",
    "hidden_ab": "ρ(ab)",
    "test_loss": "Test loss",
    "excluded_loss": "Excluded",
    "restricted_loss": "Restricted",
}
_NOTE = (
    "Errors in the authors' code affect what they print for A5, the cyclic groups' hidden layer "
    "and its losses, and the losses of S6's transformers. A transformer's W_a is its W_E."
)
_group = cache(group)


def _runs(model: PaperModel, names: Sequence[str] = _GROUPS) -> list[RunRequest]:
    return [RunRequest(name, {"model": model, "seed": seed}) for name in names for seed in _SEEDS]


@recipe("Table 3: means over four seeds", *_runs("mlp"), *_runs("transformer"), note=_NOTE)
def groups_table_3(context: RecipeContext) -> Findings:
    for theirs in printed.table("groups-table-3").to_dict("records"):
        rows = [one.row for one in context.summaries(_runs(theirs["model"], [theirs["group"]]))]
        means = {name: np.mean([row[name] for row in rows]) for name in _COLUMNS} if rows else {}
        is_whole = len(rows) == len(_SEEDS)
        agreement = (
            context.agreement if is_whole else context.agreement._replace(same_weights=False)
        )
        label = f"{theirs['group']} {theirs['model'].replace('mlp', 'MLP')}"
        label += f", {len(rows)} seed{'s' * (len(rows) > 1)}" if rows else ""
        yield from (in_row(label, cell) for cell in _cells(agreement, theirs, means))


@recipe("Table 5: each MLP", *_runs("mlp"), note=_NOTE)
def groups_table_5(context: RecipeContext) -> Findings:
    return _rows_by_seed(context, "mlp")


@recipe("Table 6: each transformer", *_runs("transformer"), note=_NOTE)
def groups_table_6(context: RecipeContext) -> Findings:
    return _rows_by_seed(context, "transformer")


def _rows_by_seed(context: RecipeContext, model: PaperModel) -> Findings:
    table = printed.table("groups-tables-5-6").query(f"model == {model!r}")
    for theirs in table.to_dict("records"):
        name, seed = theirs["group"], int(theirs["seed"])
        found = context.summaries([RunRequest(name, {"model": model, "seed": seed})])
        ours = found[0].row if found else {}
        cells = [_key_claim(context.agreement, name, theirs["key_irreps"], ours.get("key_irreps"))]
        for cell in *cells, *_cells(context.agreement, theirs, ours):
            yield in_row(f"{name}, seed {seed}", cell)


def _key_claim(agreement: Agreement, name: str, theirs: str, ours: str | None) -> Claim:
    """Compare two sets of key irreps, shown by our names, with frequencies as bare numbers."""
    printed_names = theirs.replace("-", "_").split()
    words = [word if word.isdigit() else _group(name).irrep(word).name for word in printed_names]
    own = (ours or "").replace("freq_", "").split()
    shown = None if ours is None else ", ".join(own) or "none"
    return agreement.if_same_settings(
        "Key irreps", ", ".join(words), shown, {*own} == {*words}, "the same set"
    )


def _cells(agreement: Agreement, theirs: Mapping[Any, str], ours: Mapping[str, Any]) -> list[Claim]:
    return [
        agreement.by_factor(
            title, theirs[name], ours.get(name), 2 if name == "excluded_loss" else 10
        )
        if name.endswith("_loss")
        else agreement.near(title, theirs[name], ours.get(name))
        for name, title in _COLUMNS.items()
        if theirs.get(name)
    ]
