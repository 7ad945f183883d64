"""Pruning a transformer to its paths."""

import numpy as np
import pytest
import torch
from hand_built_transformers import TOKENS, induction, lists, subject

from grokscope.analyses.base import Known
from grokscope.analyses.paths import graph
from grokscope.analyses.paths.analyser import PrunedPaths
from grokscope.analyses.paths.gated import Batch, Gated
from grokscope.analyses.paths.result import PathFields
from grokscope.models.transformer import Transformer


def measured(one):
    return PrunedPaths().measure(one, Known({}, None, False))


def small(**options):
    sizes = {"n_ctx": 16, "d_model": 16, "layers": 2, "heads": 2, "d_head": 8, "d_mlp": 16}
    return Transformer(TOKENS, **sizes | options).requires_grad_(False)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"layer_norm": True, "bias": True, "activation": "gelu"},
        {"n_ctx": None, "rotary": True, "d_mlp": 0, "tied_embeddings": True},
        {"n_ctx": None, "sinusoidal": True, "causal": False, "attention_rate": 0.5},
    ],
)
def test_with_every_gate_open_it_is_the_same_function(options):
    model, generator = small(**options), torch.Generator().manual_seed(0)
    for weights in model.parameters():  # biases start at zero, which would hide a lost one
        weights += 0.2 * torch.randn(weights.shape, generator=generator)
    examples = lists(list, 8, [3, 5], 0)
    tokens, is_asked = torch.tensor(examples.tokens), torch.tensor(examples.is_asked)
    gated = Gated(model, batch := Batch(tokens, torch.ones_like(is_asked), is_asked))
    logits = gated.logits(batch, torch.ones(len(gated.edges)))
    torch.testing.assert_close(logits, model(tokens)[is_asked], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("layers", "heads", "total"), [(1, 1, 15), (2, 1, 61), (1, 4, 45)])
def test_paths_are_counted_as_huang_et_al_count_them(layers, heads, total):
    edges = [x for one in graph.stages(small(layers=layers, heads=heads)) for x in one.edges]
    assert graph.count_paths(edges, keys_alone=True) == total


def test_any_edges_give_as_many_paths_as_are_counted():
    rng, edges = np.random.default_rng(0), [x for one in graph.stages(small()) for x in one.edges]
    for share in np.linspace(0.2, 1, 40):
        kept = graph.connected([x for x in edges if rng.random() < share], is_rotary=share > 0.6)
        listed = [*graph.paths(kept)]
        assert len({*listed}) == len(listed) == graph.count_paths(kept, keys_alone=False)


@pytest.mark.slow
def test_an_induction_circuit_keeps_exactly_its_true_paths():
    one = subject(induction(d_mlp=8))
    result = PathFields(**measured(one).fields)
    assert [(path.source, path.target) for path in result.paths.kept] == [
        ("query: position; key: position", "attention of head 0.1"),
        ("query: token; key: token via head 0.1", "attention of head 1.0"),
        ("token via head 1.0", "output"),
    ]
    assert result.paths.agreement == 1
    assert all(weights.requires_grad and weights.grad is None for weights in one.model.parameters())
    said = " ".join(PrunedPaths().claims(result, one, None).findings)
    assert "head 1.0 reads the token at its query, head 0.1 at its key" in said
    (figure,) = PrunedPaths().section(result, one, None, ()).figures["evidence"]
    assert len(figure.data) == 7


@pytest.mark.parametrize(
    ("options", "reason"),
    [({}, "neither right nor sure"), ({"layer_norm": True, "norm_first": False}, "no sum")],
)
def test_it_says_why_a_network_was_not_pruned(options, reason):
    found = measured(subject(small(**options)))
    assert not found.fields
    assert reason in found.notes[0]
