"""The tests that tell a few irreps from a lookup table, in a monoid, a word or an action.

Those have no known variables to swap. docs/reference/tables.md states the tests.
A lookup table's logits are a sum of all characters, and any faithful set of them gives every
product. So a good fit, and the paper's ablations, would call it explained.
"""

import math
from collections.abc import Sequence

from grokscope.analyses.irreps.characters import Characters
from grokscope.analyses.irreps.results.whole import InputEvidence, Obstacle
from grokscope.results import SOLVED, Score

_FITS = 0.5  # the least share of the logits that all characters must explain
_LEFT_OUT = 0.25  # the other irreps' strength, over the tested ones'
_NEAR_LOOKUP = 0.75  # of the share that all characters explain
_COMPRESSED = 0.75 + 1e-9  # the tested irreps' share of all dimensions
_NECESSARY = 0.5  # of a guess's loss
_SECOND_CIRCUIT = 0.5, 0.05  # accuracy without the irreps, and the share of the logit that gives it
_STANDS_OUT = 0.25  # in the inputs: of the way from the chance share to all
_ENOUGH, _LEFT = 0.9, 0.5  # with only the irreps in the inputs, and with only the rest


def find_obstacle(
    characters: Characters, tested: Sequence[str], kept: Score, removed: Score, classes: int
) -> Obstacle | None:
    """Apply the tests of the logits, given the scores with only the irreps and without them."""
    if len(characters.similarities) < 2:
        return "one_irrep"
    if not tested or characters.fve() < _FITS:
        return "insufficient"
    if not _beats_lookup(characters, tested):
        return "lookup"
    if kept.accuracy.all < SOLVED:
        return "insufficient"
    return "unnecessary" if _does_without(characters, tested, removed, classes) else None


def _does_without(
    characters: Characters, tested: Sequence[str], removed: Score, classes: int
) -> bool:
    """Whether the network does without these irreps, given its score once they are removed."""
    loss = removed.loss.all if removed.loss.train is None else removed.loss.train
    # The loss depends on the scale of the logits. A faint lookup table shows in the accuracy.
    other_share, (accuracy, share) = 1 - characters.share_of_right_logit(tested), _SECOND_CIRCUIT
    has_second_circuit = removed.accuracy.all > accuracy and other_share > share
    return loss < _NECESSARY * math.log(classes) or has_second_circuit


def input_obstacle(found: InputEvidence | None) -> Obstacle | None:
    if found is None:
        return "opaque"
    stands_out = found.share >= found.chance + _STANDS_OUT * (1 - found.chance)
    is_held = found.chance <= _COMPRESSED and (stands_out or (found.kept_accuracy or 0) >= _ENOUGH)
    is_needed = min(found.removed_accuracy or 0, found.removed_logit or 0) <= _LEFT
    return None if is_held and is_needed else "unread"


def _beats_lookup(characters: Characters, tested: Sequence[str]) -> bool:
    omits, lookup_fve = characters.strength_of_others(tested) < _LEFT_OUT, characters.lookup_fve
    # Noise lowers `lookup_fve`, and could so hide a lookup table. It changes none of these.
    is_compressed = characters.share_of_lookup(tested) <= _COMPRESSED
    return omits and is_compressed and lookup_fve < _NEAR_LOOKUP * characters.fve()
