import numpy as np
import pytest

import grokscope as gs


def test_the_largest_subgroup_is_found_on_the_right_side_with_both_scores():
    group, rng = gs.group("S4"), np.random.default_rng(0)
    chosen = [one for one in group.subgroups if one.order in (2, 6) and not one.is_normal]
    weights = {name: 0.01 * rng.normal(size=(24, len(chosen))) for name in ("W_a", "W_b")}
    for i, subgroup in enumerate(chosen):
        for name, cosets in ("W_a", subgroup.right_cosets), ("W_b", subgroup.left_cosets):
            weights[name][cosets, i] += (
                rng.permutation(len(cosets))[:, None] * (-1) ** cosets[:, :1]
            )
    result = gs.analyze(
        weights | {"W_U": rng.normal(size=(len(chosen), 24))}, group=group, as_is=True
    )
    for fact, subgroup in zip(result.neurons, chosen, strict=True):
        assert (
            group.subgroups[fact.left.subgroup] is group.subgroups[fact.right.subgroup] is subgroup
        )
        values = weights["W_a"][subgroup.right_cosets, fact.neuron]
        assert fact.left.unexplained == pytest.approx(values.var(1).mean() / values.var())
        assert fact.left.concentration == pytest.approx(
            values.var(1, ddof=1).sum() / values.var(ddof=1)
        )


@pytest.mark.parametrize(("name", "dim"), [("S4", 3), ("C7", 2), ("Q8", 4)])
def test_rank_one_and_alignment_for_every_type_of_irrep(name, dim):
    group, rng = gs.group(name), np.random.default_rng(0)
    irrep = next(one for one in group.irreps if one.dim == dim)
    u, v, w = rng.normal(size=(3, 300, dim))
    left, right, out = (
        np.einsum("ki,gij,kj->gk", x, irrep.matrices, y) for x, y in [(u, v), (v, w), (u, w)]
    )
    weights = {"W_a": left, "W_b": right, "W_U": out.T}
    for fact in gs.analyze(weights, group=group, as_is=True, activation="square").neurons:
        assert (fact.rank_one, fact.alignment) == pytest.approx((1, 1))
