"""What is asked about a model, because its answers cannot settle it."""

import json
import random
import re
import shlex
from functools import partial

import pytest
import torch
from helpers import all_pairs
from interop.architectures import (
    ACTIVATIONS,
    ORDER,
    PAIRS,
    RARER,
    Attentive,
    Perceptron,
    drawn,
    trained,
)
from interop.support import KNOWN, S4
from torch import nn

import grokscope as gs

SLOW = pytest.mark.slow


def true_hints(model):
    """What the module's author would answer to any question."""
    parts = model.parts
    if isinstance(model, Perceptron):
        pooling = parts["combine"] if parts["combine"] == "mean" else "sum"
        return {"activation": parts["function"], "pooling": pooling, "last_activation": True}
    return {
        "activation": parts["function"],
        "pooling": parts["pool"],
        "heads": parts["count"],
        "causal": parts["is_masked"],
        "norm_first": parts["is_pre"],
        "rms_norm": parts["norm"] == "rms",
        "template": ["a b", "a b 11", "a 12 b 11"][parts["specials"]],
        **dict.fromkeys(("layer_norm", "scaled_embedding"), False),
        "attention_scale": "d_head",
    }


def loss_or_refusal(weights, **hints):
    try:
        return gs.analyze(weights, **hints).loss.all
    except gs.GrokscopeError as error:
        return str(error)


@pytest.mark.parametrize(
    ("seed", "kind"),
    [
        *((seed, Perceptron) for seed in range(6)),
        *(pytest.param(seed, Perceptron, marks=SLOW) for seed in range(6, 30)),
        *(pytest.param(seed, Attentive, marks=SLOW) for seed in range(6)),
    ],
)
def test_bare_weights_give_the_modules_own_loss_or_a_question(seed, kind):
    rng = random.Random(seed)
    if kind is Perceptron:
        combine = rng.choice(["concatenate", "sum", "mean", "separate", "one-hot"])
        model = drawn(seed, kind, combine=combine, function=rng.choice([*ACTIVATIONS, *RARER]))
    else:
        model = drawn(seed, kind, pool=rng.choice(["last", "last", "mean", "sum"]))
    task = rng.choice(["a+b", "a+b", "a-b", "a*b", "a^2+a*b+b"]) + f" mod {ORDER}"
    labels = torch.tensor(gs.task(task).values).long().flatten()
    seen = torch.tensor(rng.sample(range(ORDER**2), rng.choice([ORDER**2, 100])))
    trained(model, rng.choice([80, 300, 300]), labels, seen)
    weights = dict(rng.sample([*model.state_dict().items()], len(model.state_dict())))
    truth = pytest.approx(
        float(nn.functional.cross_entropy(model(PAIRS), labels)), rel=5e-3, abs=1e-6
    )

    outcomes = [
        loss_or_refusal(weights, task=task),
        loss_or_refusal(weights, task=task, activation=model.parts["function"]),
        loss_or_refusal(weights, task=task, train_split=seen, **true_hints(model)),
    ]
    for outcome in outcomes:
        assert outcome == truth or str(outcome).startswith("Could not reconstruct"), model.parts
    assert "Several readings fit" not in str(outcomes[-1]) or "--wiring" in outcomes[-1]


def test_each_flag_in_the_question_gives_the_figure_beside_it(cli):
    torch.save(trained(drawn(0, Perceptron, combine="separate", widths=[48])).state_dict(), "w.pt")
    status, _, question = cli("analyze", "w.pt", "--group=C11")
    offered = re.findall(r"(--activation \w+): .* loss (\S+)", question)
    assert (status, len(offered) > 2) == (2, True)
    for flag, loss in offered[:3]:
        out = cli("analyze", "w.pt", "--group=C11", "--json", *shlex.split(flag))[1]
        assert f"{json.loads(out)['loss']['all']:.2g}" == loss


def test_a_reading_that_scores_better_is_not_taken():
    """With a ReLU these neurons get many pairs right, and as squares all of them."""
    weights = {"W_a": KNOWN.W_a, "W_b": KNOWN.W_b, "W_U": KNOWN.W_U}
    with pytest.raises(
        gs.GrokscopeError, match=r"(?s)--activation relu.*--activation square: 100%"
    ):
        gs.analyze(weights, group=S4)


def test_names_that_fix_the_activation_need_no_question(grokked):
    ours = grokked.model.state_dict()
    theirs = {"W_x": ours["W_left"], "W_y": ours["W_right"], "W": ours["W_in"], "W_U": ours["W_U"]}
    assert gs.analyze(theirs).loss.all == pytest.approx(grokked.analysis.loss.all)
    with pytest.raises(gs.GrokscopeError, match="--activation gelu"):
        gs.analyze(ours)


