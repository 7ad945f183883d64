import numpy as np
import pytest
from helpers import SEEDS
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from grokscope.kernels.hidden_layer import HiddenLayer
from grokscope.kernels.scoring import Scorer, Variant


@given(SEEDS, st.integers(2, 150), st.integers(1, 20), st.sampled_from([0.1, 3, 100]))
def test_losses_and_answers_are_those_of_the_plain_logits(seed, classes, width, scale):
    rng = np.random.default_rng(seed)
    matrices = rng.normal(size=(2, width + 1, classes)).astype(np.float32) * scale
    tables = rng.normal(size=(3, classes, classes)).astype(np.float32) * scale
    helpful = tables[2] + 3 * scale * width**0.5 * np.eye(classes)
    inputs = rng.normal(size=(2, classes, width)).astype(np.float32)
    indices = rng.integers(classes, size=(rng.integers(1, 300), 3))
    hidden = np.maximum(inputs[0, indices[:, 0]] + inputs[1, indices[:, 1]], 0)
    indices[:, 2] = np.sort((indices[:, 2] % 4 + seed % 3) % classes)
    variants = [Variant(0), Variant(0, 1), Variant(None, None, tables), Variant(1, None, tables)]
    variants += [Variant(i, None, (None, None, t)) for i in (0, 1) for t in (tables[2], helpful)]
    found = Scorer(HiddenLayer.of(*inputs, "relu"), matrices, variants)(indices)

    products = [hidden.astype(float) @ w[:-1] + w[-1] for w in matrices]
    np.testing.assert_allclose(found.means, products[0].mean(1), atol=1e-4 * scale)
    products = {i: x - x.mean(1, keepdims=True) for i, x in enumerate(products)} | {None: 0}
    np.testing.assert_allclose(found.squares, np.square(products[0]).sum(1), rtol=1e-4, atol=1e-6)
    is_label, tolerance = np.arange(classes) == indices[:, 2:], 1e-4 * max(scale, 1)
    for (plus, minus, own), right, top, wrong_sum in zip(variants, *found[:3], strict=True):
        added = sum(t[i] for t, i in zip(own, indices.T, strict=True) if t is not None)
        logits = products[plus] - products[minus] + added
        wrong = np.where(is_label, -np.inf, logits)
        np.testing.assert_allclose(right, logits[is_label], atol=tolerance)
        np.testing.assert_allclose(top + np.log(wrong_sum), logsumexp(wrong, 1), atol=tolerance)
        margin = logits[is_label] - wrong.max(1)
        assert ((right > top) == (margin > 0))[np.abs(margin) > tolerance].all()


@given(SEEDS, st.integers(1, 12), st.integers(1, 70), st.sampled_from(["relu", "square"]))
def test_the_sums_are_those_of_the_plain_activations(seed, n, width, activation):
    rng = np.random.default_rng(seed)
    left, right = rng.normal(size=(2, n, width)).astype(np.float32)
    products, pre = rng.integers(n, size=(n, n)), left[:, None] + right
    post = (np.maximum(pre, 0) if activation == "relu" else pre**2).astype(float)
    sums, squares = HiddenLayer.of(left, right, activation).sums(products)
    by_product = [post[products == c].sum(0) for c in range(n)]
    np.testing.assert_allclose(sums, [post.sum(1), post.sum(0), by_product], rtol=1e-12)
    np.testing.assert_allclose(squares, np.square(post).sum((0, 1)), rtol=1e-12)


def test_an_index_out_of_range_is_refused():
    layer = HiddenLayer.of(*np.ones((2, 3, 1)), "relu")
    with pytest.raises(ValueError, match=r"0\.\.2"):
        Scorer(layer, [np.ones((2, 3))], [Variant(0)])(np.array([[0, 3, 0]]))
    with pytest.raises(ValueError, match=r"0\.\.2"):
        layer.sums(np.full((3, 3), 3))
