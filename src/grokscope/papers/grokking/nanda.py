"""Nanda et al. (2023, arXiv:2301.05217): the three phases of grokking."""

from grokscope.papers.agreement import claim
from grokscope.papers.context import RecipeContext
from grokscope.papers.grokking.common import runs
from grokscope.papers.recipe import Findings, PaperSize, recipe

_NARROW = {"model": "transformer", "d_model": 64, "d_head": 16, "d_mlp": 128}


@recipe(
    "Nanda et al.: the three phases of addition mod 113",
    *runs("C113", preset="nanda", **_NARROW, lr=0.003, steps=6000),
    curves=True,
    note="This transformer is smaller than the paper's, with width 64 and 128 neurons against 128 "
    "and 512. It trains for 6,000 steps, at three times the learning rate.",
    paper=PaperSize(
        runs("C113", preset="nanda", steps=20_000),
        "This is the paper's transformer, from a seed of ours, for 20,000 steps.",
    ),
    credit="Nanda et al. (arXiv:2301.05217), as others quote them",
)
def nanda_phases(context: RecipeContext) -> Findings:
    (request,) = context.runs
    result, agreement = context.model(request).analysis, context.agreement
    events = result.dynamics
    phases = [
        ("memorisation", 1400, events.circuit_formation),
        ("circuit formation", 9400, events.cleanup),
        ("clean-up", 14_000, events.stable),
    ]
    found = [name for name, _, step in phases if step is not None]
    steps = [step for *_, step in phases if step is not None]
    yield claim(
        "Phases, in order",
        ", ".join(name for name, *_ in phases),
        ", ".join(found) or "none",
        len(steps) == 3 and steps[0] < steps[1] < steps[2],
        "all three end, one after another",
    )
    for name, printed, step in phases:
        yield agreement.step(f"Step at which {name} ends", printed, step, "not found")
    count = len(result.used_irreps)
    yield claim("Frequencies used", "5", str(count), abs(count - 5) <= 2, "within 2")
    yield agreement.near("Logit variance that they explain", "95%", result.logit_fve)
    yield from context.figures(request, "accuracy", "progress")
