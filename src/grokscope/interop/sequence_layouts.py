"""A transformer's weights, or a module that has them, as our transformer on sequences."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from grokscope.errors import GrokscopeError
from grokscope.interop import settings
from grokscope.interop.buffers import usable_subsets
from grokscope.interop.forward_passes import DECISIVE, forward_passes, rebuild
from grokscope.interop.layout import Candidate, Choices, Layout
from grokscope.interop.saved import SavedModel
from grokscope.interop.search import affordable, search
from grokscope.interop.state_dicts import StateDict, all_tensors
from grokscope.models.transformer import Transformer
from grokscope.spec import Options

_ON_AVERAGE, _AT_WORST = 1e-5, 1e-4  # differences, relative to the logits


def sequence_layout(
    tensors: StateDict, hints: Options, recorded: Options
) -> Layout[Transformer] | None:
    """Return None unless the tensors are those of a transformer."""
    used = usable_subsets(tensors)[0]
    if not (passes := forward_passes(used, hints, recorded, has_one_answer=False)):
        return None

    def build(source: StateDict, chosen: Choices) -> Transformer:
        if wrong := [n for n, w in used.items() if n not in source or source[n].shape != w.shape]:
            raise GrokscopeError(f"It has another layout than the final model, in {wrong[0]}.")
        weights = {name: source[name].float() for name in used}
        return rebuild(weights, chosen).eval().requires_grad_(False)

    return Layout(
        tensors,
        passes.options,
        build,
        passes.describe,
        decisive=DECISIVE,
        recorded=passes.recorded,
        expected=passes.expected,
        is_guess=True,
        is_unfamiliar="norm_first" not in passes.expected,
    )


def saved_layout(saved: Any, hints: Options) -> Layout[Transformer] | None:
    """Return the layout of saved weights, with no choice left where their settings record one."""
    beside = saved.settings if isinstance(saved, SavedModel) else {}
    recorded = {**beside, **settings.recognise(saved)}
    usable = settings.supported(recorded)
    if odd := {k: v for k, v in recorded.items() if k not in {*usable, *hints}}:
        raise GrokscopeError(
            f"The model's settings have {odd}, which grokscope cannot rebuild. Pass the module "
            "itself, in Python."
        )
    layout = sequence_layout(all_tensors(saved), hints, usable)
    return layout and layout.as_recorded()


@torch.no_grad()
def find_equal(
    module: Callable[..., Any], run: Callable[[Tensor], Tensor], tokens: Int[Tensor, "batch pos"]
) -> Candidate[Transformer] | None:
    """Return a reading of a module's weights that gives the logits of `run` on these tokens."""
    if not isinstance(module, nn.Module):
        return None
    theirs = _centred(run(tokens))

    def error(model: Transformer) -> float:
        if tokens.shape[1] > (model.n_ctx or math.inf) or tokens.max() >= len(model.W_E):
            return math.inf
        if (ours := _centred(model(tokens))).shape != theirs.shape:
            return math.inf
        return float(((ours - theirs).norm() / (theirs.norm() + 1e-30)).nan_to_num(math.inf))

    with suppress(GrokscopeError):
        tensors = all_tensors(module.state_dict())
        if layout := sequence_layout(tensors, {}, settings.supported(settings.recognise(module))):
            candidate = search([layout], error, fits=_ON_AVERAGE, budget=affordable(48, tensors))
            return candidate if error(candidate.build()) <= _ON_AVERAGE else None
    return None


@torch.no_grad()
def are_equal(
    theirs: nn.Module, ours: nn.Module, batches: Iterable[Tensor], *, up_to_constant: bool
) -> bool:
    """Whether two models give the same logits, perhaps but for a constant at each position."""
    for tokens in batches:
        one, other = (_centred(x(tokens)) if up_to_constant else x(tokens) for x in (theirs, ours))
        if not (one - other).abs().max() <= _AT_WORST * one.abs().max():
            return False
    return True


def _centred(logits: Float[Tensor, "... vocabulary"]) -> Float[Tensor, "... vocabulary"]:
    return logits - logits.mean(-1, keepdim=True)
