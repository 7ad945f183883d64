"""Recurrent networks that follow a given state machine, and inputs for them."""

import numpy as np
import torch
from torch import nn

from grokscope.analyses.subject import SequenceSubject
from grokscope.tasks.sequences.examples import NOT_ASKED, Samples, SequenceExamples


class Follower(nn.Module):
    """An RNN with a neuron for each pair of a state and the token that was read in it.

    So its hidden state takes many more values than the machine has states. `logits` are by state.
    """

    def __init__(self, table, logits):
        super().__init__()
        table, (states, self.tokens) = torch.as_tensor(np.array(table)), np.shape(table)
        leads_to = torch.eye(states)[table.flatten()]
        self.rnn = nn.RNN(self.tokens, 1 + table.numel(), nonlinearity="relu")
        self.requires_grad_(False)
        for weights in self.parameters():
            weights.zero_()
        leads_to = torch.cat([torch.eye(states)[:1], leads_to])  # neuron 0 is on at the start
        self.rnn.weight_hh_l0[1:] = leads_to.T.repeat_interleave(self.tokens, 0)
        self.rnn.weight_ih_l0[1:] = torch.eye(self.tokens).repeat(states, 1)
        self.rnn.bias_ih_l0[:] = -1
        self.readout = leads_to @ torch.as_tensor(np.array(logits)).float()

    def forward(self, tokens):
        start = torch.eye(len(self.readout))[0].repeat(1, len(tokens), 1)
        hidden, _ = self.rnn(torch.eye(self.tokens)[tokens.T], hx=start)
        return hidden.transpose(0, 1) @ self.readout


def choosing(answers, vocabulary):
    return 10 * np.eye(vocabulary)[np.array(answers)]


def everywhere(vocabulary):
    """Random tokens, with an answer asked after each. The targets say nothing."""

    def draw(rng, count, length):
        tokens = rng.integers(vocabulary, size=(count, length))
        return SequenceExamples(tokens, np.zeros_like(tokens))

    return draw


def prompted(rng, count, length):
    """The token 3, some bits, and the token 2, at which the answer is asked."""
    tokens, ends = rng.integers(2, size=(count, length + 2)), rng.integers(2, length + 2, count)
    tokens[:, 0], tokens[range(count), ends] = 3, 2
    return SequenceExamples(tokens, np.where(tokens == 2, 0, NOT_ASKED))


def brackets(rng, count, length):
    """Token 0 opens a bracket and token 1 closes one. Sets are asked for."""
    tokens, depth = rng.integers(2, size=(count, length)), np.zeros(count, int)
    for column in tokens.T:
        column[depth == 0] = 0
        depth += 1 - 2 * column
    return SequenceExamples(tokens, np.ones((count, length, 2), bool))


def subject_of(model, draw, length=10, labels=(), count=400):
    rng = np.random.default_rng(0)
    parts = draw(rng, count, length), draw(rng, 200, length), draw(rng, 50, 2 * length)
    return SequenceSubject(None, model, given=Samples(*parts, labels=labels))
