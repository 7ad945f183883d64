import numpy as np
import pytest
from analyses.irreps.support import FixedLogits, analysed
from grokscope.analyses.behaviour.leak import unleaked_pairs
from helpers import weights_of

import grokscope as gs
from grokscope.groups.latin import Numbering
from grokscope.models.folded import freeze
from grokscope.models.renumbered import Renumbered

RNG = np.random.default_rng(0)
S3, TRAIN = gs.group("S3"), RNG.random((6, 6)) < 0.5
TRANSFORMER = freeze(gs.Transformer(7, n_ctx=3, d_vocab_out=6, d_model=8, d_mlp=4))
EXPECTED = ~TRAIN & ~(TRAIN.T & (S3.table == S3.table.T))


def test_only_commuting_pairs_leak_and_only_through_a_shared_embedding():
    weights = weights_of(gs.MLP(6))
    shared = gs.MLP.from_weights(weights | {"W_right": weights["W_left"]})
    assert (EXPECTED != ~TRAIN).any()
    assert (unleaked_pairs(TRANSFORMER, S3.table, TRAIN) == EXPECTED).all()
    assert (unleaked_pairs(freeze(shared), S3.table, TRAIN) == EXPECTED).all()
    assert (unleaked_pairs(freeze(gs.MLP(6)), S3.table, TRAIN) == ~TRAIN).all()


def test_mirrors_are_those_of_the_networks_own_tokens():
    left, right = np.array([1, 2, 3, 4, 5, 0]), np.array([2, 0, 1, 5, 3, 4])
    network, cells = Renumbered(TRANSFORMER, Numbering(left, right, left)), np.ix_(left, right)
    assert (unleaked_pairs(network, S3.table[cells], TRAIN[cells]) == EXPECTED[cells]).all()


def test_a_network_that_only_copies_mirrors_has_memorised():
    group, train = gs.group("C19"), RNG.random((19, 19)) < 0.8
    logits = 10 * np.eye(19)[group.table] * (train | train.T)[..., None]
    result = analysed(FixedLogits(logits), group, train)
    assert (result.accuracy.test > 0.55, result.accuracy.unleaked) == (True, 0)
    assert result.outcome == "memorised"
    assert "(0% of the 30 that cannot be copied from training)" in str(result)


@pytest.mark.parametrize(
    ("unleaked", "outcome"), [(None, "generalised"), (0 * TRAIN > 0, "fitted")]
)
def test_a_given_mask_decides(unleaked, outcome):
    result = analysed(freeze(gs.build_mlp(S3, "standard")), S3, TRAIN, unleaked=unleaked)
    assert result.outcome == outcome
