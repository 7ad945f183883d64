"""One of our own models in place of a user's module, which allows more analyses.

The logits still come from the module. A large MLP that matches it on every input is scored by the
compiled kernels, and the module then decides the inputs on which the two could answer differently.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from grokscope.errors import GrokscopeError
from grokscope.interop import settings
from grokscope.interop.black_box import BlackBox, centred
from grokscope.interop.layout import Candidate, Layout
from grokscope.interop.prompts import Shape
from grokscope.interop.search import affordable, input_blocks, search
from grokscope.interop.state_dicts import all_tensors
from grokscope.interop.weight_layouts import weight_layouts
from grokscope.models.folded import Prompt, freeze, random_inputs
from grokscope.models.mlp import MLP
from grokscope.models.network import Activations, FoldedLayer, Network, Readout
from grokscope.models.parts import NeuronLayer
from grokscope.models.transformer import Transformer
from grokscope.spec import Options

MOST_INPUTS = 2**20
"""A module with more inputs than this is compared on a sample."""

_SAMPLE, _SPOT_CHECK, _BLOCK = 2**15, 64, 512  # inputs
_MOST_KEPT = 2**23  # logits
_ON_AVERAGE, _AT_WORST = 1e-5, 1e-4  # differences, relative to the logits
_TIE = 1e-12


class _Match(NamedTuple):
    answers_agree: bool
    tolerance: float | None
    """How far a logit may differ, or None if the rows differ by constants."""


class StandIn(Network):
    def __init__(
        self,
        module: BlackBox,
        rebuilt: Network,
        logits: Tensor | None = None,
        tolerance: float | None = None,
    ) -> None:
        """Stand in for a module.

        `logits` are the module's for every input, if they were few enough to keep. `tolerance` is
        as in `FoldedLayer`, if it holds on every input.
        """
        self.module, self._rebuilt = module, rebuilt
        self._logits, self._tolerance = logits, tolerance
        self.sizes, self.classes = module.sizes, module.classes
        self.embeddings, self.positions = rebuilt.embeddings, rebuilt.positions
        self.squared_weights = rebuilt.squared_weights

    def run(self, *inputs: Int[Tensor, "batch"]) -> Activations:
        inside = self._rebuilt.run(*inputs)
        with torch.no_grad():
            logits = self.module.logits(inputs) if self._logits is None else self._logits[inputs]
        return inside._replace(logits=logits.to(inside.logits.dtype))

    def neurons(self, *inputs: Int[Tensor, "batch"]) -> NeuronLayer:
        return self._rebuilt.neurons(*inputs)

    def folded_layer(self) -> FoldedLayer | None:
        if self._tolerance is None or not (layer := self._rebuilt.folded_layer()):
            return None
        return layer._replace(tolerance=self._tolerance)

    def readout(self) -> Readout | None:
        return self._rebuilt.readout()

    def mlp(self) -> MLP | None:
        return self._rebuilt.mlp()

    def with_embeddings(self, *embeddings: Tensor) -> Network:
        return self._rebuilt.with_embeddings(*embeddings)


def own_form(box: BlackBox) -> Network | None:
    """Return the fast form of one of our own models. It needs no comparison on every input."""
    module, tokens = box.model, box.call.tokens
    if not (isinstance(module, MLP | Transformer) and is_plain(module)):
        return None
    if len({*tokens.offsets}) > 1 or (isinstance(module, MLP) and tokens.spare_logits):
        return None
    prompt = Prompt(*tokens.shape, tokens.words, tokens.offsets[0], tokens.output_offset)
    fast, inputs = freeze(module, prompt), random_inputs(box.sizes, _SPOT_CHECK)
    with torch.no_grad():
        return fast if _compare(box.logits(inputs), fast.run(*inputs).logits) else None


def find_stand_in(box: BlackBox, module: nn.Module, hints: Options) -> Candidate | None:
    """Return a reading of the module's weights that gives its logits on a few inputs."""
    if "hidden" in hints:  # the user wants that layer, and not our choice
        return None
    hints = {name: value for name, value in hints.items() if name not in ("instance", "wiring")}
    inputs, shape = random_inputs(box.sizes, 32), Shape(box.sizes, box.classes)
    with torch.no_grad():
        theirs = centred(box.logits(inputs))

    def error(network: Network) -> float:
        ours = centred(network.run(*inputs).logits)
        return float(((ours - theirs).norm() / (theirs.norm() + 1e-300)).nan_to_num(math.inf))

    with suppress(GrokscopeError):
        tensors, recorded = all_tensors(module.state_dict()), settings.recognise(module)
        found = weight_layouts(tensors, hints, settings.supported(recorded), shape, [len(inputs)])
        if layouts := [_with_tokens_of(box, one) for one in found if one.options["tokens"]]:
            candidate = search(layouts, error, fits=_ON_AVERAGE, budget=affordable(48, tensors))
            return candidate if error(candidate.build()) <= _ON_AVERAGE else None
    return None


