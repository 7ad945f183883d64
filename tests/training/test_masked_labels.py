"""Sequences of several lengths, with labels at some positions, against a plain float64 loss."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from grokscope.models.transformer import Transformer
from grokscope.runs import Checkpoint
from grokscope.spec import OwnParts, RunSpec
from grokscope.training.building import build_model
from grokscope.training.data import DrawnBatches, Sequences
from grokscope.training.engine import make_engine, make_engines
from grokscope.training.hardware import Hardware

VOCABULARY, WIDTH = 7, 9
SETTINGS = {
    "model": "transformer",
    "task": "any",
    "engine": "torch",
    "steps": 9,
    "stops_early": False,
    "d_model": 24,
    "d_mlp": 40,
    "layers": 2,
    "heads": 2,
    "d_head": 6,
    "layer_norm": True,
    "bias": True,
    "lr": 1e-2,
    "weight_decay": 0.1,
    "beta1": 0.0,
    "batch_size": 6,
}
CPU = Hardware("torch", "cpu", 1)


def draw(seed, step, sets, size=6):
    rng = np.random.default_rng([seed, step])
    width = rng.integers(4, WIDTH + 1)
    tokens, labels = rng.integers(VOCABULARY, size=(2, size, width))
    ends = rng.integers(1, width, size=(size, 1))
    asked = (np.arange(width) < ends) & (rng.random(tokens.shape) < 0.5) | (
        np.arange(width) == ends
    )
    if sets:
        members = (rng.random((size, width, VOCABULARY)) < 0.4) | np.eye(VOCABULARY, dtype=bool)[
            labels
        ]
        return Sequences(tokens, members & asked[..., None])
    return Sequences(tokens, np.where(asked, labels, -100))


def batches(sets, seed=0):
    return DrawnBatches(
        draw=lambda step: draw(seed, step, sets),
        sample=lambda test: [draw(99, test, sets, 50), draw(98, test, sets, 10)],
        batch_size=6,
        classes=VOCABULARY,
        width=WIDTH,
        first_label=0,
        spare_positions=5,
    )


def begin(spec, data):
    model = build_model(spec, OwnParts(), data)
    weights = {name: w.numpy().copy() for name, w in model.state_dict().items()}
    state = {name: np.stack([w, 0 * w, 0 * w]) for name, w in weights.items()}
    return model.double(), Checkpoint(0, state, (), {})


def plain_scores(model, batch, starts=None):
    """Run each sequence alone. Return the mean loss, and the share that is wholly right."""
    losses, right = [], []
    for i, length in enumerate(batch.lengths):
        hooks = []
        if starts is not None:
            rows = model.pos_embed["W_pos"][None, starts[i] : starts[i] + length]
            hooks = [("hook_pos_embed", lambda _, hook, rows=rows: rows)]
        logits = model.run_with_hooks(
            torch.tensor(batch.tokens[i : i + 1, :length]), fwd_hooks=hooks
        )
        logits, labels = (
            logits[0, batch.asked[i, :length]],
            torch.tensor(batch.labels[i, batch.asked[i]]),
        )
        if labels.ndim == 2:
            each = functional.binary_cross_entropy_with_logits(
                logits, labels.double(), reduction="none"
            )
            losses.append(each.mean(1))
            right.append(bool(((logits > 0) == labels).all()))
        else:
            losses.append(functional.cross_entropy(logits, labels, reduction="none"))
            right.append(bool((logits.argmax(1) == labels).all()))
    return torch.cat(losses).mean(), np.mean(right)


@pytest.mark.parametrize("engine", ["torch", "fused"])
@pytest.mark.parametrize(
    ("sets", "settings"),
    [
        (False, {}),
        (True, {"activation": "gelu", "positions": "none"}),
        (False, {"activation": "gelu_new", "positions": "rotary", "d_head": 7}),
        (False, {"positions": "shifted", "tied_embeddings": True}),
        (True, {"positions": "shifted", "tied_embeddings": True, "layers": 1, "d_mlp": 0}),
    ],
)
def test_gradients_and_scores_are_those_of_each_sequence_alone(engine, sets, settings):
    spec, data = RunSpec.from_preset(SETTINGS | {"engine": engine}, settings), batches(sets)
    model, start = begin(spec, data)
    trainer = make_engine(spec, data, start, CPU)
    with torch.no_grad():
        scores = [[*map(float, plain_scores(model, one))] for one in data.sample(True)]
    assert trainer.evaluate("test") == pytest.approx(np.average(scores, 0, [50, 10]), abs=1e-5)

    starts = data.random_starts(data.draw(0), 0) if spec.positions == "shifted" else None
    plain_scores(model, data.draw(0), starts)[0].backward()
    trainer.advance(1)
    for (
        name,
        weights,
    ) in model.named_parameters():  # with beta1 = 0, the first moment is the gradient
        np.testing.assert_allclose(trainer.state()[name][1], weights.grad, atol=2e-6, err_msg=name)


@pytest.mark.parametrize("sets", [False, True])
def test_seeds_trained_together_may_differ_in_width(sets):
    spec = RunSpec.from_preset(SETTINGS, {"positions": "shifted"})
    datasets, start = [batches(sets, seed) for seed in (1, 2)], begin(spec, batches(sets))[1]
    assert datasets[0].draw(0).tokens.shape != datasets[1].draw(0).tokens.shape
    together, advance = make_engines(spec, datasets, [start, start], CPU)
    advance([0, 1], 1)
    for member, data in zip(together, datasets, strict=True):
        (alone := make_engine(spec, data, start, CPU)).advance(1)
        for name, stack in alone.state().items():
            np.testing.assert_allclose(member.state()[name][1], stack[1], atol=1e-6)


def test_an_own_loss_sees_only_what_is_asked():
    spec, data, seen = RunSpec.from_preset(SETTINGS, {"loss": "custom"}), batches(False), []

    def loss(logits, labels):
        seen.append(labels.tolist())
        return functional.cross_entropy(logits, labels)

    make_engine(spec, data, begin(spec, data)[1], CPU, parts=OwnParts(loss=loss)).advance(1)
    assert seen == [data.draw(0).labels[data.draw(0).asked].tolist()]


def test_shifted_sequences_reach_every_position_and_stay_inside():
    data = replace(batches(False), spare_positions=3)
    drawn = [
        (data.random_starts(one, step), one.lengths)
        for step in range(60)
        for one in [data.draw(step)]
    ]
    starts, lengths = np.hstack(drawn)
    assert (starts.min(), (starts + lengths).max()) == (0, WIDTH + 3)


def test_rotary_scores_depend_on_the_distance_alone():
    model = Transformer(5, n_ctx=None, d_model=16, heads=2, d_head=8, rotary=True)
    _, cache = model.run_with_cache(torch.zeros(1, 6, dtype=torch.long))
    scores = cache["blocks.0.attn.hook_attn_scores"][0]
    torch.testing.assert_close(scores[:, 1:, 1:], scores[:, :-1, :-1])
    assert (scores[:, 5, 0] - scores[:, 5, 4]).abs().max() > 1e-3


def test_rotary_positions_multiply_by_a_complex_phase():
    attn = Transformer(5, n_ctx=None, d_model=8, heads=1, d_head=4, rotary=True).layers[0].attn
    turned = attn.rotate(torch.tensor([1.0, 2, 3, 4]).expand(7, 1, 4))[:, 0].numpy()
    expected = np.array([1 + 3j, 2 + 4j]) * np.exp(1j * np.outer(range(7), [1, 1 / 100]))
    np.testing.assert_allclose(turned[:, :2] + 1j * turned[:, 2:], expected, atol=1e-5)


def test_a_tied_model_stores_its_embedding_once_and_stays_tied():
    model = Transformer(5, n_ctx=4, d_model=8, tied_embeddings=True, norm_eps=0.1, layer_norm=True)
    copy, tokens = model.with_weights(model.state_dict()).double(), torch.tensor([[1, 4, 2]])
    assert "unembed.W_U" not in copy.state_dict()
    assert torch.equal(copy.W_U, copy.W_E.T)
    torch.testing.assert_close(copy(tokens).float(), model(tokens))


@pytest.mark.slow
def test_transformer_lens_agrees_on_a_tied_model_with_another_eps():
    pytest.importorskip("transformer_lens")
    options = {"tied_embeddings": True, "norm_eps": 0.1, "activation": "gelu_new"}
    model = Transformer(9, n_ctx=6, d_model=16, d_head=4, d_mlp=8, layer_norm=True, **options)
    tokens = torch.tensor([[3, 1, 4, 1, 5, 8]])
    torch.testing.assert_close(model.to_transformer_lens()(tokens), model(tokens))
