"""Furuta et al. (2024, arXiv:2402.16726): the smallest share at which a polynomial groks."""

from grokscope.papers.agreement import in_row
from grokscope.papers.context import RecipeContext
from grokscope.papers.grokking.common import (
    PAPER_MODULUS,
    SHARES,
    SMALL_MODULUS,
    modulus_of,
    runs,
    smallest_share,
    with_modulus,
)
from grokscope.papers.recipe import Findings, PaperSize, recipe

# From their table A.5, which tries shares from 0.3 to 0.9. None means that none of them groks.
_PRINTED = {
    "x+y": 0.3,
    "x^2+y^2": 0.3,
    "2*x-y": 0.4,
    "x*y+y": 0.5,
    "x^2+x*y+y^2": 0.8,
    "x^3+x*y": 0.9,
    "x^3+x*y^2+y": None,
}


@recipe(
    "Furuta et al.: the smallest share of the table at which polynomials generalise",
    *runs(*with_modulus(_PRINTED, SMALL_MODULUS), train_fraction=SHARES),
    curves=True,
    note=f"Ours is the quick preset's MLP mod {SMALL_MODULUS}, from one seed, at shares of 30%, "
    f"50% and 80%. The paper trains a transformer with no positional embedding mod "
    f"{PAPER_MODULUS} for 300,000 steps, so the two are not compared. The MLP has an "
    "embedding for each input, so to it 2x - y is the same task as x + y. We leave out test pairs "
    "that a training pair gives away.",
    paper=PaperSize(
        runs(
            *with_modulus(_PRINTED, PAPER_MODULUS),
            model="transformer",
            positions="none",
            template="a op b",
            steps=300_000,
            train_fraction=(0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
            seed=(1, 2, 3),
        ),
        "As in the paper, the transformer has one layer and no positional embedding, and reads "
        "`a op b`. The initial weights and Adam's betas are our choice. A share counts if most "
        "seeds generalise, also on the test pairs that no training pair gives away.",
    ),
    credit="Furuta et al. (arXiv:2402.16726)",
)
def furuta_polynomials(context: RecipeContext) -> Findings:
    for formula, printed in _PRINTED.items():
        polynomial = f"{formula} mod {modulus_of(context)}"
        found = smallest_share(context, polynomial)
        smallest = context.agreement.if_same_settings(
            "Smallest share",
            f"{printed:.0%}" if printed else "none up to 90%",
            found and found.words,
            found is not None and found.share == printed,
            "the same",
        )
        yield in_row(polynomial, smallest)
        if found:
            limit = max(SHARES) if found.share else min(found.largest_tried, max(SHARES))
            theirs, ours = (
                share is not None and share <= limit for share in (printed, found.share)
            )
            said, seen = (f"{'yes' if x else 'no'}, by {limit:.0%}" for x in (theirs, ours))
            compare = context.agreement.if_same_settings
            yield in_row(polynomial, compare("Generalises", said, seen, theirs == ours, "the same"))
