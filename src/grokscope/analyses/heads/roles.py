"""Measuring each head: where it attends, what it moves, and what the model does without it."""

from dataclasses import replace
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from grokscope.analyses.causal.ablation import Cut
from grokscope.analyses.causal.attention import head_place
from grokscope.analyses.causal.cases import Cases, cases_of
from grokscope.analyses.causal.cuts import Cutter
from grokscope.analyses.causal.examples import Examples
from grokscope.analyses.causal.inside import Inputs, Inside
from grokscope.analyses.causal.scoring import score_logits
from grokscope.analyses.causal.sites import Site
from grokscope.analyses.causal.subjects import inside_of
from grokscope.analyses.heads.rules import Text, fit_rules
from grokscope.analyses.subject import Subject
from grokscope.models.folded import INPUT_NAMES
from grokscope.results import Result

_EXAMPLES, _FEWEST, _CELLS = 256, 16, 2**18  # the cells are those of one head's patterns


class HeadRole(Result):
    head: str
    """As `LAYER.HEAD`."""
    queries: str
    """`answers` or `prompt`: where it matters most. What follows is measured from there."""
    attends_to: list[str]
    """The simple rule that fits its attention, and any that fit as well on these examples."""
    attention: float | None
    """The share of its attention that follows that rule."""
    if_even: float | None
    """The share that even attention would put there."""
    coverage: float | None
    """The share of the queries to which the rule applies."""
    moves: dict[str, float]
    """How much of the variance of what it carries is explained by each fact about the key."""
    attends_to_answer: float | None
    """How often the token that it attends to most is the model's answer."""
    accuracy_without: float
    """With its output replaced by its mean at each position."""


class Heads(Result):
    examples: int
    accuracy: float
    """Of the intact model on those."""
    roles: list[HeadRole]


class _Sample(NamedTuple):
    examples: Examples
    lengths: Tensor | None
    text: Text


def find_roles(subject: Subject) -> Heads | None:
    """Return None if the model has no attention that can be seen."""
    if not ((inside := inside_of(subject, rebuilt=True)) and inside.attention_layers):
        return None
    examples, lengths, text = _sample(inside, cases_of(subject))
    patterns = read_patterns(inside, examples.inputs)
    if patterns.shape[-1] != text.tokens.shape[1]:  # its positions are not the tokens
        return None
    rerun = inside.rerun(examples.inputs)
    logits = rerun([])
    loss, accuracy, _ = score_logits(logits.clone(), examples.targets).mean(0).tolist()
    layers, cutter = inside.attention_layers, Cutter(inside, examples, lengths)
    heads = [(i, j) for i in layers for j in range(inside.place(head_place(i)).heads)]
    without, queries, in_prompt = [], [], text.is_real & ~text.is_asked
    for layer, head in heads:
        (edit,) = cutter.edits([Cut(False, None, ((layer, head),), instead="mean")])
        worse, right, _ = score_logits(rerun([edit]), examples.targets).mean(0).tolist()
        is_late = layer == layers[-1] or lengths is None or not in_prompt.any()
        if not is_late:
            late = rerun([replace(edit, positions=text.is_asked)])
            is_late = score_logits(late, examples.targets)[:, 0].mean() >= (loss + worse) / 2
        without.append(right)
        queries.append(text.is_asked if is_late else in_prompt)
    fits = fit_rules(text, patterns, torch.stack(queries, 1))
    is_token = lengths is not None and examples.targets.ndim == 2
    values, roles = _values(inside, examples.inputs), []
    for i, (layer, head) in enumerate(heads):
        pattern, is_late = patterns[:, i], queries[i] is text.is_asked
        is_answer = (
            text.tokens.gather(1, pattern.argmax(2)) == logits.argmax(-1) if is_token else None
        )
        roles.append(
            HeadRole(
                head=f"{layer}.{head}",
                queries="answers" if is_late else "prompt",
                attends_to=fits[i].rules,
                attention=fits[i].attention,
                if_even=fits[i].if_even,
                coverage=fits[i].coverage,
                moves=_moved(text, values[i], (pattern * queries[i][..., None]).sum(1)),
                attends_to_answer=_mean(is_answer, queries[i]) if is_late else None,
                accuracy_without=without[i],
            )
        )
    return Heads(examples=len(examples), accuracy=accuracy, roles=roles)


