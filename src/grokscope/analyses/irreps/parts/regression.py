"""The characters' fit to the logits of one part of a table, where they need not be orthogonal."""

from dataclasses import replace

import numpy as np
import torch

from grokscope.analyses.causal.edits import LOGITS, Add, Replace, Rows
from grokscope.analyses.causal.engine import run, score
from grokscope.analyses.irreps.characters import Characters
from grokscope.analyses.irreps.obstacles import find_obstacle
from grokscope.analyses.irreps.parts.parts import Part
from grokscope.analyses.irreps.results.parts import CharacterFit
from grokscope.models.network import Network


class Regression:
    def __init__(self, network: Network, part: Part) -> None:
        self._network, self._predictions = network, part.predictions
        examples, classes = part.examples(), torch.from_numpy(part.logits).long()
        targets = torch.searchsorted(classes, examples.targets)
        self._examples = replace(examples, targets=targets, classes=classes)
        logits = run(network, self._examples).double()
        logits -= logits.mean(1, keepdim=True)

        # Cells with the same result have the same predictions, so their sums are enough.
        results = part.results.flat[part.sample]
        self._rows = torch.from_numpy(np.unique(results, return_inverse=True)[1])
        sums = torch.zeros_like(part.predictions[0]).index_add_(0, self._rows, logits)
        weighted = (part.predictions * self._rows.bincount().double().sqrt()[:, None]).flatten(1)
        self.characters = Characters(
            [irrep.name for irrep in part.group.irreps],
            weighted @ weighted.T,
            part.predictions.flatten(1) @ sums.flatten(),
            logits.square().sum(),
        )

    def fit(self, tested: list[str]) -> CharacterFit:
        characters = self.characters
        fitted = torch.tensordot(characters.weights(tested), self._predictions, 1)[self._rows]
        edits = [Replace(LOGITS, Rows(fitted, "example"))], [Add(LOGITS, Rows(-fitted, "example"))]
        kept, removed = score(self._network, self._examples, *edits)
        return CharacterFit(
            similarities=characters.similarities,
            key_irreps=characters.key_irreps,
            tested=tested,
            logit_fve=characters.fve(tested),
            characters_fve=characters.fve(),
            lookup_fve=characters.lookup_fve,
            sample=len(self._examples),
            kept_accuracy=kept.accuracy.all,
            removed_accuracy=removed.accuracy.all,
            obstacle=find_obstacle(characters, tested, kept, removed, fitted.shape[1]),
        )
