"""A user's module or function on sequences, as our transformer if that gives the same logits."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from grokscope.errors import GrokscopeError
from grokscope.experiment.foreign.sequences import examples as given
from grokscope.interop import settings
from grokscope.interop.black_box import private_copy
from grokscope.interop.sequence_calls import AtEveryPosition, SequenceCall, at_every_position
from grokscope.interop.sequence_layouts import are_equal, find_equal
from grokscope.models.transformer import Transformer
from grokscope.progress import stage
from grokscope.tasks.sequences.examples import Samples, SequenceExamples
from grokscope.tasks.sequences.predicting import within_reach

_TOKENS = 2**12  # at a time
_CALLS = {
    "with targets": "It gives every position's logits only when it is passed targets, so it is.",
    "prefixes": "It answers only at the last position, so it is run on each prefix.",
}


class ModuleReader:
    """Finds how to call a model once, and then reads it or any of its checkpoints in that way."""

    def __init__(self, model: Callable[..., Any], samples: Samples) -> None:
        copied = _copy(model)
        if isinstance(copied, nn.Module):
            context = copied.n_ctx if isinstance(copied, Transformer) else None
            context = context or settings.recognise(copied).get("context")
            samples = _fitted(copied, samples, context)
        probe = given.spread(given.whole(samples), 0, 64)
        wrapped = at_every_position(
            copied, given.as_tensor(probe), torch.from_numpy(probe.is_asked)
        )
        with torch.no_grad():
            self.samples = given.with_logits(samples, wrapped(given.as_tensor(probe[:2])).shape[-1])
        self._call = wrapped.call
        self._was_ours = True
        self.replaced: nn.Module | None = None
        """The final model, if our transformer has taken its place."""
        self.notes = [note for kind, note in _CALLS.items() if kind == self._call.positions]

    def read(self, model: Callable[..., Any], *, is_final: bool) -> nn.Module:
        """Return a copy to analyse. A final model is compared with ours on every example."""
        copied = _copy(model)
        wrapped, examples = AtEveryPosition(copied, self._call), given.whole(self.samples)
        if not isinstance(copied, nn.Module):
            return wrapped
        probe = given.as_tensor(given.spread(examples, 256, 4))
        # Searching again is worth its time only for a model that was one of ours before.
        found = find_equal(copied, wrapped, probe) if is_final or self._was_ours else None
        self._was_ours = found is not None
        if found:
            ours = found.build()
            parts = [given.spread(examples, _TOKENS // 4, 8)]
            if is_final:
                parts = [examples, *filter(None, [within_reach(wrapped, self.samples).longer])]
            with stage("Comparing the module with the transformer rebuilt from it"):
                if _are_equal(wrapped, ours, parts):
                    count = sum(map(len, parts))
                    self.notes += [
                        f"It is analysed as a transformer rebuilt from its weights, which gives "
                        f"the module's logits on all {count:,} examples."
                    ] * (is_final and type(copied) is not Transformer)
                    if is_final and type(copied) is not Transformer:
                        self.replaced = wrapped
                    return ours
        with torch.no_grad():
            is_plain = self._call == SequenceCall() and isinstance(copied(probe), torch.Tensor)
        # Analyses take a `Transformer` apart, so one with hooks must not pass for one.
        return copied if is_plain and not isinstance(copied, Transformer) else wrapped


def _copy(model: Callable[..., Any]) -> Callable[..., Any]:
    return private_copy(model, as_float=False) if isinstance(model, nn.Module) else model


def _fitted(module: nn.Module, samples: Samples, context: int | None) -> Samples:
    """Explain why a module fails on the examples, if its sizes show that. It may well not fail."""
    examples = given.whole(samples)
    hardest = examples[np.array([examples.tokens.max(1).argmax(), examples.lengths.argmax()])]
    try:
        at_every_position(module, given.as_tensor(hardest), torch.from_numpy(hardest.is_asked))
    except GrokscopeError:
        samples = given.fitted(samples, given.vocabulary_of(module), context)
        if given.whole(samples).width == examples.width:
            raise
    return samples


def _are_equal(theirs: nn.Module, ours: Transformer, parts: list[SequenceExamples]) -> bool:
    if any(one.width > (ours.n_ctx or one.width) for one in parts):
        return False
    batches = (
        x for one in parts for x in torch.split(given.as_tensor(one), _TOKENS // one.width + 1)
    )
    return are_equal(theirs, ours, batches, up_to_constant=not parts[0].has_sets)
