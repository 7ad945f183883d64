"""A model and its task, as the analyses are given them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from threading import RLock
from typing import Any, TypeVar

import numpy as np
import torch
from jaxtyping import Bool
from torch import nn

from grokscope.interop.sequence_calls import is_causal
from grokscope.models.network import Network
from grokscope.models.transformer import Transformer
from grokscope.tasks.base import Setup, Task
from grokscope.tasks.sequences.examples import Samples
from grokscope.tasks.sequences.predicting import within_reach
from grokscope.tasks.sequences.setup import SequenceSetup
from grokscope.tasks.tables.task import FixedTask

T = TypeVar("T")


@dataclass(eq=False)
class Subject:
    task: Task
    untrained: Callable[[], "Subject | None"] = field(default=lambda: None, kw_only=True)
    """Gives the same model before training, if we trained it."""
    _shared: dict[type, Any] = field(default_factory=dict, init=False, repr=False)
    _lock: RLock = field(default_factory=RLock, init=False, repr=False)

    def shared(self, kind: type[T], make: Callable[[], T]) -> T:
        """Return this model's one object of a kind, which several analyses may need."""
        with self._lock:
            if kind not in self._shared:
                self._shared[kind] = make()
            found: T = self._shared[kind]
            return found


@dataclass(eq=False)
class TableSubject(Subject):
    task: FixedTask
    network: Network
    """Its inputs and logits are numbered as the task's table is."""
    train_mask: Bool[np.ndarray, "*sizes"] | None = None
    no_proof: str | None = None
    """Why a proof about the network would not hold for the user's model."""


@dataclass(eq=False)
class SequenceSubject(Subject):
    model: nn.Module
    """From tokens to logits at every position."""
    setup: Setup | None = None
    """The examples and settings of its run. None for someone else's model."""
    step: int = 0
    """How many steps that run had taken."""
    given: Samples | None = None
    """The examples that came with someone else's model."""

    @cached_property
    def samples(self) -> Samples:
        if self.given:
            return within_reach(self.model, self.given)
        assert isinstance(self.setup, SequenceSetup)
        return within_reach(self.model, self.setup.samples)

    @cached_property
    def is_causal(self) -> bool:
        """Whether no answer depends on later tokens, so that padding can be left out."""
        if isinstance(self.model, Transformer):
            return self.model.variant.causal
        tokens = torch.from_numpy(self.samples.fresh.tokens[:8]).long()
        return self.setup is not None or is_causal(self.model, tokens)
