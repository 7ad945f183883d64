"""A run on a fixed table: its split, its label noise, its model, and when it stops."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np
from torch import nn

from grokscope.errors import GrokscopeError
from grokscope.interop.black_box import as_network
from grokscope.models.build import point_heads_at_inputs, prompt_for
from grokscope.models.folded import Model, freeze
from grokscope.models.network import Network
from grokscope.models.registry import architecture
from grokscope.models.transformer import Transformer
from grokscope.results import percent
from grokscope.runs import Checkpoint, Metrics, Weights
from grokscope.tables.leaks import unleaked
from grokscope.tasks.base import Setup
from grokscope.tasks.tables.group_presets import SMALL_ORDER
from grokscope.tasks.tables.initial_irrep import rescale_irrep
from grokscope.tasks.tables.presets import is_tuned
from grokscope.tasks.tables.settings import FixedRunSpec, GroupRunSpec
from grokscope.tasks.tables.split import random_split, split_by_class, with_noise
from grokscope.training.building import build_model, load_model
from grokscope.training.data import FixedExamples

if TYPE_CHECKING:
    from grokscope.tasks.tables.task import FixedTask

_CHECK_EVERY = 100  # steps
_WINDOW, _ACCURACY = 200, 0.999  # steps for which the accuracy has to stay that high
_PROGRESS = 0.9  # a test loss below this share of an earlier one is still falling
_GAP = 2  # test loss over training loss


class FixedSetup(Setup):
    task: "FixedTask"
    spec: FixedRunSpec

    def __init__(
        self, task: "FixedTask", spec: FixedRunSpec, stored: Mapping[str, np.ndarray] | None = None
    ) -> None:
        """Without the arrays of a stored run, the split and the noise are drawn from the seed."""
        self.task, self.spec, self._stored = task, spec, stored or {}

    @cached_property
    def data(self) -> FixedExamples:
        task, spec, subsets = self.task, self.spec, {}
        mask = self._stored["train_mask"] if self._stored else self._split()
        labels = self._stored.get("train_labels")
        if labels is None and spec.label_noise:
            labels = with_noise(task.values, mask, task.classes, spec.label_noise, spec.split_seed)
        if labels is not None:
            subsets = {"clean": mask & (labels == task.values), "corrupted": labels != task.values}
        # The unleaked examples get a curve of their own, unless they are the test set or none.
        if 0 < (cells := self._unleaked(mask)).sum() < np.sum((task.values >= 0) & ~mask):
            subsets["unleaked"] = cells
        return FixedExamples(
            task.values, task.classes, mask, labels, subsets, spec.batch_size, spec.split_seed
        )

    def initial_model(self) -> nn.Module:
        task, spec = self.task, self.spec
        model = build_model(spec, self.parts, self.data)
        if self._is_tuned and isinstance(model, Transformer):
            point_heads_at_inputs(model, prompt_for(spec, task.values.shape, task.classes))
        if isinstance(spec, GroupRunSpec) and spec.init_irrep and task.whole_group:
            rescale_irrep(model, task.whole_group, spec.init_irrep, spec.init_irrep_scale or 0)
        return model

    def describe(self) -> str:
        return self.task.describe(int(self.data.train_mask.sum()))

    def warnings(self) -> list[str]:
        if not self.data.part("test"):
            return []
        if self.task.is_group and self.task.classes < SMALL_ORDER:
            return ["A group this small may never grok. With train_fraction 1 it learns its table."]
        if not self._unleaked(self.data.train_mask).any():
            return [
                "Every test example has a mirror or an equal row in the training set, so this run "
                "cannot show generalisation. With split unleaked it can."
            ]
        return []

    @cached_property
    def _is_tuned(self) -> bool:
        return is_tuned(self.spec.preset, self.spec.model, int((self.task.values >= 0).sum()))

    @property
    def clean_up_cycle(self) -> int:
        """The steps over which to judge a group's clean-up, or 0 if the recipe does not wait."""
        return self.spec.cycle if self._is_tuned and self.spec.model == "mlp" else 0

    def network(self, weights: Weights, *, for_curve: bool = False) -> Network:
        sizes, classes = self.task.values.shape, self.task.classes
        model = load_model(self.spec, self.parts, self.data, weights)
        if not architecture(self.spec.model).has_fast_form:
            return as_network(model.eval().requires_grad_(False), sizes, classes)
        prompt = prompt_for(self.spec, sizes, classes)
        return freeze(cast(Model, model), prompt, for_curve=for_curve)

    def notes(self, checkpoint: Checkpoint) -> list[str]:
        if not (self.spec.label_noise and checkpoint.history):
            return []
        shares = checkpoint.history[-1].extra
        counts = {name: int(mask.sum()) for name, mask in self.data.subsets.items()}
        fits = [
            f"{percent(shares[f'{name}_accuracy'])} of the {counts[name]:,} {name} training labels"
            for name in ("clean", "corrupted")
            if counts[name]
        ]
        return [
            f"With label noise, it reproduces {' and '.join(fits)}. The training curves use those "
            "labels, and all other figures the true table."
        ]

    def arrays(self) -> dict[str, np.ndarray]:
        labels = self.data.train_labels
        noisy = {} if labels is None else {"train_labels": labels.astype(np.int32)}
        return {**self.task.arrays(), "train_mask": self.data.train_mask, **noisy}

    def is_done(self, checkpoint: Checkpoint) -> bool:
        """Stop at the end of a cycle, once the held-out accuracy has been 99.9% for 200 steps."""
        step = checkpoint.step
        if step < _WINDOW or step % (self.spec.cycle or _CHECK_EVERY):
            return False
        if self.task.whole_group and is_cleaning_up(checkpoint.history, self.clean_up_cycle):
            return False
        if checkpoint.history[-1].extra.get("unleaked_accuracy", 1) < _ACCURACY:
            return False
        recent = [row for row in checkpoint.history[-_WINDOW:] if row.step >= step - _WINDOW]
        has_test = not math.isnan(recent[-1].test_accuracy)
        return all((r.test_accuracy if has_test else r.train_accuracy) >= _ACCURACY for r in recent)

    def _unleaked(self, train_mask: np.ndarray) -> np.ndarray:
        """Return the test examples that no training example gives away. A group's all count."""
        if self.task.is_group:
            return ~train_mask
        can_separate = "shared_embedding" in architecture(self.spec.model).settings
        is_separate = can_separate and not self.spec.shared_embedding
        return unleaked(self.task.table, train_mask, mirrors=not is_separate)

    def _split(self) -> np.ndarray:
        fraction, seed = self.spec.train_fraction, self.spec.split_seed
        if self.spec.split == "own":
            if self.task.own_split is None:
                raise GrokscopeError(f"{self.task.name} has no split of its own. Leave out split.")
            return self.task.own_split.copy()
        if self.spec.split == "unleaked" and fraction < 1:
            return split_by_class(self.task.twin_classes(), fraction, seed)
        return random_split(self.task.values, fraction, seed)


def is_cleaning_up(history: Sequence[Metrics], cycle: int) -> bool:
    """Whether the test loss is still falling, as it does while spare irreps are dropped.

    Either it fell in the last quarter of this cycle, or it fell since the last cycle ended and is
    still well above the training loss. A gap alone is not enough: some runs never close it.
    """
    now = history[-1]

    def has_fallen(steps: int) -> bool:
        earlier = [row for row in history if 0 < row.step <= now.step - steps]
        return bool(earlier) and now.test_loss < _PROGRESS * earlier[-1].test_loss

    return has_fallen(cycle // 4) or (has_fallen(cycle) and now.test_loss > _GAP * now.train_loss)
