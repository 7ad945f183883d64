"""Any module or function from tokens to logits gets its own accuracy."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gpts import GPT, TOKENS, WIDTH, built, examples
from torch import nn

import grokscope as gs


class Recurrent(nn.Module):
    def __init__(self, output=lambda logits: logits, *, batch_first=True, both_ways=False):
        super().__init__()
        self.embed, self.drop, self.output = nn.Embedding(TOKENS, 8), nn.Dropout(0.5), output
        self.rnn = nn.GRU(8, 8, batch_first=batch_first, bidirectional=both_ways)
        self.head = nn.Linear(16 if both_ways else 8, TOKENS)

    def logits(self, tokens):
        return self.head(self.drop(self.rnn(self.embed(tokens))[0]))

    def forward(self, tokens):
        return self.output(self.logits(tokens))


class FixedContext(Recurrent):
    def __init__(self, width):
        super().__init__()
        self.positions = nn.Parameter(torch.zeros(width, TOKENS))

    def forward(self, tokens):
        return self.logits(tokens) + self.positions


def study(model, given, **options):
    return gs.study(model, task=gs.sequences(**given), **options)


@pytest.mark.parametrize(
    "output",
    [
        lambda x: x,
        lambda x: (x, None),
        lambda x: (x.sum(), x),
        lambda x: {"logits": x},
        lambda x: SimpleNamespace(logits=x),
        lambda x: x.mT,
        lambda x: x.transpose(0, 1),
        lambda x: x[:, -1],
        lambda x: x[:, -1:],
    ],
)
def test_the_logits_are_found_in_any_output_and_dropout_is_off(output):
    model = built(Recurrent, output)
    given, state = examples(model.logits, wrong=30), torch.get_rng_state()
    assert study(model.train(), given).analysis.accuracy.all == 0.85
    assert model.training
    assert torch.equal(state, torch.get_rng_state())


def test_a_plain_recurrent_module_stays_as_it_is():
    model = built(Recurrent)
    assert type(study(model, examples(model)).analysed.subject.model) is Recurrent


def test_a_module_that_takes_positions_first():
    model = built(Recurrent, batch_first=False)
    given = examples(lambda tokens: model(tokens.T).transpose(0, 1), wrong=30)
    assert study(model, given).analysis.accuracy.all == 0.85


@pytest.mark.parametrize("width", [WIDTH, 20])
def test_a_fixed_context_is_filled(width):
    model = built(FixedContext, width)
    given = examples(lambda x: model.logits(x) + model.positions[:WIDTH], wrong=30)
    found = study(model, given)
    assert found.analysis.accuracy.all == 0.85
    assert found.analysed.subject.model(torch.zeros(2, 3).long()).shape == (2, 3, TOKENS)


def test_a_classifier_of_whole_sequences():
    model = built(nn.Sequential, nn.Embedding(TOKENS, 2), nn.Flatten(), nn.Linear(18, TOKENS))
    given = examples(lambda x: model(x)[:, None].expand(-1, WIDTH, -1), 30, asked=slice(-1, None))
    assert study(model, given).analysis.accuracy.all == 0.85


def test_functions_of_tensors_and_of_arrays():
    table = np.random.default_rng(0).normal(size=(TOKENS, TOKENS))
    given = examples(lambda tokens: torch.from_numpy(table)[tokens], wrong=30)
    for function in lambda x: torch.from_numpy(table)[x], lambda x: table[x.astype(int)]:
        assert study(function, given).analysis.accuracy.all == 0.85


@pytest.mark.parametrize("is_nano", [False, True])
def test_a_gpt_becomes_our_transformer_only_if_its_logits_are_equal(is_nano):
    model = built(GPT, is_nano=is_nano)
    found = study(model.train(), examples(model.eval().logits, wrong=30))
    assert found.analysis.accuracy.all == 0.85
    assert type(found.analysed.subject.model) is gs.Transformer

    given = examples(model.logits)
    rare = torch.from_numpy(given["tokens"][101])
    model.transformer.wte.register_forward_hook(
        lambda _, x, out: out * (1 - 2 * (x[0][:, :4] == rare[:4]).all(1).float())[:, None, None]
    )
    found = study(model, given)
    assert type(found.analysed.subject.model) is not gs.Transformer
    assert 0.95 < found.analysis.accuracy.all < 1


def test_a_model_cannot_copy_its_answers_from_later_tokens():
    tokens = np.random.default_rng(0).integers(TOKENS, size=(100, WIDTH + 1))
    given = {"tokens": tokens[:, :-1], "targets": tokens[:, 1:].copy()}
    given["targets"][:, -1] = -100
    result = study(lambda x: torch.eye(TOKENS)[x.roll(-1, 1)], given).analysis
    assert result.accuracy.all < 0.05
    assert "run on each prefix" in result.details


def test_a_spare_logit_that_is_positive_makes_a_set_wrong():
    tokens = np.arange(3)[:, None].repeat(2, 1)
    given = {"tokens": tokens, "targets": np.eye(3, dtype=bool)[tokens]}
    table = torch.tensor([[1.0, -1, -1, -1], [-1, 1, -1, -1], [-1, -1, 1, 1]])
    assert study(lambda x: table[x], given).analysis.accuracy.all == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (built(GPT, is_nano=False, tokens=5), "token 5, and the model's tokens are 0 to 4"),
        (built(GPT, is_nano=True, context=6), "takes up to 6 tokens"),
        (built(Recurrent, lambda x: x[..., :3]), "logits only for 0 to 2"),
        (built(Recurrent, lambda x: x * torch.nan), "NaN"),
        (built(Recurrent, nn.functional.dropout), "other logits each time"),
        (built(nn.Linear, 2, 2), "does not turn tokens of shape"),
    ],
)
def test_a_model_that_does_not_suit_the_examples_is_refused(model, words):
    with pytest.raises(gs.GrokscopeError, match=words):
        study(model, examples(lambda x: torch.eye(TOKENS)[x]))


def test_our_numbering_of_a_tasks_tokens_is_never_adjusted():
    def running_sum(first):
        return lambda tokens: torch.eye(9)[((tokens - first).cumsum(1) % 5) + first]

    assert gs.analyze(running_sum(0), task="running C5", length=6).accuracy.all == 1
    with pytest.raises(gs.GrokscopeError, match=r"(?s)number its tokens.*is itself.*examples\.npz"):
        gs.analyze(running_sum(2), task="running C5", length=6)
    result = gs.analyze(running_sum(2), task="running C5", length=6, as_is=True)
    assert result.accuracy.all == 0
    assert "if it numbers its tokens as we do" in str(result)


def test_checkpoints_of_a_module():
    model = built(GPT, is_nano=True)
    early = {name: w * 0 for name, w in model.state_dict().items()}
    found = study(model, examples(model.logits, wrong=30), checkpoints={0: early, 5: model})
    assert found.history.all_accuracy.tolist() == pytest.approx([0, 0.85], abs=0.03)
