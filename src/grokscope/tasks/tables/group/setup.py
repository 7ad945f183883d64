"""A run on a group: what it stores, what it announces, and when it stops."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from torch import nn

from grokscope.tasks.stored_group import group_to_arrays
from grokscope.tasks.tables.group.initial_irrep import rescale_irrep
from grokscope.tasks.tables.group.presets import SMALL_ORDER
from grokscope.tasks.tables.group.settings import GroupRunSpec
from grokscope.tasks.tables.setup import FixedSetup

if TYPE_CHECKING:
    from grokscope.tasks.tables.group.task import GroupTask


class GroupSetup(FixedSetup):
    def __init__(
        self, task: "GroupTask", spec: GroupRunSpec, stored: Mapping[str, np.ndarray] | None = None
    ) -> None:
        super().__init__(task, spec, stored)
        self._group, self._irrep, self._irrep_scale = (
            task.group,
            spec.init_irrep,
            spec.init_irrep_scale,
        )

    def describe(self) -> str:
        group, count = self._group, self.data.train_mask.sum()
        return f"{count:,} of {group.order**2:,} pairs of {group.name}, order {group.order}"

    def warnings(self) -> list[str]:
        if self._group.order < SMALL_ORDER and self.data.part("test"):
            return ["A group this small may never grok. With train_fraction 1 it learns its table."]
        return []

    def arrays(self) -> dict[str, np.ndarray]:
        return group_to_arrays(self._group) | super().arrays()

    def initial_model(self) -> nn.Module:
        model = super().initial_model()
        if self._irrep and self._irrep_scale is not None:
            rescale_irrep(model, self._group, self._irrep, self._irrep_scale)
        return model
