import numpy as np
import pytest
from helpers import SEEDS
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from grokscope.kernels.scoring import Scorer, Variant


@given(SEEDS, st.integers(2, 150), st.integers(1, 20), st.sampled_from([0.1, 3, 100]))
def test_losses_and_answers_are_those_of_the_plain_logits(seed, classes, width, scale):
    rng = np.random.default_rng(seed)
    matrices = rng.normal(size=(2, width + 1, classes)).astype(np.float32) * scale
    tables = rng.normal(size=(3, classes, classes)).astype(np.float32) * scale
    helpful = tables[2] + 3 * scale * width**0.5 * np.eye(classes)
    hidden = rng.normal(size=(rng.integers(1, 300), width)).astype(np.float32)
    indices = rng.integers(classes, size=(len(hidden), 3))
    indices[:, 2] = np.sort(indices[:, 2] % 4)
    variants = [Variant(0), Variant(0, 1), Variant(None, None, tables), Variant(1, None, tables)]
    variants += [Variant(i, None, (None, None, t)) for i in (0, 1) for t in (tables[2], helpful)]
    found = Scorer(matrices, variants, matrices.shape[1:])(hidden, indices)

    products = {i: hidden.astype(float) @ w[:-1] + w[-1] for i, w in enumerate(matrices)} | {
        None: 0
    }
    np.testing.assert_allclose(found.squares, np.square(products[0]).sum(1), rtol=1e-4)
    is_label, tolerance = np.arange(classes) == indices[:, 2:], 1e-4 * max(scale, 1)
    for (plus, minus, own), right, top, wrong_sum in zip(variants, *found[:3], strict=True):
        added = sum(t[i] for t, i in zip(own, indices.T, strict=True) if t is not None)
        logits = products[plus] - products[minus] + added
        wrong = np.where(is_label, -np.inf, logits)
        np.testing.assert_allclose(right, logits[is_label], atol=tolerance)
        np.testing.assert_allclose(top + np.log(wrong_sum), logsumexp(wrong, 1), atol=tolerance)
        margin = logits[is_label] - wrong.max(1)
        assert ((right > top) == (margin > 0))[np.abs(margin) > tolerance].all()


def test_an_index_out_of_range_is_refused():
    scorer = Scorer([np.ones((2, 3))], [Variant(0)], (2, 3))
    with pytest.raises(ValueError, match=r"0\.\.2"):
        scorer(np.ones((1, 1)), np.array([[0, 3, 0]]))