def attention_shift(subject: Subject, untrained: Subject) -> list[list[float]] | None:
    """Return for each layer and head the share of its attention that training moved elsewhere."""
    now, then = inside_of(subject), inside_of(untrained)
    if not (now and then and now.attention_layers):
        return None
    examples, lengths, text = _sample(now, cases_of(subject))
    after, before = (read_patterns(one, examples.inputs) for one in (now, then))
    if after.shape[-1] != text.tokens.shape[1]:
        return None
    moved = ((after - before).abs().sum(3) / 2).transpose(1, 2)
    # The answers may be a small part of a sequence, and yet be all that a head works on.
    parts = [text.is_asked] if lengths is None else [text.is_asked, text.is_real]
    shifts = torch.stack([moved[part].mean(0) for part in parts]).amax(0)
    heads = [now.place(head_place(layer)).heads for layer in now.attention_layers]
    return [one.tolist() for one in torch.split(shifts, heads)]


def read_patterns(inside: Inside, inputs: Inputs) -> Float[Tensor, "examples head query key"]:
    """Return those of all layers' heads, in order."""
    places = [inside.place(head_place(layer, "pattern")) for layer in inside.attention_layers]
    each = zip(places, inside.read(inputs, [*map(Site, places)]), strict=True)
    by_head = [torch.unflatten(x.float(), 2, (place.heads, -1)) for place, x in each]
    return torch.cat(by_head, 2).transpose(1, 2)


def _sample(inside: Inside, cases: Cases) -> _Sample:
    width = len(inside.positions) or cases.examples.inputs[0].shape[1]
    examples = next(cases.examples.batches(max(_FEWEST, min(_EXAMPLES, _CELLS // width**2))))
    steps = torch.arange(width, device="cpu").expand(len(examples), -1)
    if cases.lengths is None:
        named = dict(zip(INPUT_NAMES, examples.inputs, strict=False))
        tokens = torch.stack([named.get(x, 0 * examples.targets) for x in inside.positions], 1)
        text = Text(width * tokens + steps, steps >= 0, steps == width - 1, (), inside.positions)
        return _Sample(examples, None, text)
    lengths, targets = cases.lengths[: len(examples)], examples.targets
    is_asked = targets.any(2) if targets.ndim == 3 else targets >= 0
    text = Text(examples.inputs[0], steps < lengths[:, None], is_asked, cases.outputs.labels)
    return _Sample(examples, lengths, text)


def _values(inside: Inside, inputs: Inputs) -> list[Float[Tensor, "examples key width"]]:
    """Return what each head can take from each position, scaled by its W_O if that is known."""
    places = [inside.place(head_place(layer, "v")) for layer in inside.attention_layers]
    weights, found = dict(inside.module.named_parameters()), []
    for place, values in zip(places, inside.read(inputs, [*map(Site, places)]), strict=True):
        w_o = weights.get(place.name.replace("hook_v", "W_O"))
        for head, own in enumerate(values.chunk(place.heads, 2)):
            is_known = w_o is not None and w_o.shape[:2] == (place.heads, place.width)
            found.append(
                own @ torch.linalg.qr(w_o[head].detach().T).R.T
                if is_known and w_o is not None
                else own
            )
    return found


def _moved(text: Text, values: Tensor, weights: Float[Tensor, "examples key"]) -> dict[str, float]:
    """Predict the values from their means on other examples. Each counts as it is attended to."""
    tokens, half = text.tokens, len(values) // 2
    facts = {
        "token": tokens,
        "position": torch.arange(tokens.shape[1], device="cpu").expand_as(tokens),
    }
    if not text.names:
        facts["previous token"] = torch.nn.functional.pad(tokens + 1, (1, -1))
    x, w = values.double(), weights.double()[..., None]
    centred = x - (w * x).sum((0, 1)) / w.sum()
    if not half or (total := (w * centred.square())[half:].sum()) <= 1e-6 * (w * x.square()).sum():
        return {}
    shares = {}
    for name, fact in facts.items():
        rows = torch.cat([w * centred, w], 2)[:half].flatten(0, 1)
        sums = rows.new_zeros(int(fact.max()) + 1, rows.shape[1]).index_add_(
            0, fact[:half].flatten(), rows
        )
        errors = (centred - (sums[:, :-1] / sums[:, -1:].clamp(min=1e-30))[fact]).square()
        shares[name] = max(0.0, 1 - float((w * errors)[half:].sum() / total))
    return shares


def _mean(values: Tensor | None, among: Bool[Tensor, "examples pos"]) -> float | None:
    return None if values is None else float(values[among].double().mean())
