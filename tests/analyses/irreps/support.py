"""Networks whose mechanism is known, for the tests of the accounts and the certificate."""

import itertools

import numpy as np
import torch

import grokscope as gs
from grokscope.analyses.assembler import Assembler
from grokscope.analyses.irreps.spectrum import Spectrum
from grokscope.analyses.irreps.whole.activation_means import ActivationMeans
from grokscope.analyses.subject import TableSubject
from grokscope.models.folded import freeze
from grokscope.models.network import Activations, Network
from grokscope.tasks.registry import parse_task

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


def analysed(network, task, train_mask=None, *, deep=False):
    """The analysis of a `Network`, with no search for its layout or its numbering."""
    subject = TableSubject(parse_task(task), network, train_mask)
    return Assembler(subject.task).explain(subject, None, [], deep=deep)


def explain(circuit):
    return analysed(circuit.network, circuit.table, circuit.train_mask)


def concluded(result, subject):
    """Write the sentences for fields that a test has made up."""
    analysers = Assembler(subject.task).that_ran(result)
    claims = [one.claims(result, subject, None) for one in analysers]
    headline = [one.headline for one in claims if one.headline][-1]
    findings = [finding for one in claims for finding in one.findings]
    return result.model_copy(update={"headline": headline, "findings": findings})


def lead(logits, answers):
    """By how much each row's right logit exceeds the highest wrong one."""
    right = logits.gather(1, answers[:, None])[:, 0]
    return right - logits.scatter(1, answers[:, None], -torch.inf).amax(1)
