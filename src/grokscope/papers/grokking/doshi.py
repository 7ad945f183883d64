"""Doshi et al. (arXiv:2310.13061): label noise against weight decay."""

from collections.abc import Iterator
from functools import partial

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from grokscope.figures.figure import Figure
from grokscope.papers.agreement import claim, in_row
from grokscope.papers.context import RecipeContext
from grokscope.papers.grokking.common import diagrams, finished, runs
from grokscope.papers.recipe import Findings, PaperSize, recipe
from grokscope.papers.request import RunRequest
from grokscope.papers.result import Claim
from grokscope.results import percent

_MODULUS, _NEURONS = 97, 500
# Training and test accuracy by weight decay, at 35% noise. At a decay of 20 both are at chance.
_PRINTED = {0: ("97.8%", "98.3%"), 5: ("78.6%", "100%"), 15: ("65.4%", "100%")}
_LONG_DECAY, _LONG_STEPS = 20, 5000  # it generalises at first, and falls to chance later
_NOTE = (
    "This is the paper's quadratic MLP on half of addition mod 97, with 35% of the labels drawn "
    f"again. Decay {_LONG_DECAY} trains for {_LONG_STEPS:,} steps, as in their code. The length "
    "of the other runs, {steps:,} steps, the initial weights and Adam's betas are our choice."
)


class QuadraticMLP(nn.Module):
    """One hidden layer on one-hot inputs. Our MLP has a further matrix for decay to shrink."""

    def __init__(self) -> None:
        super().__init__()
        self.left, self.right = nn.Embedding(_MODULUS, _NEURONS), nn.Embedding(_MODULUS, _NEURONS)
        self.unembed = nn.Linear(_NEURONS, _MODULUS, bias=False)
        bound = (2 * _MODULUS) ** -0.5  # that of nn.Linear, on both inputs side by side
        for embedding in self.left, self.right:
            nn.init.uniform_(embedding.weight, -bound, bound)

    def forward(self, pairs: Int[Tensor, "batch 2"]) -> Float[Tensor, "batch classes"]:
        logits: Tensor = self.unembed(
            torch.square(self.left(pairs[:, 0]) + self.right(pairs[:, 1]))
        )
        return logits


def _runs(steps: int) -> list[RunRequest]:
    settings = {"loss": "squared_error", "lr": 0.01, "train_fraction": 0.5, "label_noise": 0.35}
    train = partial(runs, f"C{_MODULUS}", preset="paper", model=QuadraticMLP, **settings)
    return [
        *train(weight_decay=tuple(_PRINTED), steps=steps),
        *train(weight_decay=_LONG_DECAY, steps=_LONG_STEPS),
    ]


@recipe(
    "Doshi et al.: noisy labels against the weight decay",
    *_runs(500),
    curves=True,
    note=_NOTE.format(steps=500),
    paper=PaperSize(_runs(2000), _NOTE.format(steps=2000)),
    credit="the code of Doshi et al. (arXiv:2310.13061)",
)
def doshi_noise(context: RecipeContext) -> Findings:
    summaries = finished(context)
    for one in summaries:
        assert one.history is not None, "a recipe that needs curves is only given runs"
        decay, last = one.settings["weight_decay"], one.history.iloc[-1]
        cells = _compare(context, decay, last["train_accuracy"], last["test_accuracy"])
        yield from (in_row(f"Decay {decay:g}", cell) for cell in cells)
    for column, caption in [
        ("corrupted_accuracy", "The share of the wrong labels that it has memorised."),
        ("test_accuracy", "The test accuracy, on the true table."),
    ]:
        if plot := diagrams(summaries).overlay(column, "weight_decay"):
            yield Figure(column, plot, caption)


def _compare(context: RecipeContext, decay: int, train: float, test: float) -> Iterator[Claim]:
    for place, (what, ours) in enumerate([("Training accuracy", train), ("Test accuracy", test)]):
        if decay in _PRINTED:
            yield context.agreement.near(what, _PRINTED[decay][place], ours)
        else:
            is_chance = bool(ours <= 1 / _MODULUS + 0.05)
            yield claim(what, "chance", percent(ours), is_chance, "within 5 points")