def test_names_that_say_which_input_is_which_are_followed():
    inverses = torch.tensor(S4.inverses)
    left, right = KNOWN.W_a, KNOWN.W_b[inverses]  # a times the inverse of b
    table = S4.table[:, S4.inverses]
    named = {"emb_left": left, "emb_right": right, "out": KNOWN.W_U}
    hints = {"task": gs.task(table.T), "activation": "square", "pooling": "sum"}
    assert gs.analyze(named, **hints).accuracy.all < 0.9
    hints["task"] = gs.task(table)
    unnamed = {"emb_row": left, "emb_col": right, "out": KNOWN.W_U}
    with pytest.raises(gs.GrokscopeError, match=r"(?s)--wiring 0: .*--wiring 1: "):
        gs.analyze(unnamed, **hints)
    assert gs.analyze(unnamed, wiring=1, **hints).accuracy.all == 1


class WithSpareLogit(nn.Module):
    """Its last logit stands for no element, and wins where a is below `limit`."""

    def __init__(self, limit):
        super().__init__()
        self.inner, self.limit = KNOWN, nn.Buffer(torch.tensor(limit))

    def forward(self, pairs):
        logits = self.inner(pairs)
        spare = logits.amax(1) + torch.where(pairs[:, 0] < self.limit, 5, -50)
        return torch.cat([logits, spare[:, None]], 1)


@pytest.mark.parametrize("hints", [{"group": S4}, {"group": S4, "as_is": True}, {}])
def test_a_winning_logit_outside_the_answers_is_wrong_unless_it_does_not_count(hints):
    with pytest.raises(gs.GrokscopeError, match=r"gets 75\.0% of 576 .* --output-offset 0"):
        gs.analyze(WithSpareLogit(6), **hints)
    assert gs.analyze(WithSpareLogit(6), output_offset=0, **hints).accuracy.all == 1


def test_curves_count_such_a_logit_as_wrong():
    earlier = {step: WithSpareLogit(limit) for step, limit in enumerate([18, 6, 0])}
    study = gs.study(earlier[2], group=S4, checkpoints=earlier)
    assert study.history.all_accuracy.tolist() == [0.25, 0.75, 1]
    model = WithSpareLogit(12)
    monitor = gs.Monitor(model, task=S4, train_split=all_pairs(24)[: 12 * 24])
    row = monitor.record(0)
    assert (row["train_accuracy"], row["test_accuracy"]) == (0, 1)
    with pytest.raises(gs.GrokscopeError, match="output_offset=0"):
        monitor.study().analysis  # noqa: B018


def test_the_loss_counts_every_logit_unless_the_user_says_which():
    def logits(pairs):  # the spare logit is never the highest, but it is close
        inner = KNOWN(pairs)
        return torch.cat([inner, inner.amax(1, keepdim=True) - 1], 1)

    pairs, labels = all_pairs(24), torch.tensor(gs.group(S4).table).flatten().long()
    true = float(nn.functional.cross_entropy(logits(pairs), labels))
    study = gs.study(logits, group=S4, as_is=True, checkpoints={0: logits})
    assert [study.analysis.loss.all, *study.history.all_loss] == pytest.approx([true] * 2, 1e-4)
    assert gs.analyze(logits, group=S4, as_is=True, output_offset=0).loss.all < true - 0.1


class WithOperator(torch.nn.Module):
    """It adds mod 11 with or without the token 11, whose embedding disturbs the logits."""

    def __init__(self, is_trained):
        super().__init__()
        draw = partial(torch.randn, generator=torch.Generator().manual_seed(1))
        self.embed = torch.nn.Embedding.from_pretrained(draw(12, 16))
        self.noise = draw(16, 11) * (5 if is_trained else 0.05)
        self.harmless = self.embed.weight[11] * is_trained + 0.005

    def forward(self, tokens):
        disturbance = (self.embed(tokens) - self.harmless) * (tokens == 11)[..., None]
        size = 4 + (tokens == 11).sum(1, keepdim=True)
        return (
            size * torch.eye(11)[tokens[:, [0, -1]].sum(1) % 11] + disturbance.sum(1) @ self.noise
        )


def test_a_token_whose_embedding_was_trained_is_known_to_be_in_the_input():
    assert "tokens a 11 b," in gs.analyze(WithOperator(True), group="C11").details
    with pytest.raises(gs.GrokscopeError, match="--template 'a b'"):
        gs.analyze(WithOperator(False), group="C11")
