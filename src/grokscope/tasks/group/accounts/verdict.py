"""Which account fits, in sentences. docs/accounts.md has the rules."""

from collections.abc import Iterator

from grokscope.results import at_least, percent
from grokscope.tasks.group.analysis.result import Analysis

NAMES = {
    "characters": "characters",
    "cosets": "cosets",
    "rho_sets": "ρ-sets",
    "neurons": "rank-one neurons",
    "symmetry": "any function of a⁻¹cb⁻¹",
}


def findings(result: Analysis) -> Iterator[str]:
    # Every account fits a lookup table's logits, so a fit would say nothing there.
    is_like_lookup = result.usage.obstacle in ("lookup", "one_irrep")
    if result.outcome in ("generalised", "fitted") and not is_like_lookup:
        yield from _accounts(result)
    if (bound := result.certificate.lower_bound) is not None:
        pairs = "all pairs" if bound == 1 else f"at least {at_least(bound)} of all pairs"
        why = f" {reason}" if (reason := result.certificate.reason) else ""
        claim = f"it is proven right on {pairs}" if bound else "no pair could be proven right"
        yield f"From its irreps, {claim}.{why}"


def _accounts(result: Analysis) -> Iterator[str]:
    if result.cosets and (families := result.cosets.families):
        largest = ", ".join(f"{one.neurons} of {one.name}" for one in families[:3])
        yield (
            f"{result.cosets.coset_neurons} of its {result.cosets.live_neurons} live neurons read "
            f"only cosets: {largest}{', and others' * (len(families) > 3)}."
        )
    if not (rivals := [one for one in result.accounts if one.name != "symmetry"]):
        return
    shares = ", ".join(f"{NAMES[one.name]} {percent(max(one.logit_share, 0))}" for one in rivals)
    if fitting := [one for one in rivals if one.fits]:
        best = min(fitting, key=lambda one: one.parameters)
        verdict = f"For its size, the best fit is {NAMES[best.name]}"
    else:
        best = max(rivals, key=lambda one: one.logit_share)
        verdict = f"None fits well. The closest is {NAMES[best.name]}"
    (symmetry,) = (one for one in result.accounts if one.name == "symmetry")
    yield (
        f"Shares of the logits that each account predicts: {shares}. {verdict}, which leaves "
        f"{percent(1 - max(best.logit_share, 0))} unexplained, with {best.parameters:,} numbers. "
        "An account that treats all pairs alike, as characters and ρ-sets do, could not "
        f"pass {percent(symmetry.logit_share)}."
    )
