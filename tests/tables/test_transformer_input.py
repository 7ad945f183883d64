"""The settings `positions` and `template`."""

import pytest
import torch

import grokscope as gs

SMALL = {"model": "transformer", "d_model": 16, "d_head": 4, "d_mlp": 16, "steps": 4, "quiet": True}


@pytest.mark.parametrize(
    ("settings", "n_ctx", "is_symmetric"),
    [
        ({}, 3, False),
        ({"positions": "none"}, None, True),
        ({"positions": "none", "template": "a op b"}, None, False),
        ({"positions": "learned", "preset": "power"}, 4, False),
    ],
)
def test_which_transformers_see_the_order_of_their_inputs(settings, n_ctx, is_symmetric, tmp_path):
    run = gs.train("a^3+a*b mod 5", out=tmp_path / "run", engine="torch", **SMALL, **settings)
    run = gs.load(run.path)
    logits = run.circuit.network.run(torch.tensor([1, 3]), torch.tensor([3, 1])).logits
    assert run.model.n_ctx == n_ctx
    assert torch.allclose(*logits, atol=1e-6) == is_symmetric


@pytest.mark.slow
@pytest.mark.parametrize("template", ["a b =", "a op b"])
def test_both_engines_train_alike_without_positions(template, tmp_path):
    settings = SMALL | {"positions": "none", "template": template}
    one, other = (
        gs.train("C13", out=tmp_path / engine, engine=engine, **settings).model.state_dict()
        for engine in ("torch", "fused")
    )
    torch.testing.assert_close(one, other, atol=1e-4, rtol=0)


def test_an_mlp_has_no_positions(tmp_path):
    with pytest.raises(gs.GrokscopeError, match="no setting positions"):
        gs.train("C5", positions="none", out=tmp_path)
