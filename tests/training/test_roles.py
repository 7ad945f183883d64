"""Which weights Muon and the embeddings' own rates get."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import grokscope as gs
from grokscope.experiment.plan import Plan
from grokscope.tasks.registry import parse_task
from grokscope.training.muon import Muon
from grokscope.training.optimizers import load_arrays, make_optimizers, to_arrays


class Bare(nn.Module):
    """Its own parameters come before its child's, with the unembedding first."""

    def __init__(self):
        super().__init__()
        self.out, self.rows, self.places = (
            nn.Parameter(torch.randn(shape)) for shape in [(5, 6), (6, 4), (2, 4)]
        )
        self.mix = nn.Linear(8, 5)

    def forward(self, x):
        hidden = self.mix((self.rows[x] + self.places).flatten(1)).relu()
        return (hidden @ self.out).log_softmax(-1)


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.mix, self.head = nn.Embedding(6, 4), nn.Linear(8, 4), nn.Linear(4, 6)
        self.head.weight = self.embed.weight

    def forward(self, x):
        return self.head(self.mix(self.embed(x).flatten(1)).relu())


class OneHot(nn.Module):
    def __init__(self):
        super().__init__()
        self.head, self.mix, self.first = nn.Linear(6, 6), nn.Linear(6, 6), nn.Linear(12, 6)

    def forward(self, x):
        x = self.first(functional.one_hot(x, 6).flatten(1).to(self.head.weight)).relu()
        return self.head(x + self.mix(x).relu())


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.head, self.embed, self.conv = nn.Linear(4, 6), nn.Embedding(6, 4), nn.Conv1d(4, 4, 2)
        self.block = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)

    def forward(self, x):
        return self.head(self.conv(self.block(self.embed(x)).mT)[..., 0])


def optimizers(task, path, **settings):
    setup = Plan.make(parse_task(task), settings, path, deep=False).setup
    model = setup.initial_model()
    return model, make_optimizers(setup.spec, model, setup.parts, setup.data)


def names(model, group):
    return {name for name, w in model.named_parameters() if id(w) in map(id, group["params"])}


HEADS = {f"blocks.0.attn.W_{one}" for one in "QKVO"}
BLOCK = {
    "self_attn.in_proj_weight",
    "self_attn.out_proj.weight",
    "linear1.weight",
    "linear2.weight",
}


@pytest.mark.parametrize(
    ("task", "settings", "hidden", "embeddings"),
    [
        ("S3", {"layers": 3, "bias": True}, {"W_in", "W_mid"}, {"W_left", "W_right"}),
        ("S3", {"shared_embedding": True}, {"W_in"}, {"W_E"}),
        ("running S3", {"model": "gru"}, {"rnn.weight_ih_l0", "rnn.weight_hh_l0"}, {"W_E"}),
        ("sort", {}, HEADS, {"embed.W_E", "pos_embed.W_pos"}),
        (
            "S3",
            {"model": "transformer", "bias": True},
            HEADS | {"blocks.0.mlp.W_in", "blocks.0.mlp.W_out"},
            {"embed.W_E", "pos_embed.W_pos"},
        ),
        ("S3", {"model": Bare}, {"mix.weight"}, {"rows", "places"}),
        ("S3", {"model": Tied}, {"mix.weight"}, {"embed.weight"}),
        ("S3", {"model": OneHot}, {"mix.weight"}, {"first.weight"}),
        (
            "S3",
            {"model": Layers},
            {"conv.weight", *(f"block.{n}" for n in BLOCK)},
            {"embed.weight"},
        ),
    ],
)
def test_muon_gets_exactly_the_hidden_matrices(task, settings, hidden, embeddings, tmp_path):
    model, (muon, adam) = optimizers(task, tmp_path, optimizer="muon", **settings)
    assert names(model, muon.param_groups[0]) == hidden
    rest, looked_up = (names(model, group) for group in adam.param_groups)
    assert looked_up == embeddings
    assert rest == dict(model.named_parameters()).keys() - hidden - embeddings
    assert model.training


def test_a_bare_embedding_gets_its_own_rate(tmp_path):
    model, (adam,) = optimizers("S3", tmp_path, model=Bare, embed_lr=0.5)
    assert [names(model, group) for group in adam.param_groups if group["lr"] == 0.5] == [
        {"rows", "places"}
    ]


def test_a_model_with_no_hidden_matrix_is_refused(tmp_path):
    def linear():
        return nn.Sequential(nn.Embedding(6, 4), nn.Flatten(), nn.Linear(8, 6))

    with pytest.raises(gs.GrokscopeError, match="none was found"):
        optimizers("S3", tmp_path, optimizer="muon", model=linear)


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="it came with PyTorch 2.9")
def test_stacks_and_kernels_move_as_pytorchs_muon_moves_their_matrices():
    rng, rates = np.random.default_rng(0), {"lr": 0.1, "weight_decay": 0.5, "momentum": 0.9}
    stack, kernel = nn.Parameter(torch.ones(2, 9, 4)), nn.Parameter(torch.ones(3, 4, 2))
    apart = [nn.Parameter(torch.ones(shape)) for shape in [(9, 4), (9, 4), (3, 8)]]
    ours = Muon([stack, kernel], [kernel], **rates)
    theirs = torch.optim.Muon(apart, adjust_lr_fn="match_rms_adamw", **rates)
    for _ in range(3):
        for weights in stack, kernel:
            weights.grad = torch.tensor(rng.normal(size=weights.shape), dtype=torch.float32)
        for weights, gradient in zip(apart, [*stack.grad, kernel.grad.flatten(1)], strict=True):
            weights.grad = gradient.clone()
        ours.step()
        theirs.step()
    torch.testing.assert_close([*stack, kernel.flatten(1)], apart, atol=0.01, rtol=0)  # bfloat16


@pytest.mark.parametrize("shape", [(2, 2), (3, 70), (2, 3, 20, 9), (130, 150), (256, 64)])
def test_compiled_muon_against_float64(shape):
    rng, rates = np.random.default_rng(0), {"lr": 0.1, "weight_decay": 0.5, "momentum": 0.9}
    fast, exact = (nn.Parameter(torch.ones(shape, dtype=x)) for x in (torch.float32, torch.float64))
    both = Muon([fast], [], compiled=True, **rates), Muon([exact], [], **rates)
    for size in 0, 1e-9, 1, 1e3:
        exact.grad = torch.tensor(size * rng.normal(size=shape))
        fast.grad = exact.grad.float()
        for muon in both:
            muon.step()
        torch.testing.assert_close(fast.double(), exact, atol=1e-5, rtol=0)


def test_a_state_for_other_matrices_is_refused():
    def stepped(*shape):
        (weights := nn.Parameter(torch.ones(shape))).grad = torch.ones(shape)
        (muon := Muon([weights], [], lr=0.1, weight_decay=0, momentum=0.9)).step()
        return [muon]

    with pytest.raises(gs.GrokscopeError, match="cannot go on"):
        load_arrays(stepped(2, 3), to_arrays(stepped(3, 3)))
