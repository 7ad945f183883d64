"""Scoring many variants at the cost of one, when each only adds its target's row to the logits.

Among examples with the same target, such a variant adds the same row t to all logits l. The
softmax's denominator is then the sum of exp(l) exp(t), and one matrix product gives it for all.
"""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from grokscope.analyses.causal.scoring import score_logits

_FLOOR = -170  # exponents. The product of two squares stays a normal float64
_RELIABLE = -130  # the logarithm of a sum to which the floor adds nothing
_CLEAR = 1e-3  # a margin that is no tie, as a share of the right logit, or of 1


def score_shifts(
    logits: Float[Tensor, "targets examples n"],
    shifts: Float[Tensor, "targets k n"],
    answers: Int[Tensor, "targets"],
) -> Float[Tensor, "targets examples k 3"]:
    """Return what `score_logits` gives for the logits plus each of the k shifts."""
    right, top, terms = _exponentials(logits, answers)
    shift_right, shift_top, shift_terms = (x.mT for x in _exponentials(shifts, answers))
    right, top = right + shift_right, top + shift_top
    total = (terms @ shift_terms).log()
    squares = (terms.square_() @ shift_terms.square()).log()
    loss = torch.logaddexp(total + top - right, total.new_zeros(()))

    # The largest of some terms lies between Σ x² / Σ x and √(Σ x²).
    clear = _CLEAR * right.abs().clamp(min=1)
    is_right = top + squares / 2 < right - clear
    is_wrong = top + squares - total > right + clear
    scored = torch.stack([loss, is_right, torch.ones_like(loss)], -1)

    is_open = ~(is_right | is_wrong) | (total < _RELIABLE)
    for k in is_open.any(0).any(0).nonzero()[:, 0].tolist():
        row, column = is_open[..., k].nonzero().T
        shifted = logits[row, column].add_(shifts[:, k].index_select(0, row))
        scored[row, column, k] = score_logits(shifted, answers[row])
    return scored


def _exponentials(rows: Tensor, answers: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the right entries, the highest wrong ones, and exp(wrong - highest), in float64."""
    rows, index = (
        rows.to(torch.float64, copy=True),
        answers.view(-1, 1, 1).expand(*rows.shape[:2], 1),
    )
    right = rows.gather(2, index)
    top = rows.scatter_(2, index, -1e300).amax(2, keepdim=True)
    return right, top, rows.sub_(top).clamp_(min=_FLOOR).exp_()
