"""Hand-built networks whose mechanisms are known, each with parts that do nothing."""

import numpy as np
import torch
from torch import nn
from torch.nn.functional import one_hot

import grokscope as gs
from grokscope.analyses.subject import SequenceSubject
from grokscope.api.experiments import Experiments
from grokscope.tasks.sequences.examples import Samples, SequenceExamples

P = 7


def linear(matrix, bias=0.0):
    layer = nn.utils.skip_init(nn.Linear, *matrix.shape)
    layer.weight.data, layer.bias.data = matrix.T.clone(), torch.full(matrix.shape[1:], bias)
    return layer.requires_grad_(False)


class Lookup(nn.Module):
    """Maps two one-hot vectors, side by side, to the one-hot vector of a function of them."""

    def __init__(self, function):
        super().__init__()
        x, y = torch.cartesian_prod(torch.arange(P), torch.arange(P)).T
        self.first = torch.cat([one_hot(x, P), one_hot(y, P)], 1).T.float()
        self.second = one_hot(function(x, y) % P, P).float()

    def forward(self, both):
        return (both @ self.first - 1).clamp(min=0) @ self.second


class SumThenProduct(nn.Module):
    """Computes (a + b) c. `mixed` holds the sum at an angle to c. `decoy` holds it in vain."""

    def __init__(self):
        super().__init__()
        generator = torch.Generator().manual_seed(0)
        mixing = torch.eye(2 * P) + torch.rand(2 * P, 2 * P, generator=generator) / 2
        self.inputs, self.answer = nn.Identity(), Lookup(torch.mul)
        self.total, self.decoy, self.other = map(Lookup, (torch.add, torch.add, torch.sub))
        self.mixed, self.unmixing = linear(mixing), mixing.inverse()

    def forward(self, tokens):
        a, b, c = self.inputs(one_hot(tokens, P).flatten(1).float()).chunk(3, 1)
        pair = torch.cat([a, b], 1)
        unused = self.decoy(pair) + self.other(pair)
        mixed = self.mixed(torch.cat([self.total(pair), c], 1))
        return 10 * self.answer(mixed @ self.unmixing) + 0 * unused


def induction(values=8, length=8):
    """Head 0.0 looks back one token, and 1.1 copies what followed the current token before.

    Head 0.1 attends to the first position, and 1.0 evenly. Both write where nothing reads.
    """
    token, previous, answer, spare = (slice(i * values, (i + 1) * values) for i in range(4))
    position, eye = slice(4 * values, None), torch.eye(values)
    sizes = {"d_model": 4 * values + length, "layers": 2, "heads": 2, "d_head": 8, "d_mlp": 0}
    model = gs.Transformer(values, n_ctx=length, **sizes).requires_grad_(False)
    for weights in model.parameters():
        weights.zero_()
    model.W_E[:, token], model.W_U[answer] = eye, 10 * eye
    model.pos_embed["W_pos"][:, position] = eye
    first, second = (block.attn for block in model.layers)
    first.W_Q[0, position], first.W_K[:, position] = 60 * eye.roll(-1, 1), eye
    first.W_Q[1, position, 0] = 60
    second.W_Q[1, token], second.W_K[1, previous] = 60 * eye, eye
    second.W_K[1, position.start] = -1  # the first token follows none
    first.W_V[:, token] = second.W_V[:, token] = eye
    first.W_O[0, :, previous] = second.W_O[1, :, answer] = eye
    first.W_O[1, :, spare] = second.W_O[0, :, spare] = eye
    return model


def induction_examples(count=1200):
    """Six or seven different tokens, and then one of them again. The answer is what followed it."""
    rng = np.random.default_rng(0)
    tokens, targets = np.zeros((count, 8), int), np.full((count, 8), -100)
    for i in range(count):
        row = rng.permutation(8)[: rng.integers(6, 8)]
        cue = rng.integers(len(row) - 1)
        tokens[i, : len(row) + 1], targets[i, len(row)] = [*row, row[cue]], row[cue + 1]
    return SequenceExamples(tokens, targets)


class Bench(Experiments):
    """The experiments of a study on a model of sequences, without the other analyses."""

    def __init__(self, model, examples, labels=()):
        samples = Samples(examples[::2], examples[1::2], labels=labels)
        self.analysed, self.subject = self, SequenceSubject(None, model, given=samples)
