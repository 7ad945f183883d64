"""Networks whose mechanism is known, for the tests of the accounts and the certificate."""

import itertools

import numpy as np
import torch

import grokscope as gs
from grokscope.analyses.irreps.circuit import Circuit
from grokscope.analyses.irreps.measure import explain
from grokscope.analyses.irreps.whole.activation_means import ActivationMeans
from grokscope.analyses.irreps.whole.spectrum import Spectrum
from grokscope.models.folded import freeze
from grokscope.models.network import Activations, Network

S5 = gs.group("S5")


def permutation_matrices():
    """S5's action on the cosets of S4."""
    cosets = next(one for one in S5.subgroups if one.order == 24).left_cosets
    place = np.empty(120, int)
    place[cosets] = np.arange(5)[:, None]
    return np.eye(5)[place[S5.table[:, cosets[:, 0]]]].transpose(0, 2, 1)


def wus_network(a):
    """One neuron for each pair of five vectors, with a margin of 1 if a's entries are 1 apart."""
    rho, vectors = permutation_matrices(), np.eye(5) - 1 / 5
    pairs = [*itertools.product(vectors, repeat=2)]
    return {
        "W_a": np.stack([b @ rho @ a for b, _ in pairs], 1),
        "W_b": np.stack([-np.array(a) @ rho @ other for _, other in pairs], 1),
        "W_U": np.stack([-b @ rho @ other for b, other in pairs]),
    }


def deep(model, group=S5, **hints):
    return gs.analyze(model, group=group, as_is=True, deep=True, **hints)


def accounts(result):
    return {one.name: one for one in result.accounts}


class FixedLogits(Network):
    """A network of which only the logits are known, as an array [a, b, c]."""

    def __init__(self, logits):
        self._logits = torch.tensor(logits)
        self.sizes, self.classes = logits.shape[:-1], logits.shape[-1]

    def run(self, *inputs):
        return Activations(self._logits[inputs])


def means_of(model, group):
    """The model's activation means, with its elements taken in the group's own order."""
    return ActivationMeans(freeze(model), Spectrum(gs.group(group)))


def analysed(network, group, train_mask=None, **options):
    """The analysis of a `Network`, with no search for its layout or its numbering."""
    return explain(Circuit(network, gs.group(group), train_mask, **options))


def lead(logits, answers):
    """By how much each row's right logit exceeds the highest wrong one."""
    right = logits.gather(1, answers[:, None])[:, 0]
    return right - logits.scatter(1, answers[:, None], -torch.inf).amax(1)
