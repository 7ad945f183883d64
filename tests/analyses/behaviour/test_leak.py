import numpy as np
from analyses.irreps.support import FixedLogits, analysed
from helpers import weights_of

import grokscope as gs
from grokscope.models.folded import freeze

RNG = np.random.default_rng(0)
S3, TRAIN = gs.group("S3"), RNG.random((6, 6)) < 0.5
TRANSFORMER = freeze(gs.Transformer(7, n_ctx=3, d_vocab_out=6, d_model=8, d_mlp=4))
EXPECTED = ~TRAIN & ~(TRAIN.T & (S3.table == S3.table.T))


def unleaked_pairs(network, train):
    return gs.TableCircuit(network, gs.task(S3), train).unleaked


def test_only_commuting_pairs_leak_and_only_through_a_shared_embedding():
    weights = weights_of(gs.MLP(6))
    shared = gs.MLP.from_weights(weights | {"W_right": weights["W_left"]})
    assert (EXPECTED != ~TRAIN).any()
    assert (unleaked_pairs(TRANSFORMER, TRAIN) == EXPECTED).all()
    assert (unleaked_pairs(freeze(shared), TRAIN) == EXPECTED).all()
    assert (unleaked_pairs(freeze(gs.MLP(6)), TRAIN) == ~TRAIN).all()


def test_a_network_that_only_copies_mirrors_has_memorised():
    group, train = gs.group("C19"), RNG.random((19, 19)) < 0.8
    logits = 10 * np.eye(19)[group.table] * (train | train.T)[..., None]
    result = analysed(FixedLogits(logits), group, train)
    assert (result.accuracy.test > 0.55, result.accuracy.unleaked) == (True, 0)
    assert result.outcome == "memorised"
    assert "(0% of the 30 that cannot be copied from training)" in str(result)
