import numpy as np

from grokscope.models.build import model_with, new_transformer
from grokscope.tasks.base import Setup
from grokscope.training.data import DrawnBatches, Sequences

SEPARATOR, BATCH = 10, 64


def sequences(digits, *seed):
    """Each is a list, the separator, and the answer but for its last digit."""
    lists = np.random.default_rng(seed).integers(10, size=(BATCH, digits))
    separator = np.full((BATCH, 1), SEPARATOR)
    return Sequences(np.hstack([lists, separator, lists[:, :0:-1]]), lists[:, ::-1].copy())


class ReversingSetup(Setup):
    def __init__(self, task, spec):
        self.task, self.spec = task, spec

    @property
    def data(self):
        digits, seed = self.spec.digits, self.spec.split_seed
        return DrawnBatches(
            draw=lambda step: sequences(digits, seed, 0, step),
            sample=lambda test: [sequences(digits, seed, 1, int(test))],
            batch_size=BATCH,
            classes=10,
            width=2 * digits,
            first_label=digits,
        )

    def initial_model(self):
        return new_transformer(self.spec, SEPARATOR + 1, n_ctx=self.data.width, classes=10)

    def circuit(self, weights):
        return model_with(self.spec, weights)

    def describe(self):
        return f"lists of {self.spec.digits} digits"