def verified(box: BlackBox, rebuilt: Network) -> tuple[Network, str | None]:
    """Return a stand-in if it matches the module on all inputs, and otherwise the module itself.

    Also return the reason, if a proof about the stand-in would not hold for the module.
    """
    total = math.prod(box.sizes)
    is_whole = total <= MOST_INPUTS
    kept: list[Tensor] | None = [] if is_whole and total * box.classes <= _MOST_KEPT else None
    blocks = input_blocks(box.sizes, _BLOCK) if is_whole else _sample_blocks(box.sizes)
    matches = []
    for inputs in blocks:
        with torch.no_grad():
            theirs = box.call.chosen(box.model, inputs)
            if not (match := _compare(theirs, rebuilt.run(*inputs).logits)):
                return box, None
        matches.append(match)
        if kept is not None:
            kept.append(theirs.to(torch.float64, copy=True))
    logits = torch.cat(kept).reshape(*box.sizes, -1) if kept else None
    tolerances = [match.tolerance for match in matches if match.tolerance is not None]
    tolerance = max(tolerances) if is_whole and len(tolerances) == len(matches) else None
    answers_agree = all(match.answers_agree for match in matches)
    no_proof = None if answers_agree else "Rounding decides some of the module's answers."
    if not is_whole:
        no_proof = (
            f"Its neurons are read from a rebuilt network, which was compared with the module on "
            f"only {_SAMPLE:,} random inputs out of {total:,}, so nothing is proven."
        )
    return StandIn(box, rebuilt, logits, tolerance), no_proof


def is_plain(module: object) -> bool:
    """Whether this is one of our own models, with nothing replaced, added or hooked."""

    if not isinstance(module, MLP | Transformer):
        return False

    def state(part: nn.Module) -> dict[str, Any]:
        """Its settings, and how much each of its collections holds, which counts its hooks."""
        return {
            name: len(value) if isinstance(value, dict) else value
            for name, value in vars(part).items()
            if isinstance(value, dict) or not (name.startswith("_") or name in ("training", "name"))
        }

    def structure(model: nn.Module) -> list[Any]:
        return [(name, type(part), state(part)) for name, part in model.named_modules()]

    dtypes = {weights.dtype for weights in module.parameters()}
    is_precise = dtypes in ({torch.float32}, {torch.float64})
    return is_precise and structure(module) == structure(module.with_weights(module.state_dict()))


def _compare(theirs: Float[Tensor, "batch c"], ours: Float[Tensor, "batch c"]) -> _Match | None:
    """Return None unless the logits are the same, up to rounding and a constant in each row."""
    theirs = theirs.detach().to(torch.promote_types(theirs.dtype, ours.dtype))
    (shift, _, off), (_, top, size) = _spread(theirs - ours), _spread(theirs)
    if not off.max() <= (tolerance := _AT_WORST * size.mean()):
        return None
    is_shifted = (shift.abs() + off).max() > tolerance
    # Both choose the largest logit, if its lead is well above the differences and their rounding.
    near = top - 4 * off - 1e-6 * (top.abs() + shift.abs())
    is_close = torch.from_numpy((theirs.numpy() >= near.numpy()[:, None]).sum(1, np.int32) > 1)
    answers_agree = _answers_agree(theirs[is_close].double(), ours[is_close].double())
    return _Match(answers_agree, None if is_shifted else float(tolerance))


def _spread(x: Float[Tensor, "batch c"]) -> tuple[Tensor, Tensor, Tensor]:
    """Return each row's mean, its maximum, and the largest distance from its mean."""
    mean, top = x.mean(1), x.amax(1)
    return mean, top, torch.maximum(top - mean, mean - x.amin(1))


def _with_tokens_of(box: BlackBox, layout: Layout) -> Layout:
    """Try the module's own tokens first. It may also add some inside, such as `=`."""
    own, usual = box.call.tokens, layout.options["tokens"]
    ordered = sorted(usual, key=lambda one: (one.offsets != own.offsets, one.words != own.words))
    options = {**layout.options, "tokens": ordered}
    if "causal" in options:  # a pooled transformer would be no more open than the module
        options["pooling"] = ["last"]
    return replace(layout, options=options)


def _sample_blocks(sizes: Sequence[int]) -> list[tuple[Tensor, ...]]:
    return list(zip(*(torch.split(x, 4096) for x in random_inputs(sizes, _SAMPLE)), strict=True))


def _answers_agree(theirs: Float[Tensor, "batch c"], ours: Float[Tensor, "batch c"]) -> bool:
    """Whether the module gives our answer, without a tie, wherever we have one."""
    if theirs.shape[1] < 2:
        return True

    def answers(logits: Tensor) -> np.ndarray:
        top = logits.topk(2)
        is_tied = top.values[:, 0] - top.values[:, 1] <= _TIE * top.values[:, 0].abs()
        return top.indices[:, 0].masked_fill(is_tied, -1).numpy()

    expected = answers(ours)
    return bool(((answers(theirs) == expected) | (expected < 0)).all())
