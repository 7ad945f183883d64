"""Accuracy with START or MID removed or injected (section 3.1 of the paper).

Either also moves every later token to another position, so each is tried with the token's effect
alone, and with the shift alone.
"""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import torch
from jaxtyping import Int
from torch import Tensor
from torch.nn.functional import pad

from grokscope.analyses.sorting.result import Corruption, Failure
from grokscope.results import Rate
from grokscope.tasks.sequences.sorting.lists import ListSampler, sample_size
from grokscope.tasks.sequences.sorting.sorter import Sorter


class _Prompts(NamedTuple):
    tokens: Int[Tensor, "lists pos"]
    positions: Int[Tensor, "lists pos"]


def corruptions(sorter: Sorter, sampler: ListSampler) -> list[Corruption]:
    lists = torch.from_numpy(
        sampler.sample("test", sample_size(sampler, 2000) * len(sampler.lengths))[-1]
    )
    answers, room = lists.sort().values, sorter.model.n_ctx or torch.inf
    sorter = _with_spare_position(sorter)

    def trial(prompts: _Prompts | None) -> Tensor | None:
        if prompts is None or prompts.positions.max() + sampler.length > room:
            return None
        return sorter.continues(prompts.tokens, answers, prompts.positions).all(1)

    found = []
    for name, both, *parts in _variants(sorter, sorter.prompt(lists)):
        outcomes, example = [*map(trial, [both, *parts])], None
        if outcomes[0] is not None and not outcomes[0].all():
            tokens, positions = (one[~outcomes[0]][:1] for one in both)
            written = sorter.decode(tokens, sampler.length, positions)
            example = Failure(given=tokens[0].tolist(), written=written[0].tolist())
        whole, token, shift = (None if one is None else Rate.of(one.numpy()) for one in outcomes)
        found.append(
            Corruption(
                name=name, accuracy=whole, token_only=token, shift_only=shift, example=example
            )
        )
    return found


def _with_spare_position(sorter: Sorter) -> Sorter:
    """Return a copy with one more position, for an injected token, and without a user's module."""
    model = copy.deepcopy(sorter.model)
    for weights in model.pos_embed.parameters():
        weights.data = pad(weights, (0, 0, 0, 1))
    return replace(sorter, model=model, module=None)


def _variants(
    sorter: Sorter, prompt: Int[Tensor, "lists pos"]
) -> Iterator[tuple[str, _Prompts, _Prompts | None, _Prompts | None]]:
    """Yield each corruption's name and prompts: in full, with no shift, and with only the shift."""
    count, width = prompt.shape
    places = torch.arange(width + 1, device="cpu").expand(count, -1)
    usual, but_last = places[:, :width], places[:, : width - 1]
    if sorter.start is not None:
        yield (
            "START removed",
            _Prompts(prompt[:, 1:], but_last),
            _Prompts(prompt[:, 1:], but_last + 1),
            _Prompts(prompt, (usual - 1).clamp(min=0)),
        )

    # The authors let the model write one token in MID's place, so nothing shifts.
    without_mid = prompt[:, :-1]
    with_own_token = _Prompts(torch.cat([without_mid, sorter.decode(without_mid, 1)], 1), usual)
    yield "MID removed", with_own_token, with_own_token, None
    yield (
        "MID removed, with no spare step",
        _Prompts(without_mid, but_last),
        _Prompts(without_mid, but_last + (but_last == width - 2)),
        _Prompts(prompt, usual.clamp(max=width - 2)),
    )

    generator = torch.Generator().manual_seed(0)
    first = min(sorter.offset + 1, width - 2)  # between two of the list's values
    at = torch.randint(first, width - 1, (count, 1), generator=generator, device="cpu")
    sources = places - (places > at).long()
    for name, token in ("START", sorter.start), ("MID", sorter.mid):
        if token is not None:
            longer = prompt.gather(1, sources).masked_fill(places == at, token)
            yield (
                f"{name} injected",
                _Prompts(longer, places),
                _Prompts(longer, sources),
                _Prompts(prompt, usual + (usual >= at)),
            )
