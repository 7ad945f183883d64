"""Which account fits, in sentences. docs/reference/accounts.md has the rules."""

from collections.abc import Iterator

from grokscope.analyses.irreps.results.whole import Analysis
from grokscope.results import LEARNED, SOLVED, percent

NAMES = {
    "characters": "characters",
    "cosets": "cosets",
    "rho_sets": "ρ-sets",
    "neurons": "rank-one neurons",
    "symmetry": "any function of a⁻¹cb⁻¹",
}
_COARSE = " The characters do give the answers, but not how the wrong answers are ranked."


def findings(result: Analysis, *, is_abelian: bool) -> Iterator[str]:
    # Every account fits a lookup table's logits, so a fit would say nothing there.
    is_like_lookup = result.usage.obstacle in ("lookup", "one_irrep", "opaque", "unread")
    if result.outcome in LEARNED and not is_like_lookup:
        if not is_abelian:  # there cosets only restate which frequencies divide the order
            yield from _cosets(result)
        yield from _accounts(result)


def _cosets(result: Analysis) -> Iterator[str]:
    if result.cosets and (families := result.cosets.families):
        largest = ", ".join(f"{one.neurons} of {one.name}" for one in families[:3])
        has_more = result.cosets.coset_neurons > sum(one.neurons for one in families[:3])
        yield (
            f"{result.cosets.coset_neurons} of its {result.cosets.live_neurons} live neurons read "
            f"only cosets: {largest}{', and others' * has_more}."
        )


def _accounts(result: Analysis) -> Iterator[str]:
    if len(rivals := [one for one in result.accounts if one.name != "symmetry"]) < 2:
        return
    shares = ", ".join(f"{NAMES[one.name]} {percent(max(one.logit_share, 0))}" for one in rivals)
    if fitting := [one for one in rivals if one.fits]:
        best = min(fitting, key=lambda one: one.parameters)
        verdict = f"For its size, the best fit is {NAMES[best.name]}"
    else:
        best = max(rivals, key=lambda one: one.logit_share)
        verdict = (
            f"None predicts 90% and gets 99% of pairs right. The closest is {NAMES[best.name]}"
        )
    (characters,) = (one for one in rivals if one.name == "characters")
    is_coarse = characters.accuracy >= SOLVED and not characters.fits
    yield (
        f"Shares of the logits that each account predicts: {shares}. {verdict}, which leaves "
        f"{percent(1 - max(best.logit_share, 0))} unexplained, with {best.parameters:,} numbers."
        + _COARSE
        * is_coarse
    )
