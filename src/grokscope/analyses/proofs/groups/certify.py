"""Whether a network gets a certificate, and what holds its bound back."""

from grokscope.analyses.irreps.results.accounts import GroupCertificate
from grokscope.analyses.irreps.whole.activation_means import ActivationMeans
from grokscope.analyses.proofs.groups.proof import Proof, prove
from grokscope.analyses.proofs.groups.rounding import has_half_precision

_CHEAP = 200**2 * 512  # pairs times neurons
_WORTHWHILE = 0.9  # the accuracy from which a proof is tried unasked
_CLOSE = 0.05  # a bound this close to the accuracy needs no reason


def certify(means: ActivationMeans, *, deep: bool, no_proof: str | None) -> GroupCertificate:
    """`no_proof` is the caller's reason to decline, if there is one."""
    pairs = means.order**2
    if no_proof:
        return GroupCertificate(reason=no_proof)
    if not (model := means.network.mlp()):
        return GroupCertificate(reason="The proof is for an MLP with one hidden layer.")
    if has_half_precision(model):
        return GroupCertificate(
            reason="The weights have half precision, and the proof covers only float32 rounding."
        )
    is_cheap = means.order <= 200 and pairs * means.neuron_count <= _CHEAP
    if not (deep or (is_cheap and means.score.accuracy.all >= _WORTHWHILE)):
        return GroupCertificate(reason="The proof was not attempted. Ask for it with --deep.")
    proof = prove(model, means)
    # The accuracy counts a near tie as wrong, so such a pair is not certified either.
    proven = int((proof.proven & means.is_right).sum())
    return GroupCertificate(
        lower_bound=proven / pairs,
        proven=proven,
        total=pairs,
        idealised=proof.idealised / pairs,
        reason=_reason(means, proof, proven),
    )


def _reason(means: ActivationMeans, proof: Proof, proven: int) -> str | None:
    right = int(means.is_right.sum())
    if proven and right - proven <= _CLOSE * means.order**2:
        return None
    if not means.key_irreps:
        return "The proof works through the logits' strong irreps, and there are none."
    if not right:
        return "The network gets no pair right."
    if 2 * proof.lost_to_rounding > right - proven:
        return "The right answer wins by no more than the proof allows for float32 rounding."
    if proof.idealised - proven > right - proof.idealised:
        return "The logits hold too much besides the few irreps through which the proof works."
    return "By its main irreps alone, the right answer wins too narrowly or unevenly for the proof."
