"""How heads share the work, on hand-built sorters whose arrangement is known."""

import pytest
import torch
from helpers import ordering_head

import grokscope as gs
from grokscope.analyses.sorting.sharing import sharing
from grokscope.tasks.sequences.sorting.lists import ListSampler
from grokscope.tasks.sequences.sorting.sorter import Sorter

pytestmark = pytest.mark.usefixtures("few_lists")

LOW, ALL = (torch.arange(26) < 10).float(), torch.ones(26)


def heads(*gains, blind=None):
    """Equal ordering heads, each of which copies each token with its own gain."""
    weights = dict(ordering_head(3, 24).state_dict())
    for part in "QKVO":
        weights[f"blocks.0.attn.W_{part}"] = weights[f"blocks.0.attn.W_{part}"].repeat(
            len(gains), 1, 1
        )
    weights["blocks.0.attn.W_O"] *= torch.stack(gains)[:, :, None]
    if blind is not None:
        weights["blocks.0.attn.W_Q"][blind] = 0
    return gs.Transformer.from_weights(weights).requires_grad_(False)


def test_a_split_is_found_confirmed_and_proven():
    result = gs.analyze(heads(LOW, ALL - LOW), repeats=False)
    first, second = result.sharing.heads
    assert (result.sharing.kind, result.explained, result.certificate.lower_bound) == (
        "split",
        True,
        1,
    )
    # An ablated head's mean still guesses the commonest of its values at each position.
    assert min(len(first.values), len(second.values)) >= 7
    assert max(first.values) < 10 <= min(second.values)
    assert first.ablated[10:] == [1] * 14
    assert "heads that split the values" in result.headline
    assert "Head 0.0 copies, and is the one head needed for 1-" in result.details


@pytest.mark.parametrize(
    ("model", "kind", "roles"),
    [
        (heads(ALL, -0.5 * ALL), "single", ["copies", "suppresses copies"]),
        (heads(ALL, 0 * ALL), "single", ["copies", "idle"]),
        (heads(ALL, -0.3 * ALL, blind=1), "single", ["copies", "idle"]),
        (heads(ALL, ALL), "redundant", ["copies", "copies"]),
        (heads(LOW, LOW, ALL - LOW), "mixed", ["copies"] * 3),
        (
            heads(1.0 * (torch.arange(26) < 18), 1.0 * (torch.arange(26) > 5)),
            "partly split",
            ["copies"] * 2,
        ),
    ],
)
def test_other_arrangements_are_told_apart(model, kind, roles):
    found = sharing(Sorter.of_paper(model), ListSampler(3, 24))
    assert (found.kind, [head.role for head in found.heads]) == (kind, roles)


def test_heads_that_only_work_together():
    """Each adds its own large error to the logits, and the other cancels it."""
    model = heads(ALL, ALL)
    error = 5 * model.layers[0].attn.W_O[0].roll(1, 0)
    model.layers[0].attn.W_O += torch.stack([error - error.roll(1, 0), error.roll(1, 0) - error])
    found = sharing(Sorter.of_paper(model), ListSampler(3, 24))
    assert (found.kind, found.joint) == ("joint", [*range(24)])
